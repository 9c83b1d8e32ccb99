#include "infer/vmp/relations.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/forms/plate.h"
#include "infer/vmp/stand_in.h"
#include "math/dense.h"

enum { WORK_PER_READING = 60 };

/* Lowering */

/* Makes an unknown argument that is `by_state` one state's part of itself, which can be a port. */
static void take_part(size_t state, fg_argument *argument, fg_operand *operand) {
    argument->size /= argument->shape[0];
    argument->shape++;
    argument->rank--;
    argument->by_state = false;
    operand->values.data += state * argument->size;
    operand->gradient.data = NULL;
    operand->known = fg_count_nan(argument->size, operand->values.data) == 0;
}

static fg_status lower_case(fg_relations *r, size_t state) {
    const fg_vmp_model *model = r->model;
    const fg_batch *whole = &r->group->batch;
    const size_t count = (size_t)whole->factor->argument_count;
    fg_factor *factor = fg_arena_copy(model->arena, whole->factor, 1, sizeof *factor);
    fg_argument *arguments =
        fg_arena_copy(model->arena, whole->factor->arguments, count, sizeof *arguments);
    fg_operand *operands = fg_arena_copy(model->arena, whole->operands, count, sizeof *operands);
    double *chosen = FG_TAKE(model->arena, double, 1);
    FG_TRY(model->arena->status);
    factor->arguments = arguments;
    *chosen = (double)state;
    if (r->chooser >= 0) {
        operands[r->chooser] = (fg_operand){.values.data = chosen, .known = true};
    }
    for (size_t i = 0; i < count; i++) {
        if (arguments[i].by_state && arguments[i].source == FG_FROM_VARIABLE &&
            !operands[i].known) {
            take_part(state, &arguments[i], &operands[i]);
        }
    }
    fg_plate *plate = &r->cases[state];
    FG_TRY(fg_lower_batch(model->context, &(fg_batch){factor, whole->count, operands}, model->arena,
                          plate));
    return plate->form.kind == FG_FORM_LINEAR
               ? FG_OK
               : fg_vmp_decline(model, r->group, "is not linear in its real unknowns together");
}

/* The most numbers that the ports of a case have, and the most that their nodes have. */
static void measure(fg_relations *r, size_t *components, size_t *widest) {
    const fg_problem *problem = r->model->component->problem;
    for (const fg_plate *plate = r->cases; plate < r->cases + r->case_count; plate++) {
        size_t sum = 0;
        size_t width = 0;
        for (int port = 0; port < plate->form.port_count; port++) {
            sum += plate->form.ports[port].size;
            if (!fg_port_operand(plate, port)->known) {
                width += problem->states[fg_port_reference(plate, port)->variable].variable->size;
                r->varies |= plate->form.ports[port].matrix.stride || plate->form.cov.stride;
            }
        }
        *components = fg_max_size(*components, sum);
        *widest = fg_max_size(*widest, width);
    }
}

static fg_status make_room(fg_relations *r) {
    fg_arena *arena = r->model->arena;
    const size_t h = r->height = r->cases->form.height;
    const size_t members = fg_multiply_sizes(r->group->count, r->case_count);
    const bool is_switched = r->chooser >= 0 && !r->group->batch.operands[r->chooser].known;
    size_t components = 0;
    size_t widest = 0;
    measure(r, &components, &widest);
    r->switches = FG_TAKE(arena, uint32_t, r->group->count);
    r->pools = FG_ZEROS(arena, fg_rows_pool *, members);
    r->scratch = FG_TAKE(arena, double, 2 * fg_pool_scratch(h, widest));
    r->reading = (fg_reading){.nodes = FG_TAKE(arena, uint32_t, components),
                              .columns = FG_TAKE(arena, ptrdiff_t, components),
                              .matrix = FG_TAKE(arena, double, h *widest),
                              .offset = FG_TAKE(arena, double, h),
                              .lower = FG_TAKE(arena, double, h *h)};
    FG_TRY(arena->status);
    if (!is_switched) {
        return FG_OK;
    }
    r->switched =
        (fg_switched){r->model->context, r->group->count, r->case_count, h, .pools = r->pools};
    return fg_switched_init(&r->switched, r->varies && h == 1 ? widest : 0, arena);
}

/* Reading */

/* The column at which a node starts, once it is among the reading's. */
static size_t enlist(const fg_network *network, fg_reading *reading, uint32_t node) {
    size_t column = 0;
    for (uint32_t i = 0; i < reading->shape.node_count; i++) {
        if (reading->nodes[i] == node) {
            return column;
        }
        column += network->sizes[reading->nodes[i]];
    }
    reading->nodes[reading->shape.node_count++] = node;
    reading->shape.width += network->sizes[node];
    return column;
}

static fg_status place_port(fg_relations *r, size_t i, size_t state, int port, ptrdiff_t *columns) {
    const fg_vmp_model *model = r->model;
    const fg_plate *plate = &r->cases[state];
    const fg_port *own = &plate->form.ports[port];
    const double *values = fg_row(fg_port_operand(plate, port)->values, i);
    size_t gaps = 0;
    for (size_t j = 0; j < own->size; j++) {
        columns[j] = -1;
        gaps += isnan(values[j]) != 0;
    }
    if (gaps == 0) {
        return FG_OK;
    }
    const bool by_state = r->group->batch.factor->arguments[own->argument].by_state;
    const fg_vmp_place place =
        fg_vmp_locate(model, r->group, i, own->argument, by_state ? state * own->size : 0);
    if (model->nodes[place.node].role != FG_VMP_REAL) {
        return model->nodes[place.node].role == FG_VMP_LEAF
                   ? FG_OK
                   : fg_vmp_decline_use(model, r->group, place.node);
    }
    size_t column = enlist(model->component->network, &r->reading, place.node) +
                    fg_count_nan(place.component, values - place.component);
    for (size_t j = 0; j < own->size; j++) {
        columns[j] = isnan(values[j]) ? (ptrdiff_t)column++ : -1;
    }
    return FG_OK;
}

static void substitute(const fg_plate *plate, size_t i, const fg_reading *reading) {
    const size_t h = plate->form.height;
    const size_t w = reading->shape.width;
    const ptrdiff_t *columns = reading->columns;
    fg_fill(h * w, 0, reading->matrix);
    memcpy(reading->offset, fg_row(plate->form.offset, i), h * sizeof *reading->offset);
    for (int port = 0; port < plate->form.port_count; port++) {
        const size_t size = plate->form.ports[port].size;
        const double *coefficients = fg_row(plate->form.ports[port].matrix, i);
        const double *values = fg_row(fg_port_operand(plate, port)->values, i);
        for (size_t row = 0; row < h; row++, coefficients += size) {
            for (size_t j = 0; j < size; j++) {
                if (columns[j] >= 0) {
                    reading->matrix[row * w + (size_t)columns[j]] += coefficients[j];
                } else if (!isnan(values[j])) {
                    reading->offset[row] -= coefficients[j] * values[j];
                }
            }
        }
        columns += size;
    }
}

static fg_status whiten(fg_relations *r, const double *cov) {
    fg_reading *reading = &r->reading;
    const size_t h = r->height;
    if (reading->cov != cov) {
        reading->cov = cov;
        if (!fg_cholesky(h, memcpy(reading->lower, cov, h * h * sizeof *cov))) {
            return fg_vmp_decline(r->model, r->group, "has noise that is singular");
        }
        reading->log_scale = -(double)h * FG_LOG_TWO_PI / 2;
        reading->is_white = true;
        for (size_t i = 0; i < h * h; i++) {
            reading->log_scale -= i % (h + 1) == 0 ? log(reading->lower[i]) : 0;
            reading->is_white &= reading->lower[i] == (i % (h + 1) == 0);
        }
    }
    if (!reading->is_white) {
        fg_solve_lower(h, reading->lower, FG_AS_IS, reading->shape.width, reading->matrix);
        fg_solve_lower(h, reading->lower, FG_AS_IS, 1, reading->offset);
    }
    return FG_OK;
}

static fg_status find_noise(fg_relations *r, size_t i, size_t state) {
    const fg_vmp_group *group = r->group;
    if (group->parameter < 0) {
        return FG_OK;
    }
    const fg_argument *given = &group->batch.factor->arguments[group->parameter];
    const size_t size = given->by_state ? given->size / r->case_count : given->size;
    const fg_vmp_place place =
        fg_vmp_find_parameter(r->model, group, i, given->by_state ? state * size : 0);
    if (place.node == FG_VMP_NONE) {
        return FG_OK;
    }
    const fg_conjugate *c = fg_vmp_conjugate(r->model, place.node);
    if (!c || fg_is_proportions(c->family) ||
        fg_is_inverted(c->family) != (group->conjugacy.family == FG_IS_NORMAL_BY_COV) ||
        (c->side > 1 ? c->side != r->height || size != c->side * c->side
                     : size != 1 && size != r->height)) {
        return fg_vmp_decline_use(r->model, group, place.node);
    }
    r->reading.shape.noise = c;
    r->reading.shape.block = place.component / (c->side * c->side);
    r->reading.shape.is_diagonal = c->side == 1 && size > 1;
    return FG_OK;
}

fg_status fg_relations_read(fg_relations *r, size_t i, size_t state) {
    const fg_plate *plate = &r->cases[state];
    fg_reading *reading = &r->reading;
    reading->shape = (fg_pool_shape){.height = r->height, .nodes = reading->nodes};
    ptrdiff_t *columns = reading->columns;
    for (int port = 0; port < plate->form.port_count; port++) {
        FG_TRY(place_port(r, i, state, port, columns));
        columns += plate->form.ports[port].size;
    }
    const size_t size = r->height + reading->shape.width;
    FG_TRY(fg_spend(r->model->context, WORK_PER_READING + (double)(r->height * size * size)));
    substitute(plate, i, reading);
    FG_TRY(whiten(r, fg_row(plate->form.cov, i)));
    return find_noise(r, i, state);
}

/* Pooling */

/* The latest pool for each hash of a shape. One that is pushed out is merely not joined again. */
typedef struct {
    fg_rows_pool **slots, **list;
    size_t mask;
} directory;

static fg_status find_pool(const fg_relations *r, const directory *d, size_t state,
                           fg_rows_pool **pool) {
    static const uint64_t odd = 0x9e3779b97f4a7c15;
    const fg_pool_shape *shape = &r->reading.shape;
    uint64_t hash = (state * odd + (shape->noise ? shape->noise->node : 0)) * odd + shape->kind;
    for (uint32_t i = 0; i < shape->node_count; i++) {
        hash = hash * odd + shape->nodes[i];
    }
    fg_rows_pool **slot = &d->slots[(hash * odd >> 32) & d->mask];
    if (!*slot || !fg_pool_takes(*slot, shape, r->reading.matrix)) {
        *slot = fg_rows_pool_new(shape, r->reading.matrix, r->model->arena);
        FG_TRY(r->model->arena->status);
        (*slot)->next = *d->list;
        *d->list = *slot;
    }
    *pool = *slot;
    return FG_OK;
}

static fg_pool_kind kind_of(const fg_relations *r, size_t i) {
    const uint32_t child = r->model->children[r->group->first + i];
    if (child != FG_VMP_NONE) {
        return r->model->nodes[child].role == FG_VMP_LEAF ? FG_POOL_LEAF : FG_POOL_BARREN;
    }
    return r->switches[i] == FG_VMP_NONE ? FG_POOL_FIXED : FG_POOL_SWITCHED;
}

static fg_status add_case(fg_vmp_model *model, fg_relations *r, const directory *d, size_t i,
                          size_t state) {
    FG_TRY(fg_relations_read(r, i, state));
    fg_reading *reading = &r->reading;
    fg_pool_shape *shape = &reading->shape;
    const fg_pool_kind kind = shape->kind = kind_of(r, i);
    shape->is_triangle = r->varies && r->height == 1 && shape->width > 0 && kind != FG_POOL_BARREN;
    const size_t member = i * r->case_count + state;
    FG_TRY(find_pool(r, d, state, &r->pools[member]));
    if (kind == FG_POOL_SWITCHED) {
        fg_switched_put(&r->switched, i, model->nodes[r->switches[i]].index, shape,
                        reading->log_scale, reading->offset, reading->matrix);
        model->is_coupled |= shape->noise || shape->width > 0;
    } else if (kind != FG_POOL_LEAF) {
        fg_pool_absorb(r->pools[member], 1, reading->matrix, reading->offset, r->scratch);
        r->pools[member]->log_scale += reading->log_scale;
        model->is_coupled |= kind == FG_POOL_FIXED && shape->noise && shape->width > 0;
        model->has_rough_predictions |= kind == FG_POOL_BARREN && shape->noise;
    }
    return FG_OK;
}

static bool may_be_in(const fg_relations *r, size_t i, size_t state) {
    return r->chooser < 0 || r->switches[i] != FG_VMP_NONE ||
           (size_t)*fg_row(r->group->batch.operands[r->chooser].values, i) == state;
}

static fg_status add_block(fg_vmp_model *model, fg_relations *r, const directory *d, size_t block) {
    const size_t first = block * FG_STRIP;
    const size_t end = fg_min_size(first + FG_STRIP, r->group->count);
    for (size_t i = first; i < end; i++) {
        r->switches[i] = fg_vmp_locate(model, r->group, i, r->chooser, 0).node;
    }
    for (size_t state = 0; state < r->case_count; state++) {
        for (size_t i = first; i < end; i++) {
            FG_TRY(may_be_in(r, i, state) ? add_case(model, r, d, i, state) : FG_OK);
        }
        FG_TRY(r->switched.count > 0 ? fg_switched_close(&r->switched, block, state, model->arena)
                                     : FG_OK);
    }
    return FG_OK;
}

static fg_status add_rows(fg_vmp_model *model, fg_relations *r, fg_rows_pool **pools) {
    const fg_vmp_group *group = r->group;
    directory d = {.list = pools, .mask = 1};
    while (d.mask < 4 * (group->count + 8 * r->case_count * r->case_count) && d.mask < 1U << 22) {
        d.mask = 2 * d.mask + 1;
    }
    d.slots = FG_ZEROS(model->arena, fg_rows_pool *, d.mask + 1);
    FG_TRY(model->arena->status);
    for (size_t block = 0; block * FG_STRIP < group->count; block++) {
        FG_TRY(add_block(model, r, &d, block));
    }
    return FG_OK;
}

fg_status fg_relations_add(fg_vmp_model *model, fg_vmp_group *group, fg_rows_pool **pools) {
    FG_TRY(fg_vmp_stand_in(model, group));
    const fg_factor *factor = group->batch.factor;
    fg_relations own = {.model = model, .group = group, .case_count = 1, .chooser = -1};
    for (int i = 0; i < factor->argument_count; i++) {
        if (factor->arguments[i].states > 0 && !factor->arguments[i].in_formula) {
            own.chooser = i;
            own.case_count = factor->arguments[i].states;
        }
    }
    own.cases = FG_TAKE(model->arena, fg_plate, own.case_count);
    fg_relations *r = group->relations = fg_arena_copy(model->arena, &own, 1, sizeof own);
    FG_TRY(model->arena->status);
    for (size_t state = 0; state < r->case_count; state++) {
        FG_TRY(lower_case(r, state));
    }
    FG_TRY(make_room(r));
    return add_rows(model, r, pools);
}
