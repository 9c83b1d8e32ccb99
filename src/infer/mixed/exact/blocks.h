/* How an exact mixture factorises.
 *
 * Relations that are joined through real nodes form a group, and only the switches within a group
 * are enumerated together. A leaf is a switched relation that is normalised over a node which
 * nothing else touches. It sums to one, so it is no part of its group's core, and adds its switches
 * to the core's only while its own belief is being found. */
#ifndef FG_INFER_MIXED_EXACT_BLOCKS_H
#define FG_INFER_MIXED_EXACT_BLOCKS_H

#include "base/buckets.h"
#include "infer/mixed/relations.h"

/* A group's core, or one of its leaves. */
typedef struct {
    uint32_t group;
    uint32_t leaf; /* a relation, or FG_NOTHING */
} fg_block_of_relations;

typedef struct {
    uint32_t group_count;
    fg_buckets relations; /* bucket 2g is the core of group g, and 2g + 1 its leaves */
    size_t count;         /* of the blocks that the query needs */
    fg_block_of_relations *blocks;
    fg_node_list *scopes; /* by block: the switches that it enumerates */
    double work, entries;
} fg_blocks;

/* In the model's arena, with its relations read. FG_DECLINED as soon as the work passes
 * `most_work`. */
fg_status fg_find_blocks(fg_mixed *model, double most_work, fg_arena *scratch, fg_blocks *blocks);

#endif
