/* Batches of rows.
 *
 * Where all that is not a parameter is an array of one length, and each factor reads those arrays
 * element by element, the rows are independent. A batch is then the same graph with shorter arrays,
 * and the data of some rows. */
#ifndef FG_LEARN_ROW_BATCHES_H
#define FG_LEARN_ROW_BATCHES_H

#include "graph/revision.h"
#include "learn/cases.h"

/* Whether it is a variable, and no parameter. */
bool fg_is_random(const fg_graph *graph, const fg_argument *argument);

/* Whether it is the whole of a random variable, or else the same in every row. */
bool fg_follows_rows(const fg_graph *graph, const fg_argument *argument);

/* Finds how many rows the graph has, or refuses it, naming what ties them together. */
fg_status fg_count_independent_rows(fg_error *error, const fg_graph *graph, size_t *count);

/* Whether a factor reads its random variables one row at a time, and is directed or a loss. A
 * variable that is no array counts as one row. */
bool fg_keeps_rows_apart(const fg_graph *graph, const fg_factor *factor);

/* The graph with each variable but the parameters an array of `count`, with no data. */
fg_status fg_with_rows(fg_context *context, const fg_graph *graph, size_t count,
                       const fg_graph **resized);

/* The `data` for that, from the rows whose indices the cases hold, or else from the first rows. A
 * failure shows in the arena. */
fg_value fg_data_of_rows(const fg_graph *graph, const fg_case *rows, size_t count, fg_arena *arena);

#endif
