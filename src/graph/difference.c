#include "graph/difference.h"

#include "graph/binder.h"
#include "graph/draft.h"

size_t fg_next_changed_variable(const fg_graph *earlier, const fg_graph *graph, size_t id) {
    return fg_column_next_difference(&earlier->entries, &graph->entries, id,
                                     earlier->variable_count);
}

size_t fg_next_changed_factor(const fg_graph *earlier, const fg_graph *graph, size_t slot) {
    return fg_column_next_difference(&earlier->factors, &graph->factors, slot,
                                     earlier->factor_slots);
}

static size_t next_changed(const fg_column *was, const fg_column *is, size_t width, size_t element,
                           size_t count) {
    return width > 0 ? fg_column_next_difference(was, is, element * width, count * width) / width
                     : count;
}

size_t fg_next_changed_element(const fg_graph *earlier, const fg_graph *graph, size_t variable,
                               size_t element) {
    const fg_entry *was = fg_entry_at(earlier, variable);
    const fg_entry *is = fg_entry_at(graph, variable);
    const size_t by_data =
        next_changed(&was->data, &is->data, was->variable->size, element, was->variable->count);
    return next_changed(&was->likelihood, &is->likelihood, was->variable->states, element, by_data);
}

bool fg_variable_extends(const fg_variable *was, const fg_variable *is) {
    return fg_variable_origin(was) == fg_variable_origin(is) && was->folded == is->folded &&
           was->count <= is->count;
}

bool fg_factor_extends(const fg_factor *was, const fg_factor *is) {
    return fg_factor_origin(was) == fg_factor_origin(is) && was->folded == is->folded &&
           was->count <= is->count;
}
