/* A clique tree that is kept eliminated while terms come and go (a Bayes tree), over any algebra.
 *
 * An update takes apart the cliques on the paths from the terms that it changes to the root. That
 * is the top. The subtrees that hang from it stay as they are, and their messages stand for them
 * while the top is ordered and eliminated anew. The nodes that the next update is likely to touch
 * go last, and so lie at the root.
 *
 * Cliques are immutable shared objects, and all else is in columns. So sharing a tree takes
 * constant time, an update never disturbs another holder, and any number of threads may read one.
 * The root has no members: its children are the connected parts, and its terms the constants. Nodes
 * and terms are named by the caller, with small integers. Nothing here recurses. */
#ifndef FG_INFER_INCREMENTAL_TREE_H
#define FG_INFER_INCREMENTAL_TREE_H

#include "graph/column.h"
#include "infer/incremental/algebra.h"
#include "infer/incremental/numbering.h"

enum { FG_NOWHERE = 0, FG_ROOT = 1 }; /* as ids of cliques */

typedef struct {
    const fg_algebra *algebra;
    fg_column cliques;    /* by id. It alone holds them, as a parent never outlasts a child. */
    fg_column parents;    /* by id; for an id that is free, the next such */
    fg_column node_homes; /* the clique whose own it is */
    fg_column term_homes;
    uint32_t id_count, free_id;
    uint32_t mended_at; /* the id_count when a refresh last mended the order */
    uint32_t updates;   /* so far; each clique has the number of the one that made it */
} fg_tree;

fg_tree fg_tree_empty(const fg_algebra *algebra);
fg_tree fg_tree_share(const fg_tree *tree);
void fg_tree_release(fg_tree *tree);

/* NULL for FG_NOWHERE, and for the root before the first update. */
const fg_clique *fg_clique_at(const fg_tree *tree, uint32_t id);

/* NULL if the tree does not have the node. */
const fg_clique *fg_home_of_node(const fg_tree *tree, uint32_t node);

/* A term on its way in, whose `nodes` are their names. It replaces any that has its id. */
typedef struct {
    fg_tree_term term;
    const uint32_t *sizes; /* of its nodes, which only change if all their terms do */
} fg_new_term;

/* The sum of its nodes' sizes. */
size_t fg_width_of_term(const fg_new_term *term);

/* A term of the tree, as it would be put in again. Its numbers are still the tree's. */
fg_status fg_recall_term(const fg_tree *tree, uint32_t id, fg_arena *arena, fg_new_term *recalled);

typedef struct {
    const fg_new_term *added;
    const uint64_t *dropped; /* ids, which the tree need not have */
    const uint32_t *last;    /* nodes, likewise */
    size_t added_count, dropped_count, last_count;
} fg_tree_edit;

/* After a failure, FG_DECLINED included, the tree is only fit to be released. */
fg_status fg_tree_update(fg_context *context, fg_tree *tree, const fg_tree_edit *edit);

/* The same, and quicker, for an edit that drops nothing and whose terms each replace one on the
 * same nodes. */
fg_status fg_tree_refresh(fg_context *context, fg_tree *tree, const fg_tree_edit *edit);

/* Finds the beliefs of cliques, each at the cost of that part of its path which is new to it. */
typedef struct {
    fg_context *context;
    const fg_tree *tree;
    fg_numbering known; /* cliques, with the arena that holds all of this */
    const void **beliefs;
    size_t capacity;
    void *scratch;
    size_t scratch_bytes;
} fg_tree_reader;

fg_status fg_read_clique(fg_tree_reader *reader, const fg_clique *clique, fg_clique_belief *belief);

/* Makes *scratch as large as a clique of this cost needs. */
fg_status fg_make_scratch(fg_arena *arena, fg_clique_cost cost, void **scratch, size_t *bytes);

#endif
