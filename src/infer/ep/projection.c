#include "infer/ep/projection.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factors/robust.h"
#include "infer/forms/formulas.h"
#include "infer/forms/plate.h"
#include "infer/forms/stretches.h"
#include "infer/lower.h"
#include "math/dense.h"

/* About how many slopes are worked out at a time. */
enum { BLOCK = 1 << 13 };

static fg_status decline(const fg_projection *p, const char *why) {
    return FG_FAIL(&p->context->error, FG_DECLINED,
                   "expectation propagation cannot take factor \"%.80s\", which %s", p->factor.name,
                   why);
}

static bool is_subtracted(const fg_factor *factor, int argument) {
    return factor->type->channels[factor->arguments[argument].channel].flags &
           FG_CHANNEL_SUBTRACTED;
}

static bool is_noise(const fg_factor *factor, int argument) {
    return fg_is_reading(factor) &&
           factor->arguments[argument].channel == factor->type->conjugacy(factor).parameter;
}

/* How an argument that is in a channel enters s. */
typedef enum { NOT_AT_ALL, WHOLE, BY_INPUTS } entry;

static fg_status find_entry(const fg_projection *p, const uint32_t *places, int index,
                            fg_arena *arena, entry *how) {
    const fg_argument *argument = &p->factor.arguments[index];
    bool has_unknowns = fg_is_fixed(&p->slice->wirings[index], places);
    for (int i = 0; i < argument->input_count; i++) {
        has_unknowns |= p->slice->wirings[argument->first_input + i].nodes != NULL;
    }
    fg_dependence dependence = {.affine = true};
    if (has_unknowns && argument->source == FG_FROM_FORMULA) {
        FG_TRY(fg_dependence_of(&p->slice->plate.batch, index, arena, &dependence));
    }
    *how = !has_unknowns ? NOT_AT_ALL : dependence.affine ? WHOLE : BY_INPUTS;
    return (has_unknowns && argument->by_state) ||
                   (*how == BY_INPUTS && !is_noise(&p->factor, index))
               ? decline(p, "is not a function of linear combinations of its unknowns")
               : FG_OK;
}

/* The formula stays as it is, and its unknown inputs join s. */
static void project_inputs(fg_projection *p, const fg_argument *formula) {
    for (int i = formula->first_input; i < formula->first_input + formula->input_count; i++) {
        if (p->slice->wirings[i].nodes) {
            p->positions[i] = (int)p->size;
            p->size += p->factor.arguments[i].size;
            p->has_own_noise |=
                fg_state_of_node(p->slice->component, p->slice->wirings[i].any)->variable->is_array;
        }
    }
}

static fg_status find_outcome(fg_projection *p, const uint32_t *places, fg_arena *arena) {
    fg_form form;
    FG_TRY(fg_probe_slice(p->slice, places, arena, &form));
    for (int i = 0; i < p->factor.argument_count; i++) {
        const fg_wiring *wiring = &p->slice->wirings[i];
        if (wiring->nodes && !fg_is_fixed(wiring, places)) {
            const int normalised = fg_is_robust(&p->factor) ? 0 : fg_normalised_argument(&form);
            if (i != normalised || (wiring->rows == 1 && p->factor.count > 1)) {
                return decline(p, "reads an unknown that is not a real number");
            }
            p->outcome = i;
        }
    }
    return FG_OK;
}

/* The argument that is a known row of coefficients on this one, or -1. */
static int coefficients_on(const fg_batch *batch, int index) {
    const fg_factor *factor = batch->factor;
    const fg_argument *argument = &factor->arguments[index];
    const fg_argument *next = argument + 1;
    const bool is_paired = index + 1 < factor->argument_count && !next->in_formula &&
                           next->channel == argument->channel + 1 &&
                           fg_arguments_in(factor, next->channel) == 1 &&
                           (factor->type->channels[next->channel].flags & FG_CHANNEL_PAIRED);
    return is_paired && argument->source == FG_FROM_VARIABLE && argument->size > 1 &&
                   next->size == argument->size && next->source != FG_FROM_FORMULA &&
                   !next->by_state && batch->operands[index + 1].known &&
                   factor->arguments->size == 1
               ? index + 1
               : -1;
}

/* Their product stands in for the first, and 1 for the second. */
static void merge_product(fg_argument *arguments, int index) {
    for (int i = index; i <= index + 1; i++) {
        arguments[i].rank = 0;
        arguments[i].size = 1;
    }
}

/* For an argument that enters s whole. `minuend` is the position that it is taken from, if any. */
static void project_whole(fg_projection *p, fg_argument *arguments, int index, int *minuend) {
    arguments[index].source = FG_FROM_VARIABLE;
    if (*minuend >= 0) {
        p->positions[index] = FG_AS_ZERO;
        return;
    }
    if (coefficients_on(&p->slice->plate.batch, index) >= 0) {
        merge_product(arguments, index);
        p->positions[index + 1] = FG_AS_ONE;
    }
    *minuend = p->positions[index] = (int)p->size;
    p->size += arguments[index].size;
}

fg_status fg_project(fg_slice *slice, const uint32_t *places, fg_arena *arena,
                     fg_projection *projection) {
    const fg_factor *factor = slice->plate.batch.factor;
    const size_t count = (size_t)factor->argument_count;
    fg_argument *arguments = fg_arena_copy(arena, factor->arguments, count, sizeof *arguments);
    *projection =
        (fg_projection){slice, slice->component->problem->context,
                        .positions = FG_TAKE(arena, int, count), .outcome = -1, .factor = *factor};
    FG_TRY(arena->status);
    for (size_t i = 0; i < count; i++) {
        projection->positions[i] = FG_AS_GIVEN;
    }
    int minuend = FG_AS_GIVEN;
    for (int i = 0; i < factor->argument_count && !arguments[i].in_formula; i++) {
        const size_t before = projection->size;
        entry how;
        FG_TRY(find_entry(projection, places, i, arena, &how));
        minuend = is_subtracted(factor, i) ? minuend : FG_AS_GIVEN;
        if (how == WHOLE) {
            project_whole(projection, arguments, i, &minuend);
        } else if (how == BY_INPUTS) {
            project_inputs(projection, &arguments[i]);
        }
        projection->reads_noise |=
            how != NOT_AT_ALL &&
            factor->type->channels[arguments[i].channel].direction == FG_ABSORBING;
        projection->noise_size += is_noise(factor, i) ? projection->size - before : 0;
    }
    projection->factor.arguments = arguments;
    if (projection->size == 0 || projection->size > FG_MOST_PROJECTED) {
        return decline(projection, "depends on too many combinations of its unknowns");
    }
    return find_outcome(projection, places, arena);
}

/* Matrices */

/* One argument's part in s, in every row: sign (value + slope x) for the x of one input. */
typedef struct {
    size_t position, size;
    double sign;
    fg_rows slope; /* size x the input's size; NULL data for the identity */
    int input;
} share;

size_t fg_column_of(const fg_slice *slice, const uint32_t *places, size_t row, uint32_t node) {
    const fg_network *network = slice->component->network;
    size_t column = 0;
    for (const uint32_t *next = &network->edge_node[network->first_edge[slice->terms[row]]];
         *next != node; next++) {
        column += places[*next] == FG_NOTHING ? 0 : network->sizes[*next];
    }
    return column;
}

/* Some rows of the slice, as a batch of their own. */
typedef struct {
    const fg_projection *projection;
    const uint32_t *places;
    const fg_row_matrix *matrices;
    double *offsets;
    size_t first;
    fg_batch batch;
} row_block;

static void add_share(const row_block *b, share part) {
    const fg_slice *slice = b->projection->slice;
    const size_t size = b->batch.factor->arguments[part.input].size;
    for (size_t i = 0, row = b->first; i < b->batch.count; i++, row++) {
        const double *known = fg_row(b->batch.operands[part.input].values, i);
        const uint32_t node = fg_wired_node(&slice->wirings[part.input], row);
        const bool is_whole = node != FG_NOTHING && slice->component->network->sizes[node] == size;
        const size_t first = node == FG_NOTHING ? 0 : fg_column_of(slice, b->places, row, node);
        for (size_t a = 0; a < part.size; a++) {
            const double *slopes = part.slope.data ? fg_row(part.slope, i) + a * size : NULL;
            double *unknown =
                b->matrices[row].data + (part.position + a) * b->matrices[row].width + first;
            double *offset = b->offsets + row * b->projection->size + part.position + a;
            if (is_whole && slopes) {
                fg_axpy(size, part.sign, slopes, unknown);
                continue;
            }
            for (size_t j = 0; j < size; j++) {
                const double slope = part.sign * (slopes ? slopes[j] : a == j);
                if (isnan(known[j])) {
                    *unknown++ += slope;
                } else {
                    *offset += slope * known[j];
                }
            }
        }
    }
}

static fg_status add_formula(const row_block *b, share part, int index, fg_arena *scratch) {
    fg_context *context = b->projection->context;
    const fg_batch *batch = &b->batch;
    const fg_argument *formula = &batch->factor->arguments[index];
    FG_TRY(fg_evaluate_formula(context, batch, index, true, scratch));
    for (size_t i = 0; i < batch->count; i++) {
        fg_axpy(part.size, part.sign, fg_row(batch->operands[index].values, i),
                b->offsets + (b->first + i) * b->projection->size + part.position);
    }
    for (part.input = formula->first_input;
         part.input < formula->first_input + formula->input_count; part.input++) {
        if (batch->operands[part.input].known) {
            continue;
        }
        fg_slope slope = {.formula = index, .input = part.input, .outer.data = &part.sign};
        fg_port unused;
        FG_TRY(fg_find_slope(context, batch, 0, true, scratch, &slope, &unused));
        part.slope = slope.inner;
        add_share(b, part);
    }
    return FG_OK;
}

static fg_status project_block(row_block *b, fg_arena *scratch) {
    const fg_factor *factor = b->batch.factor;
    FG_TRY(fg_rows_of(&b->projection->slice->plate.batch, b->first, b->batch.count, scratch,
                      &b->batch));
    share part = {0};
    double minuend_sign = 1;
    for (int i = 0; i < factor->argument_count; i++) {
        const int position = b->projection->positions[i];
        const double sign = is_subtracted(factor, i) ? -1 : 1;
        if (position == FG_AS_GIVEN || position == FG_AS_ONE) {
            continue;
        }
        minuend_sign = position >= 0 ? sign : minuend_sign;
        part = (share){position >= 0 ? (size_t)position : part.position,
                       b->projection->factor.arguments[i].size, sign * minuend_sign, .input = i};
        if (i + 1 < factor->argument_count && b->projection->positions[i + 1] == FG_AS_ONE) {
            part.slope = b->batch.operands[i + 1].values;
        }
        if (factor->arguments[i].source == FG_FROM_FORMULA) {
            FG_TRY(add_formula(b, part, i, scratch));
        } else {
            add_share(b, part);
        }
    }
    return FG_OK;
}

fg_status fg_find_projections(const fg_projection *projection, const uint32_t *places,
                              const fg_row_matrix *matrices, double *offsets) {
    const fg_batch *whole = &projection->slice->plate.batch;
    const size_t most = BLOCK / (projection->size * matrices->width) + 16;
    row_block b = {projection, places, matrices, offsets, 0, *whole};
    fg_status status = FG_OK;
    fg_arena scratch;
    fg_arena_init(&scratch, projection->context);
    for (; b.first < whole->count && status == FG_OK; b.first += most) {
        fg_arena_clear(&scratch);
        b.batch.count = fg_min_size(most, whole->count - b.first);
        status = project_block(&b, &scratch);
    }
    fg_arena_free(&scratch);
    return status;
}

/* Densities */

static fg_rows repeat(fg_rows values, size_t size, fg_projected_rows rows, fg_arena *arena) {
    if (values.stride == 0 || rows.count == 1) {
        return (fg_rows){values.data ? fg_row(values, *rows.rows) : NULL, 0};
    }
    enum { RUN = 6 }; /* copies of one number that are written at once, even past the end */
    double *copies = FG_TAKE(arena, double, rows.count *rows.repeats *size + RUN);
    for (size_t row = 0; copies && size == 1 && row < rows.count; row++) {
        const double own = *fg_row(values, rows.rows[row]);
        for (size_t i = 0; i < rows.repeats; i += RUN) {
            memcpy(copies + row * rows.repeats + i, (double[RUN]){own, own, own, own, own, own},
                   RUN * sizeof own);
        }
    }
    for (size_t row = 0; copies && size > 1 && row < rows.count; row++) {
        const double *own = fg_row(values, rows.rows[row]);
        for (size_t k = 0; k < size; k++) {
            double *copy = copies + row * rows.repeats * size + k;
            for (size_t i = 0; i < rows.repeats; i++) {
                copy[i * size] = own[k];
            }
        }
    }
    return (fg_rows){copies, size};
}

static bool is_read(const fg_projection *p, int index) {
    const fg_argument *arguments = p->factor.arguments;
    for (int i = 0; arguments[index].in_formula && i < index; i++) {
        if (p->positions[i] != FG_AS_GIVEN && index >= arguments[i].first_input &&
            index < arguments[i].first_input + arguments[i].input_count) {
            return false;
        }
    }
    return arguments[index].source != FG_FROM_FORMULA;
}

fg_status fg_lower_projected(const fg_projection *projection, fg_projected_rows rows,
                             fg_arena *arena, fg_plate *plate) {
    static const double zeros[FG_MOST_PROJECTED] = {0};
    static const double one = 1;
    const fg_factor *factor = &projection->factor;
    const fg_batch batch = {factor, rows.count * rows.repeats,
                            FG_TAKE(arena, fg_operand, (size_t)factor->argument_count)};
    FG_TRY(arena->status);
    for (int i = 0; i < factor->argument_count; i++) {
        const int position = projection->positions[i];
        fg_operand *operand = &batch.operands[i];
        *operand = (fg_operand){.values.data = zeros, .known = true};
        if (position >= 0) {
            operand->values = (fg_rows){rows.s + position, projection->size};
        } else if (position == FG_AS_ONE) {
            operand->values.data = &one;
        } else if (i == projection->outcome && rows.outcome) {
            *operand = (fg_operand){.values.data = rows.outcome, .known = !isnan(*rows.outcome)};
        } else if (position == FG_AS_GIVEN && is_read(projection, i)) {
            operand->values = repeat(projection->slice->plate.batch.operands[i].values,
                                     factor->arguments[i].size, rows, arena);
        }
    }
    FG_TRY(arena->status);
    return fg_lower_batch(projection->context, &batch, arena, plate);
}

/* One bad point fails its whole batch, so that is halved until the point stands alone. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the logarithm of the batch's size */
fg_status fg_score_projected(const fg_projection *projection, fg_projected_rows rows,
                             double *logs) {
    const size_t count = rows.count * rows.repeats;
    fg_arena scratch;
    fg_arena_init(&scratch, projection->context);
    fg_plate plate;
    fg_scores scores = {.log_density = logs};
    fg_status status = fg_lower_projected(projection, rows, &scratch, &plate);
    if (status == FG_OK) {
        status = fg_score_known(projection->context, &plate, 0, count, &scores);
    }
    fg_arena_free(&scratch);
    if (status != FG_INVALID) {
        return scores.is_singular ? decline(projection, "is a hard constraint") : status;
    }
    if (count == 1) {
        *logs = -INFINITY;
        return FG_OK;
    }
    fg_projected_rows rest = rows;
    if (rows.count > 1) {
        rows.count /= 2;
        rest.count -= rows.count;
        rest.rows += rows.count;
    } else {
        rows.repeats /= 2;
        rest.repeats -= rows.repeats;
    }
    rest.s += rows.count * rows.repeats * projection->size;
    FG_TRY(fg_spend(projection->context, 1000));
    FG_TRY(fg_score_projected(projection, rows, logs));
    return fg_score_projected(projection, rest, logs + rows.count * rows.repeats);
}
