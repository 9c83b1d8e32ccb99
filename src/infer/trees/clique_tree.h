/* The clique tree of an elimination order, and its two passes. A junction tree and a multifrontal
 * factorisation are this one structure over two algebras. Nothing here recurses, and time and
 * memory are near-linear in the size of the network plus that of the tree. */
#ifndef FG_INFER_TREES_CLIQUE_TREE_H
#define FG_INFER_TREES_CLIQUE_TREE_H

#include "infer/component.h"

#define FG_NO_CLIQUE UINT32_MAX

/* Cliques are in postorder: children come before their parent, and a subtree is contiguous. Each
 * list runs from first_X[c] to first_X[c + 1]. */
typedef struct {
    uint32_t clique_count;
    const uint32_t *parent; /* FG_NO_CLIQUE at a root */
    const uint32_t *first_child, *children;
    const size_t *first_member;
    const uint32_t *members;   /* nodes in the order of elimination: own ones, then separator */
    const uint32_t *own_count; /* how many are eliminated here */
    const uint32_t *in_parent; /* beside members: a separator node's place among the parent's */
    const uint32_t *first_term, *terms; /* each term is in the clique of its first node to go */
    const uint32_t *edge_place; /* by edge: its node's place among the members of that clique */
} fg_clique_tree;

/* Whether to fold a child into its parent, although that stores zeros. Sizes are sums of the
 * network's node sizes. A child whose separator is all of its parent is folded without asking. */
typedef bool fg_fold_rule(size_t child_own, size_t child_separator, size_t parent_own,
                          size_t parent_separator);

/* `order` lists the nodes, first to be eliminated first. `fold` may be NULL. A term may name a
 * node twice. */
fg_status fg_clique_tree_build(fg_context *context, const fg_network *network,
                               const uint32_t *order, fg_fold_rule *fold, fg_arena *arena,
                               fg_clique_tree *tree);

/* Lists a forest in postorder, and gives each item's place in that list. Every item comes before
 * its parent, and a root's parent is no item. */
void fg_find_postorder(uint32_t count, const uint32_t *parent, uint32_t *place,
                       uint32_t *postorder);

typedef enum { FG_INWARD, FG_OUTWARD } fg_pass;

/* Returns false to end the pass. It runs on any thread, under the rules of base/parallel.h. */
typedef bool fg_visit(void *user, uint32_t clique, int lane);

/* Visits each clique after its children (inward) or after its parent (outward), spending `work`,
 * which is by clique, and sharing subtrees among threads where that pays. *stopped_at is a clique
 * whose visit returned false, or FG_NO_CLIQUE. */
fg_status fg_clique_tree_walk(fg_context *context, const fg_clique_tree *tree, fg_pass pass,
                              const float *work, fg_visit *visit, void *user, uint32_t *stopped_at);

#endif
