/* Cutting a pairwise network's nodes into stripes, so that no link skips one. The narrower they
 * are, the more sweeps a wave (waves.h) can do in the cache. */
#ifndef FG_INFER_BP_PAIRWISE_STRIPES_H
#define FG_INFER_BP_PAIRWISE_STRIPES_H

#include "infer/component.h"

typedef struct {
    uint32_t count;
    uint32_t *of_node;
    uint32_t bandwidth; /* if they are numbered like a grid's, the most that linked nodes' numbers
                           differ by; or 0 */
} fg_stripes;

/* All but the last have `least` nodes or more. Takes linear time. */
fg_status fg_cut_stripes(fg_context *context, const fg_network *network, uint32_t least,
                         fg_arena *arena, fg_stripes *stripes);

#endif
