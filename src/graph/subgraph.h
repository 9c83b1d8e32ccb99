/* Some of a graph's factors, as a graph of their own. */
#ifndef FG_GRAPH_SUBGRAPH_H
#define FG_GRAPH_SUBGRAPH_H

#include "graph/revision.h"

typedef struct {
    uint32_t *slots; /* of factors, none of them an optimiser or data */
    size_t slot_count;
    uint32_t *variables; /* besides those that the factors are on */
    size_t variable_count;
} fg_extract;

/* The variables keep their data and parameters, but not their soft evidence, which is in effect one
 * more factor. The cost follows the subgraph's own size. */
fg_status fg_subgraph(fg_context *context, const fg_graph *graph, const fg_extract *chosen,
                      fg_arena *scratch, const fg_graph **subgraph);

#endif
