/* Parts of a network and distances in it, in linear time. Only its structure is read or made: the
 * counts, sizes, first_edge and edge_node. */
#ifndef FG_INFER_DISCRETE_ORDERING_SUBNETWORK_H
#define FG_INFER_DISCRETE_ORDERING_SUBNETWORK_H

#include "infer/component.h"

/* The network among `count` nodes, where node i is nodes[i]. Terms keep their edges to those, and
 * are dropped if they no longer join anything. */
fg_status fg_subnetwork(fg_context *context, const fg_network *whole, const uint32_t *nodes,
                        uint32_t count, fg_arena *arena, fg_network *part);

/* Every connected part of a network, laid out in breadth-first layers from one of its far ends. */
typedef struct {
    uint32_t *nodes; /* part by part, and layer by layer */
    uint32_t *depth; /* by node: the layers between it and the nearer end of its part */
} fg_layers;

fg_status fg_find_layers(fg_context *context, const fg_network *network, fg_arena *arena,
                         fg_layers *layers);

#endif
