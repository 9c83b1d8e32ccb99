#include "meta/open/division.h"

#include <math.h>

#include "graph/open/interface.h"

static bool shapes_beliefs(const fg_factor *factor) {
    return factor && (factor->type->role == FG_ROLE_DENSITY || factor->type->role == FG_ROLE_RELAY);
}

static fg_status assign_factors(fg_division *division, fg_arena *arena) {
    const fg_value parts = fg_parts_of(division->graph);
    const uint32_t slots = (uint32_t)fg_factor_slots(division->graph);
    uint32_t *part_of = division->part_of = FG_TAKE(arena, uint32_t, slots);
    uint32_t *keys = FG_TAKE(arena, uint32_t, slots);
    FG_TRY(arena->status);
    division->count = (uint32_t)parts.length + 1;
    for (size_t id = 0; id < slots; id++) {
        part_of[id] = division->count - 1;
    }
    for (uint32_t part = 0; part < parts.length; part++) {
        for (size_t i = 0; i < parts.items[part].length; i++) {
            const size_t id = fg_factor_id(division->graph, parts.items[part].items[i].text);
            if (id != FG_NO_ID) {
                part_of[id] = part;
            }
        }
    }
    for (size_t id = 0; id < slots; id++) {
        keys[id] = shapes_beliefs(fg_factor_at(division->graph, id)) ? part_of[id] : UINT32_MAX;
    }
    return fg_buckets_fill(arena, keys, slots, division->count, &division->factors);
}

/* Parts come in their order. */
static fg_status note_touches(fg_context *context, const fg_division *division,
                              const fg_reference *reference, uint32_t part, fg_arena *arena) {
    const fg_graph *graph = division->graph;
    const size_t id = reference->variable;
    const size_t count = fg_variable_at(graph, id)->count;
    fg_touched *touched = &division->variables[id];
    if (!touched->elements) {
        if (fg_parameter_of(graph, id) || !fg_has_gaps(graph, id, (fg_extent){0, count})) {
            return FG_OK;
        }
        touched->elements = FG_TAKE(arena, fg_touch, count);
        FG_TRY(arena->status);
        for (size_t element = 0; element < count; element++) {
            touched->elements[element] = (fg_touch){.first = UINT32_MAX};
        }
    }
    for (size_t i = 0; i < reference->count; i++) {
        const size_t element = fg_element(reference, i);
        fg_touch *touch = &touched->elements[element];
        if (fg_has_gaps(graph, id, (fg_extent){element, element + 1})) {
            touch->first = touch->first < part ? touch->first : part;
            touch->last = part;
        }
    }
    return fg_spend(context, 100 + 20 * (double)reference->count);
}

static fg_status list_joints(fg_division *division, uint32_t id, fg_arena *arena) {
    fg_touched *touched = &division->variables[id];
    const size_t count = touched->elements ? fg_variable_at(division->graph, id)->count : 0;
    uint32_t *elements = FG_TAKE(arena, uint32_t, count);
    const bool may_be_soft = fg_has_likelihood(division->graph, id);
    double *weights =
        FG_TAKE(arena, double, may_be_soft ? fg_variable_at(division->graph, id)->states : 0);
    FG_TRY(arena->status);
    uint32_t listed = 0;
    for (uint32_t element = 0; element < count; element++) {
        fg_touch *touch = &touched->elements[element];
        if (may_be_soft) {
            fg_read_likelihood(division->graph, id, element, 1, weights);
            touch->last = isnan(weights[0]) ? touch->last : division->count - 1;
        }
        if (touch->first < touch->last) {
            touch->place = listed;
            elements[listed++] = element;
        }
    }
    if (listed > 0) {
        touched->joints = (uint32_t)division->joint_count++;
        division->joints[touched->joints] =
            (fg_reference){.variable = id, .count = listed, .index = elements};
    }
    return FG_OK;
}

fg_status fg_divide(fg_context *context, const fg_graph *graph, fg_arena *arena,
                    fg_division *division) {
    const size_t variables = fg_variable_slots(graph);
    *division = (fg_division){.graph = graph,
                              .variables = FG_ZEROS(arena, fg_touched, variables),
                              .joints = FG_TAKE(arena, fg_reference, variables)};
    FG_TRY(assign_factors(division, arena));
    for (size_t at = 0; at < division->factors.first[division->count]; at++) {
        const uint32_t slot = division->factors.items[at];
        const fg_factor *factor = fg_factor_at(graph, slot);
        for (int i = 0; i < factor->argument_count; i++) {
            if (factor->arguments[i].source == FG_FROM_VARIABLE) {
                FG_TRY(note_touches(context, division, &factor->arguments[i].reference,
                                    division->part_of[slot], arena));
            }
        }
    }
    for (uint32_t id = 0; id < variables; id++) {
        FG_TRY(list_joints(division, id, arena));
    }
    return FG_OK;
}
