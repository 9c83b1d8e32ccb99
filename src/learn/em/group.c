/* Reading groups off a solved problem. */
#include "learn/em/group.h"

#include <string.h>

#include "factors/long_prior.h"
#include "factors/mixture.h"
#include "factors/types.h"
#include "learn/em/moments.h"
#include "math/dense.h"

/* One relation: a linear plate, or one state of a mixture. */
typedef struct {
    fg_em_step *step;
    const fg_answer *answer;
    const fg_form *form;
    const fg_linear *linear;
    fg_rows weights; /* of its rows */
    bool has_slopes; /* a formula in it reads what is inferred */
    size_t width;
    size_t entries;   /* in a group, at most */
    size_t uncertain; /* how many of the regressors are inferred */
    bool by_row;      /* rows differ in more than their switch's state */
    fg_em_moments moments;
} relation;

static bool is_learned(const fg_space *space, const fg_argument *argument) {
    const fg_parameter_block *block = argument && argument->source == FG_FROM_VARIABLE
                                          ? space->block_of[argument->reference.variable]
                                          : NULL;
    return block && block->has_closed_form;
}

static bool learns(const relation *r, const fg_input *input) {
    return is_learned(r->step->space, input->argument);
}

static bool varies(const relation *r, const fg_input *input) {
    const fg_batch *batch = &r->linear->batch;
    return input->argument &&
           batch->operands[input->argument - batch->factor->arguments].values.stride > 0;
}

static size_t state_at(const relation *r, size_t row) {
    return r->linear->states.data ? (size_t)*fg_row(r->linear->states, row) : 0;
}

/* Where a learned input's numbers for one row lie in the space. */
static size_t locate(const relation *r, const fg_input *input, size_t row) {
    const fg_argument *argument = input->argument;
    const fg_parameter_block *block = r->step->space->block_of[argument->reference.variable];
    return block->first +
           fg_element(&argument->reference, argument->by_state ? 0 : row) * block->variable->size +
           (argument->by_state ? state_at(r, row) * input->size : 0);
}

static fg_status obstruct(const fg_em_step *step, const fg_factor *factor, const char *why) {
    return FG_FAIL(&step->context->error, FG_DECLINED, "\"%.80s\" %s", factor->name, why);
}

static fg_status measure(relation *r) {
    const fg_linear *linear = r->linear;
    const size_t height = r->form->height;
    r->width = 1;
    r->entries = learns(r, &linear->offset) ? height : 0;
    r->by_row = varies(r, &linear->noise.input) || (r->entries > 0 && varies(r, &linear->offset));
    for (const fg_product *p = linear->products; p < linear->products + linear->product_count;
         p++) {
        const bool learned = learns(r, &p->matrix) || learns(r, &p->vector);
        if (learned && (!p->matrix.known || r->has_slopes)) {
            return obstruct(r->step, linear->batch.factor,
                            "has an `A` or a formula that is inferred");
        }
        r->entries += learned ? height * p->vector.size : 0;
        r->by_row |=
            (learned && varies(r, &p->matrix)) || (learns(r, &p->vector) && varies(r, &p->vector));
        if (learns(r, &p->matrix)) {
            r->width += p->vector.size;
            r->uncertain += !p->vector.known;
        }
    }
    r->moments = fg_em_moments_new(r->step->context->isa, r->width, r->step->arena);
    return r->step->arena->status;
}

static void add_entry(const relation *r, fg_em_group *group, fg_em_entry entry) {
    if (!r->step->space->frozen[entry.at] && entry.coefficient != 0) {
        group->entries[group->entry_count++] = entry;
    }
}

static void add_entries(const relation *r, const fg_input *input, size_t row, fg_layout layout,
                        size_t column, double coefficient, fg_em_group *group) {
    const size_t first = locate(r, input, row);
    for (size_t i = 0; i < fg_placement_count(layout); i++) {
        const fg_placement at = fg_placement_at(layout, i);
        const size_t place = at.place / layout.width * r->width + column + at.place % layout.width;
        add_entry(r, group, (fg_em_entry){first + at.source, place, coefficient});
    }
}

static void list_entries(const relation *r, size_t row, fg_em_group *group) {
    const fg_linear *linear = r->linear;
    const size_t last = r->width - 1;
    size_t column = 0;
    for (int j = 0; j < linear->product_count; j++) {
        const fg_product *p = &linear->products[j];
        const size_t size = p->vector.size;
        if (learns(r, &p->matrix)) {
            add_entries(r, &p->matrix, row, fg_product_layout(linear, p), column, -p->sign, group);
            column += size;
        } else if (learns(r, &p->vector)) {
            const size_t first = locate(r, &p->vector, row);
            const double *matrix = fg_row(r->form->ports[j].matrix, row);
            for (size_t i = 0; i < group->height * size; i++) {
                add_entry(r, group,
                          (fg_em_entry){first + i % size, i / size * r->width + last, -matrix[i]});
            }
        }
    }
    if (learns(r, &linear->offset)) {
        add_entries(r, &linear->offset, row, fg_offset_layout(linear), last, 1, group);
    }
}

/* The group of a row and its like. */
static fg_status open_group(const relation *r, size_t row, fg_em_group **opened) {
    fg_em_step *step = r->step;
    const size_t n = r->form->height;
    const size_t m = r->width;
    FG_TRY(fg_spend(step->context, 100 + (double)(n * n * n + m * m + r->entries)));
    fg_em_group *group = FG_TAKE(step->arena, fg_em_group, 1);
    double *numbers = FG_ZEROS(step->arena, double, 3 * n * n + n * m + m * m);
    fg_em_entry *entries = FG_TAKE(step->arena, fg_em_entry, r->entries);
    FG_TRY(step->arena->status);
    const fg_input *noise = &r->linear->noise.input;
    *group = (fg_em_group){.next = step->groups,
                           .height = n,
                           .width = m,
                           .cov = numbers,
                           .precision = numbers + n * n,
                           .d_cov = numbers + 2 * n * n,
                           .pull = numbers + 3 * n * n,
                           .moments = numbers + 3 * n * n + n * m,
                           .entries = entries,
                           .noise_at = learns(r, noise) ? locate(r, noise, row) : SIZE_MAX,
                           .noise = fg_noise_layout(&r->linear->noise)};
    memcpy(group->cov, fg_row(r->form->cov, row), n * n * sizeof *numbers);
    if (!fg_cholesky(n, group->cov)) {
        return obstruct(step, r->linear->batch.factor, "has a singular covariance");
    }
    fg_cholesky_inverse(n, group->cov, group->precision);
    memcpy(group->cov, fg_row(r->form->cov, row), n * n * sizeof *numbers);
    list_entries(r, row, group);
    *opened = step->groups = group;
    return FG_OK;
}

static void add_columns(size_t height, size_t width, double scale, const double *from,
                        size_t stride, double *to) {
    for (size_t i = 0; i < height; i++) {
        fg_axpy(width, scale, from + i * width, to + i * stride);
    }
}

/* Adjoints that rows share count once, with the first. */
static void add_adjoints(const relation *r, size_t row, fg_em_group *group) {
    const fg_form *form = r->form;
    const size_t n = form->height;
    const double weight = r->step->weight;
    double *column = group->pull;
    for (int j = 0; j < r->linear->product_count; j++) {
        const fg_port *port = &form->ports[j];
        if (learns(r, &r->linear->products[j].matrix)) {
            if (row == 0 || port->d_matrix.stride) {
                add_columns(n, port->size, weight, fg_sum_row(port->d_matrix, row), r->width,
                            column);
            }
            column += port->size;
        }
    }
    if (row == 0 || form->d_offset.stride) {
        add_columns(n, 1, -weight, fg_sum_row(form->d_offset, row), r->width, column);
    }
    if (row == 0 || form->d_cov.stride) {
        fg_axpy(n * n, weight, fg_sum_row(form->d_cov, row), group->d_cov);
    }
}

/* Marginals do not tell how k inferred regressors covary, but their joint covariance is at most k
 * times its diagonal blocks. With that in its place the step is shorter, and still lowers F. */
static void add_moments(relation *r, size_t row, fg_em_group *group) {
    const double weight = r->step->weight * *fg_row(r->weights, row);
    const size_t m = r->width;
    double *z = fg_em_next_row(&r->moments, weight, group->moments);
    size_t column = 0;
    for (int j = 0; j < r->linear->product_count; j++) {
        const fg_input *x = &r->linear->products[j].vector;
        if (!learns(r, &r->linear->products[j].matrix)) {
            continue;
        }
        const double *mean = fg_row(x->values, row);
        if (!x->known) {
            const fg_reference *reference = &x->argument->reference;
            const fg_belief *belief =
                &r->answer->beliefs[r->step->plan->belief_of[reference->variable] - 1];
            const size_t first = fg_element(reference, row) * x->size;
            mean = belief->mean + first;
            add_columns(x->size, x->size, weight * (double)r->uncertain,
                        belief->cov + first * x->size, m, group->moments + column * (m + 1));
        }
        memcpy(z + column, mean, x->size * sizeof *mean);
        column += x->size;
    }
    z[column] = 1;
}

/* With no regressors and no adjoints row by row, all that rows add is their weight. */
static bool adds_only_weight(const relation *r) {
    return r->width == 1 && !r->by_row && !r->linear->states.stride && !r->form->d_offset.stride &&
           !r->form->d_cov.stride;
}

static fg_status read_relation(relation *r, double total_weight) {
    const fg_batch *batch = &r->linear->batch;
    FG_TRY(measure(r));
    if (adds_only_weight(r)) {
        fg_em_group *group;
        FG_TRY(open_group(r, 0, &group));
        add_adjoints(r, 0, group);
        group->moments[0] = r->step->weight * total_weight;
        return FG_OK;
    }
    size_t states = 1;
    for (int i = 0; i < batch->factor->argument_count; i++) {
        states += batch->factor->arguments[i].states;
    }
    fg_em_group **by_state = FG_ZEROS(r->step->arena, fg_em_group *, states);
    FG_TRY(r->step->arena->status);
    for (size_t row = 0; row < batch->count; row++) {
        FG_TRY(fg_spend(r->step->context, 20 + (double)(r->width * r->width) / 8));
        fg_em_group **group = &by_state[state_at(r, row)];
        FG_TRY(r->by_row || !*group ? open_group(r, row, group) : FG_OK);
        add_adjoints(r, row, *group);
        add_moments(r, row, *group);
    }
    fg_em_flush_rows(&r->moments);
    return FG_OK;
}

/* Each number is a group of its own. */
static fg_status read_long_prior(fg_em_step *step, const fg_form *form) {
    const relation r = {.step = step, .linear = form->working};
    const size_t size = r.linear->noise.height;
    for (size_t row = 0; row < fg_distinct_rows(form->counts.stride, r.linear->batch.count);
         row++) {
        const double weight = step->weight * *fg_sum_row(form->counts, row);
        const size_t first = locate(&r, &r.linear->products->vector, row);
        FG_TRY(fg_spend(step->context, 50 * (double)size));
        fg_em_group *groups = FG_TAKE(step->arena, fg_em_group, size);
        fg_em_entry *entries = FG_TAKE(step->arena, fg_em_entry, size);
        double *numbers = FG_TAKE(step->arena, double, 3 * size);
        FG_TRY(step->arena->status);
        for (size_t i = 0; i < size; i++, numbers += 3) {
            const fg_prior_term term = fg_long_prior_term(r.linear, row, i);
            numbers[0] = term.precision;
            numbers[1] = weight * term.precision * term.residual;
            numbers[2] = weight;
            groups[i] = (fg_em_group){step->groups,
                                      1,
                                      1,
                                      .precision = numbers,
                                      .pull = numbers + 1,
                                      .moments = numbers + 2,
                                      .entries = entries + i,
                                      .noise_at = SIZE_MAX};
            add_entry(&r, &groups[i], (fg_em_entry){first + i, 0, -1});
            step->groups = &groups[i];
        }
    }
    return FG_OK;
}

static fg_status read_plate(fg_em_step *step, const fg_answer *answer, const fg_plate *plate) {
    static const double one = 1;
    const fg_form *form = &plate->form;
    if (form->kind == FG_FORM_LINEAR && form->working && form->d_cov.data) {
        relation r = {step,
                      answer,
                      form,
                      form->working,
                      .weights = {&one, 0},
                      .has_slopes = plate->slope_count > 0};
        return read_relation(&r, (double)plate->batch.count);
    }
    if (form->kind != FG_FORM_TABLE || !form->working) {
        return obstruct(step, plate->batch.factor, "is not linear in what is inferred");
    }
    if (plate->batch.factor->type == &fg_prior_type) {
        return read_long_prior(step, form);
    }
    const fg_mixture *mixture = form->working;
    for (size_t state = 0; state < mixture->states; state++) {
        const fg_form *own = &mixture->forms[state];
        relation r = {step, answer, own, own->working,
                      .weights = {form->counts.data + state, form->counts.stride}};
        FG_TRY(read_relation(&r, mixture->totals[state]));
    }
    return FG_OK;
}

static bool has_learned_relation(const fg_space *space, const fg_factor *factor) {
    for (int i = 0; i < factor->argument_count; i++) {
        if (is_learned(space, &factor->arguments[i]) && factor->arguments[i].domain != FG_SIMPLEX) {
            return true;
        }
    }
    return false;
}

fg_status fg_em_visit(void *user, const fg_problem *problem, const fg_answer *answer) {
    fg_em_step *step = user;
    for (size_t i = 0; i < problem->plate_count && !step->obstacle; i++) {
        const fg_plate *plate = &problem->plates[i];
        const fg_status status = has_learned_relation(step->space, plate->batch.factor)
                                     ? read_plate(step, answer, plate)
                                     : FG_OK;
        if (status == FG_DECLINED) {
            step->obstacle = fg_arena_printf(step->arena, "%s", step->context->error.detail);
        } else {
            FG_TRY(status);
        }
    }
    return step->arena->status;
}
