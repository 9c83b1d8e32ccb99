/* Sorting things into groups by a hash of what they must have in common. Private to this folder. */
#ifndef FG_GRAPH_GROUPS_H
#define FG_GRAPH_GROUPS_H

#include "base/buckets.h"
#include "graph/compact/compact.h"
#include "graph/open/assembly.h"

#define FG_NO_GROUP UINT32_MAX

typedef struct {
    uint32_t count;
    uint32_t *group_of; /* by thing, or FG_NO_GROUP */
    fg_buckets members; /* by group */
} fg_groups;

/* Things whose hash is 0, or theirs alone, are in no group. */
fg_status fg_group_by_hash(fg_context *context, const uint64_t *hashes, size_t count,
                           fg_arena *arena, fg_groups *groups);

/* plates.c. Single factors are alike if all that differs is their elements and their constants. */
fg_status fg_group_factors(fg_context *context, const fg_graph *graph, const fg_seat *seats,
                           fg_arena *arena, fg_groups *groups);
fg_status fg_add_plate(fg_composition *into, const fg_copying *from, const uint32_t *factors,
                       size_t count);

#endif
