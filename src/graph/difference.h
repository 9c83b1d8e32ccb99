/* Where a revision differs from an earlier one that it was edited from. What they share is passed
 * over unread, so the cost follows the edits between them. */
#ifndef FG_GRAPH_DIFFERENCE_H
#define FG_GRAPH_DIFFERENCE_H

#include "graph/revision.h"

/* Each gives the first from this one on that may have changed, or else their number in `earlier`.
 * An element changes with its data or its soft evidence. */
size_t fg_next_changed_variable(const fg_graph *earlier, const fg_graph *graph, size_t id);
size_t fg_next_changed_factor(const fg_graph *earlier, const fg_graph *graph, size_t slot);
size_t fg_next_changed_element(const fg_graph *earlier, const fg_graph *graph, size_t variable,
                               size_t element);

/* Whether the second is the first, with or without elements or rows appended. */
bool fg_variable_extends(const fg_variable *was, const fg_variable *is);
bool fg_factor_extends(const fg_factor *was, const fg_factor *is);

#endif
