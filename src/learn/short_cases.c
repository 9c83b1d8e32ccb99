#include "learn/short_cases.h"

#include "base/memory.h"
#include "factors/optimiser.h"
#include "graph/difference.h"
#include "graph/private.h"
#include "learn/row_batches.h"
#include "learn/structure/structure.h"

bool fg_names_em(const fg_graph *graph) {
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        const fg_parameter *parameter = fg_parameter_of(graph, id);
        if (parameter && fg_optimiser_of(parameter->optimiser).rule == FG_RULE_EM) {
            return true;
        }
    }
    return false;
}

/* In elements: to infer fewer is quicker than to cut them off. But EM would count their expected
 * values, and whoever names that rule gets the steps of the textbook. */
static size_t least_saved(const fg_graph *graph) {
    return fg_names_em(graph) ? 1 : 256;
}

size_t fg_common_length(const fg_graph *graph) {
    size_t length = 0;
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        const fg_variable *variable = fg_variable_at(graph, id);
        if (fg_parameter_of(graph, id)) {
            continue;
        }
        if (!variable->is_array || (length > 0 && variable->count != length) ||
            variable->folded > 0 || variable->start || fg_has_likelihood(graph, id) ||
            fg_has_data(graph, id)) {
            return 0;
        }
        length = variable->count;
    }
    return length;
}

/* The length that an argument needs, or SIZE_MAX if cutting would change what it means. In a plate
 * that `shrinks`, it must shrink alike or be the same in every row. */
static size_t length_for(const fg_graph *graph, const fg_argument *argument, bool shrinks) {
    const fg_reference *reference = &argument->reference;
    if (!fg_is_random(graph, argument)) {
        const bool by_row = argument->source == FG_FROM_VARIABLE
                                ? !reference->single && !argument->by_state
                                : argument->source == FG_FROM_EACH;
        return shrinks && by_row ? SIZE_MAX : 1;
    }
    if (reference->from_end || argument->by_state || reference->count == 0) {
        return SIZE_MAX;
    }
    if (reference->open_ended) {
        return shrinks && reference->step == 1 ? (size_t)reference->start + reference->margin + 1
                                               : SIZE_MAX;
    }
    return shrinks && !reference->single ? SIZE_MAX : fg_extent_of(reference).end;
}

size_t fg_least_length(const fg_graph *graph) {
    size_t least = 1;
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        const fg_role role = factor ? factor->type->role : FG_ROLE_DATA;
        if (role == FG_ROLE_DATA || role == FG_ROLE_OPTIMISER) {
            continue;
        }
        if (role != FG_ROLE_DENSITY || !fg_is_directed(factor)) {
            return 0;
        }
        const fg_argument *child = factor->arguments;
        const bool shrinks = fg_is_random(graph, child) && child->reference.open_ended &&
                             child->reference.margin == 0;
        for (int i = 0; i < factor->argument_count; i++) {
            least = fg_max_size(least, length_for(graph, &factor->arguments[i], shrinks));
        }
    }
    return fg_add_sizes(least, least_saved(graph)) <= fg_common_length(graph) ? least : 0;
}

size_t fg_end_of_data(const fg_graph *graph, const fg_graph *applied) {
    size_t low = 0;
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        const size_t count = fg_variable_at(graph, id)->count;
        const bool has_any = fg_has_data(applied, id) || fg_has_likelihood(applied, id);
        for (size_t high = has_any ? count : 0; low < high;) {
            const size_t middle = low + (high - low) / 2;
            const size_t next = fg_next_changed_element(graph, applied, id, middle);
            low = next < count ? next + 1 : low;
            high = next < count ? high : middle;
        }
    }
    return low;
}

fg_status fg_measure_case(const fg_graph *graph, const fg_graph *applied, size_t least,
                          fg_arena *arena, fg_short_case *measured) {
    const size_t length = fg_max_size(least, fg_end_of_data(graph, applied));
    bool has_likelihood = false;
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        has_likelihood |= fg_has_likelihood(applied, id);
    }
    const bool is_short = !has_likelihood && length + least_saved(graph) <= fg_common_length(graph);
    *measured = is_short ? (fg_short_case){length, fg_data_of_rows(applied, NULL, length, arena)}
                         : (fg_short_case){0};
    return arena->status;
}

fg_status fg_apply_short_case(fg_context *context, const fg_graph *graph, const fg_short_case *one,
                              const fg_graph **applied) {
    const fg_graph *shorter;
    FG_TRY(fg_with_rows(context, graph, one->length, &shorter));
    const fg_status status = fg_edit_field(context, shorter, "data", one->data, NULL, applied);
    fg_graph_release(shorter);
    return status;
}
