/* Taking cliques out of a tree, and adding others, children first. Private to its updates. */
#ifndef FG_INFER_INCREMENTAL_GROWTH_H
#define FG_INFER_INCREMENTAL_GROWTH_H

#include "infer/incremental/tree.h"

/* Numbers the clique with this id and those above it, until it meets one that `opened` has. */
fg_status fg_open_path(fg_context *context, const fg_tree *tree, uint32_t id, fg_numbering *opened);

/* References to those cliques, which keep them while others take their ids. They are listed in the
 * numbering's arena, or NULL if that fails. */
const fg_clique **fg_hold_cliques(const fg_tree *tree, const fg_numbering *opened);
void fg_release_cliques(const fg_clique *const *held, size_t count);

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

/* The same for a draft that differs from the clique with its id in numbers alone. */
fg_status fg_replace_clique(fg_growth *growth, fg_clique draft);

size_t fg_most_bundles(size_t terms_and_children);

/* Frees the spare ids that are left. */
fg_status fg_finish_growth(fg_growth *growth);

#endif
