#include "infer/laplace/group.h"

#include <string.h>

#include "base/memory.h"
#include "factors/pose_relation.h"
#include "infer/forms/pointwise.h"
#include "infer/lower.h"

enum { WORK_PER_BINDING = 15 };

static bool is_shared(const fg_argument *argument) {
    return argument->reference.single || argument->by_state;
}

static size_t span_of(const fg_plate *plate, int index) {
    const fg_argument *argument = &plate->batch.factor->arguments[index];
    if (argument->source != FG_FROM_VARIABLE || plate->batch.operands[index].known) {
        return 0;
    }
    return argument->by_state ? argument->reference.count : 1;
}

static fg_status list_slots(fg_group *group, fg_arena *arena) {
    const fg_factor *factor = group->plate->batch.factor;
    size_t count = 0;
    for (int i = 0; i < factor->argument_count; i++) {
        count += span_of(group->plate, i);
    }
    group->slots = FG_TAKE(arena, fg_slot, count);
    group->free = FG_ZEROS(arena, bool, (size_t)factor->argument_count);
    FG_TRY(arena->status);
    for (int i = 0; i < factor->argument_count; i++) {
        const size_t span = span_of(group->plate, i);
        for (size_t element = 0; element < span; element++) {
            const size_t size = factor->arguments[i].size / span;
            group->slots[group->slot_count++] = (fg_slot){i, element * size, size};
        }
    }
    return FG_OK;
}

static fg_slot_binding bind(const fg_group *group, size_t row, const fg_slot *slot) {
    const fg_estimate *estimate = group->estimate;
    const fg_problem *problem = estimate->component->problem;
    const fg_network *network = estimate->component->network;
    const fg_argument *argument = &group->plate->batch.factor->arguments[slot->argument];
    const size_t plate_row = fg_plate_row(group, row);
    const size_t index = argument->by_state ? slot->offset / slot->size : plate_row;
    fg_node element = {argument->reference.variable,
                       (uint32_t)fg_element(&argument->reference, index)};
    element = problem->aliases ? fg_representative(problem, element) : element;

    const uint32_t *first = &network->first_edge[group->origins[row]];
    size_t column = 0;
    for (uint32_t edge = first[0]; edge < first[1]; edge++) {
        const uint32_t node = network->edge_node[edge];
        const bool is_free = estimate->places[node] != FG_NOTHING;
        if (fg_network_node(network, node).variable == element.variable &&
            fg_network_node(network, node).element == element.element) {
            return (fg_slot_binding){fg_value_at(estimate, node), node,
                                     is_free ? (uint32_t)column : FG_NOTHING};
        }
        column += is_free ? fg_chart_at(estimate, node)->dimension : 0;
    }
    const fg_rows known = group->plate->batch.operands[slot->argument].values;
    return (fg_slot_binding){fg_row(known, plate_row) + slot->offset, FG_NOTHING, FG_NOTHING};
}

static fg_status bind_rows(fg_group *group, fg_arena *arena) {
    const size_t count = fg_multiply_sizes(group->slot_count, group->row_count);
    FG_TRY(fg_spend(group->estimate->context, WORK_PER_BINDING * (double)count));
    fg_slot_binding *binding = group->bindings = FG_TAKE(arena, fg_slot_binding, count);
    FG_TRY(arena->status);
    for (size_t row = 0; row < group->row_count; row++) {
        for (size_t i = 0; i < group->slot_count; i++) {
            *binding++ = bind(group, row, &group->slots[i]);
        }
    }
    return FG_OK;
}

static fg_status find_free(const fg_group *group) {
    for (const fg_slot *slot = group->slots; slot < group->slots + group->slot_count; slot++) {
        size_t row = 0;
        while (!group->free[slot->argument] && row < group->row_count) {
            group->free[slot->argument] = bind(group, row++, slot).column != FG_NOTHING;
        }
        FG_TRY(fg_spend(group->estimate->context, WORK_PER_BINDING * (double)row));
    }
    return FG_OK;
}

fg_group fg_piece_of(const fg_group *group, size_t first, size_t count) {
    fg_group piece = *group;
    piece.origins += first;
    piece.row_count = piece.term_count = count;
    piece.bindings = NULL;
    piece.batch = (fg_batch){0};
    piece.first_term += (uint32_t)first;
    if (first > 0) {
        piece.equations.data = fg_sum_row(group->equations, first);
        piece.widths = group->widths ? group->widths + first : NULL;
        piece.weights = group->weights ? group->weights + first : NULL;
        piece.constants = group->constants ? group->constants + first : NULL;
        piece.transforms.data = fg_sum_row(group->transforms, first);
        piece.whitenings += group->transforms.stride > 0 ? first : 0;
    }
    return piece;
}

/* Whether each argument that is free is the same in every row. */
static bool is_pooled(const fg_group *group) {
    const fg_factor *factor = group->plate->batch.factor;
    for (int i = 0; i < factor->argument_count; i++) {
        if (group->free[i] && !is_shared(&factor->arguments[i])) {
            return false;
        }
    }
    return !group->estimate->by_row;
}

/* A known operand over the group's rows, which are copied only if they are not together. */
static fg_rows known_rows(const fg_group *group, int argument, fg_arena *arena) {
    const fg_rows all = group->plate->batch.operands[argument].values;
    const size_t size = group->plate->batch.factor->arguments[argument].size;
    const size_t first = fg_plate_row(group, 0);
    if (all.stride == 0 || fg_plate_row(group, group->row_count - 1) - first < group->row_count) {
        return (fg_rows){all.data ? fg_row(all, first) : NULL, all.stride};
    }
    double *copies = FG_TAKE(arena, double, fg_multiply_sizes(group->row_count, size));
    for (size_t row = 0; copies && row < group->row_count; row++) {
        memcpy(copies + row * size, fg_row(all, fg_plate_row(group, row)), size * sizeof *copies);
    }
    return (fg_rows){copies, size};
}

fg_status fg_group_make_batch(fg_group *group, fg_arena *arena) {
    if (group->batch.factor) {
        return FG_OK;
    }
    FG_TRY(group->bindings ? FG_OK : bind_rows(group, arena));
    const fg_factor *factor = group->plate->batch.factor;
    const bool is_general = group->kind == FG_GROUP_GENERAL;
    fg_operand *operands = FG_ZEROS(arena, fg_operand, (size_t)factor->argument_count);
    group->batch = (fg_batch){is_general ? factor : fg_without_robustness(factor, arena),
                              group->row_count, operands};
    const bool pooled = is_general && is_pooled(group);
    for (int i = 0; i < factor->argument_count && arena->status == FG_OK; i++) {
        const fg_argument *argument = &factor->arguments[i];
        operands[i].known = true;
        if (span_of(group->plate, i) > 0) {
            /* What is free moves row by row, unless the rows are pooled. */
            const bool shared = is_shared(argument) && (pooled || !group->free[i]);
            const size_t rows = shared ? 1 : group->row_count;
            operands[i].values =
                (fg_rows){FG_TAKE(arena, double, fg_multiply_sizes(rows, argument->size)),
                          shared ? 0 : argument->size};
        } else if (argument->source != FG_FROM_FORMULA) {
            operands[i].values = known_rows(group, i, arena);
        }
    }
    return arena->status;
}

void fg_group_load(const fg_group *group, const double *steps) {
    for (size_t i = 0; i < group->slot_count; i++) {
        const fg_slot *slot = &group->slots[i];
        const fg_rows values = group->batch.operands[slot->argument].values;
        for (size_t row = 0, rows = fg_rows_apart(group, slot->argument); row < rows; row++) {
            const fg_slot_binding *binding = &fg_bindings_of(group, row)[i];
            double *value = (double *)fg_row(values, row) + slot->offset;
            fg_copy_few(slot->size, binding->value, value);
            if (steps && binding->column != FG_NOTHING) {
                fg_chart_move(fg_chart_at(group->estimate, binding->node),
                              steps + row * group->widest + binding->column, value);
            }
        }
    }
}

void fg_step_column(const fg_group *group, size_t column, double scale, const double *reaches,
                    double *steps) {
    const size_t size = group->term_count * group->widest;
    memset(steps, 0, size * sizeof *steps);
    for (size_t at = column; at < size; at += group->widest) {
        steps[at] = scale * reaches[at];
    }
}

/* Tries to linearise the first row. */
static fg_status probe(fg_group *group, fg_arena *scratch) {
    fg_group first = fg_piece_of(group, 0, 1);
    first.kind = FG_GROUP_RESIDUAL;
    FG_TRY(fg_group_make_batch(&first, scratch));
    fg_group_load(&first, NULL);
    bool in_parts = false;
    for (int i = 0; i < first.batch.factor->argument_count; i++) {
        in_parts |= group->free[i] && first.batch.factor->arguments[i].by_state;
    }
    fg_form form = {0};
    FG_TRY(in_parts
               ? FG_OK
               : fg_linearise(group->estimate->context, &first.batch, group->free, scratch, &form));
    group->kind = form.kind == FG_FORM_LINEAR ? FG_GROUP_RESIDUAL : FG_GROUP_GENERAL;
    group->height = form.height;
    return FG_OK;
}

static fg_status classify(fg_group *group) {
    const fg_plate *plate = group->plate;
    if (plate->form.kind == FG_FORM_LINEAR) {
        group->kind = FG_GROUP_LINEAR;
        group->height = plate->form.height;
        return FG_OK;
    }
    if (fg_is_pose_relation(plate->batch.factor)) {
        const fg_pose_relation relation = fg_pose_relation_of(&plate->batch);
        group->kind = relation.noise.input.known ? FG_GROUP_POSES : FG_GROUP_GENERAL;
        group->height = relation.space->dimension;
        return FG_OK;
    }
    fg_arena scratch;
    fg_arena_init(&scratch, group->estimate->context);
    const fg_status status = probe(group, &scratch);
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_group_init(fg_group *group, const fg_estimate *estimate, const uint32_t *origins,
                        size_t count, fg_arena *arena) {
    const fg_component *component = estimate->component;
    *group = (fg_group){
        .estimate = estimate,
        .plate = &component->problem->plates[fg_network_term(component->network, *origins).plate],
        .origins = origins,
        .row_count = count,
        .term_count = count};
    if (group->plate->form.kind != FG_FORM_LINEAR) {
        FG_TRY(list_slots(group, arena));
        FG_TRY(find_free(group));
    }
    FG_TRY(classify(group));
    if (group->kind == FG_GROUP_GENERAL) {
        group->term_count = is_pooled(group) ? 1 : count;
    } else {
        group->robustness = fg_robustness_of(group->plate->batch.factor, group->height);
    }
    if (group->kind == FG_GROUP_POSES) {
        return bind_rows(group, arena);
    }
    const bool is_batched = group->kind == FG_GROUP_GENERAL ||
                            (group->kind == FG_GROUP_RESIDUAL && count <= FG_PIECE_ROWS);
    return is_batched ? fg_group_make_batch(group, arena) : FG_OK;
}
