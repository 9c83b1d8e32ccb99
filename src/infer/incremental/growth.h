/* Adding cliques to a tree, children first. Private to its update. */
#ifndef FG_INFER_INCREMENTAL_GROWTH_H
#define FG_INFER_INCREMENTAL_GROWTH_H

#include "infer/incremental/tree.h"

typedef struct {
    fg_context *context;
    fg_tree *tree;
    fg_arena *arena;
    const uint64_t *spare_ids; /* of the cliques that were taken apart, which are used up first */
    size_t spare_count;
    void *scratch;
    size_t scratch_bytes;
} fg_growth;

/* Eliminates a copy of `draft`, and puts it in the tree as its children's parent and as the home of
 * its terms and own nodes. The copy gets an id unless the draft has one. The draft's list of
 * children must be writable, with room for fg_most_bundles more.
 *
 * A hub, such as a mean that a million readings share, would cost all its terms at every update. So
 * a clique with many terms or children passes the older ones on to bundles: children that have no
 * nodes of their own, and that later updates leave whole. */
fg_status fg_add_clique(fg_growth *growth, fg_clique draft, const fg_clique **made);

size_t fg_most_bundles(size_t terms_and_children);

/* Frees the spare ids that are left. */
fg_status fg_finish_growth(fg_growth *growth);

#endif
