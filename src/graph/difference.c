#include "graph/difference.h"

#include "graph/draft.h"

size_t fg_next_changed_variable(const fg_graph *earlier, const fg_graph *graph, size_t id) {
    const size_t by_holdings = fg_column_next_difference(&earlier->holdings, &graph->holdings, id,
                                                         earlier->variable_count);
    return fg_column_next_difference(&earlier->variables, &graph->variables, id, by_holdings);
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
    const fg_holdings *was = fg_holdings_of(earlier, variable);
    const fg_holdings *is = fg_holdings_of(graph, variable);
    const fg_variable *kind = fg_variable_at(earlier, variable);
    const size_t by_data = next_changed(&was->data, &is->data, kind->size, element, kind->count);
    return next_changed(&was->likelihood, &is->likelihood, kind->states, element, by_data);
}

bool fg_variable_extends(const fg_variable *was, const fg_variable *is) {
    return fg_variable_origin(was) == fg_variable_origin(is) && was->folded == is->folded &&
           was->count <= is->count;
}

bool fg_factor_extends(const fg_factor *was, const fg_factor *is) {
    return fg_factor_origin(was) == fg_factor_origin(is) && was->folded == is->folded &&
           was->count <= is->count;
}
