#include "learn/short_cases.h"

#include "base/memory.h"
#include "graph/difference.h"
#include "graph/private.h"
#include "learn/row_batches.h"
#include "learn/structure.h"

enum { LEAST_SAVED = 256 }; /* elements; to infer fewer is quicker than to cut them off */

/* Of all the variables but the parameters; 0 unless they are plain arrays of one length, with
 * no data. */
static size_t common_length(const fg_graph *graph) {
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
    return fg_add_sizes(least, LEAST_SAVED) <= common_length(graph) ? least : 0;
}

/* The element after the last that the case says anything of. */
static size_t end_of_data(const fg_graph *graph, const fg_graph *applied, size_t id) {
    const size_t count = fg_variable_at(graph, id)->count;
    size_t low = 0;
    for (size_t high = count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const size_t next = fg_next_changed_element(graph, applied, id, middle);
        low = next < count ? next + 1 : low;
        high = next < count ? high : middle;
    }
    return low;
}

fg_status fg_measure_case(const fg_graph *graph, const fg_graph *applied, size_t least,
                          fg_arena *arena, fg_short_case *measured) {
    size_t length = least;
    bool has_likelihood = false;
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        length = fg_max_size(length, end_of_data(graph, applied, id));
        has_likelihood |= fg_has_likelihood(applied, id);
    }
    const bool is_short = !has_likelihood && length + LEAST_SAVED <= common_length(graph);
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
