/* Which nodes share a term, in the arrays that the orderings take. */
#ifndef FG_INFER_GAUSSIAN_ADJACENCY_H
#define FG_INFER_GAUSSIAN_ADJACENCY_H

#include "infer/component.h"

/* The lists of neighbours follow one another, and past them is the room that AMD works in. */
typedef struct {
    int node_count;
    int *first, *degree;
    int *neighbours;
    size_t link_count, capacity;
} fg_adjacency;

/* Among the `count` nodes that are listed, each of which is known by its place in the list. */
fg_status fg_find_adjacency(fg_context *context, const fg_network *network, const uint32_t *nodes,
                            uint32_t count, fg_arena *arena, fg_adjacency *graph);

#endif
