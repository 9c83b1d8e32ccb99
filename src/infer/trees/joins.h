/* A network's structure as an order of elimination meets it. A "step" is a place in that order.
 *
 * Eliminating a term's first node, its leader, joins all its other nodes. So a term fills in
 * exactly as a star around its leader does, and costs time in proportion to its edges. */
#ifndef FG_INFER_TREES_JOINS_H
#define FG_INFER_TREES_JOINS_H

#include "infer/component.h"

#define FG_NO_STEP UINT32_MAX

/* One ray of a star: an edge to a node that does not lead the term. */
typedef struct {
    uint32_t leader; /* a step */
    uint32_t edge;
} fg_join;

typedef struct {
    const uint32_t *step_of; /* by node */
    const uint32_t *first;   /* by step, and one more: where the joins to its node start */
    const fg_join *joins;
    const uint32_t *parent; /* by step: in the elimination tree, or FG_NO_STEP */
} fg_joins;

fg_status fg_find_joins(fg_context *context, const fg_network *network, const uint32_t *order,
                        fg_arena *arena, fg_joins *found);

/* The step at which a term's first node goes. */
static inline uint32_t fg_leader_of(const fg_network *network, const uint32_t *step_of,
                                    uint32_t term) {
    uint32_t leader = FG_NO_STEP;
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        const uint32_t step = step_of[network->edge_node[edge]];
        leader = step < leader ? step : leader;
    }
    return leader;
}

#endif
