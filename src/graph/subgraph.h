/* Some of a graph's factors, as a graph of their own. */
#ifndef FG_GRAPH_SUBGRAPH_H
#define FG_GRAPH_SUBGRAPH_H

#include "graph/revision.h"

/* The factors in these slots, none of them an optimiser or data, with the variables that they are
 * on and those variables' data and parameters. Its cost follows its own size. */
fg_status fg_subgraph(fg_context *context, const fg_graph *graph, const uint32_t *slots,
                      size_t count, fg_arena *scratch, const fg_graph **subgraph);

#endif
