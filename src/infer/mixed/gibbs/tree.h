/* The terms of a mixed component as the leaves of a binary tree, for sampling its switches with
 * every real node integrated out.
 *
 * Along each edge goes a Gaussian message over the unknowns that occur on both sides. The one that
 * comes down to a leaf is all that the rest of the model says, given the other switches, so the
 * leaf's own can be drawn exactly. A tour of the tree keeps the messages up to date, and draws
 * every switch once for the price of a few sparse factorisations. A message is always a sum of two
 * others and never a difference, so a sharp case that is switched off leaves no rounding behind.
 *
 * A Gaussian is a symmetric matrix M, for the density exp(-u' M u / 2), where u is 1 and then some
 * unknowns less their centre. Only its lower triangle is kept, row after row. */
#ifndef FG_INFER_MIXED_GIBBS_TREE_H
#define FG_INFER_MIXED_GIBBS_TREE_H

#include "base/buckets.h"
#include "infer/mixed/relations.h"

/* Where a row of a triangle starts; so also the entries in that many rows. */
static inline size_t fg_triangle_size(size_t rows) {
    return rows * (rows + 1) / 2;
}

/* Unknown 0 is the constant, and is the first in every list. */
typedef struct {
    uint32_t *items;
    uint32_t count;
} fg_unknowns;

/* A table that joins a leaf's switches to others. */
typedef struct fg_coupling {
    fg_table_view view;
    fg_node_list nodes;
    const size_t *strides; /* by node: zero for the leaf's own */
    const size_t *entries; /* by the leaf's state: what its own add */
    bool is_first;         /* of the leaves that have this table */
    const struct fg_coupling *next;
} fg_coupling;

/* Some switches, which are drawn jointly, and all the relations that they switch. */
typedef struct {
    fg_node_list switches; /* the last is the fastest among the states */
    uint32_t state_count;
    fg_unknowns scope;
    fg_node_list hosted;  /* the real nodes whose moments are found here */
    uint32_t hosted_rows; /* of the scope: the constant, and then those nodes' unknowns */
    size_t tally_at;      /* a number for each state, and then a triangle of those rows */

    double *gaussians; /* by state */
    double *logs;      /* by state: of the tables that have no other switches */
    const fg_coupling *couplings;
} fg_leaf;

/* Each leaf is the vertex of its own number. A vertex has one message: the one that goes up from
 * it, except while the tour is below it, when it is the one that came down. */
typedef struct {
    fg_unknowns shared; /* with the rest of the tree */
    size_t message_at;
    uint32_t children[2];
} fg_vertex;

/* Makes a vertex's message from those of two others. Where those are FG_NOTHING it is a leaf. */
typedef struct {
    uint32_t to, from[2];
    bool draws; /* that leaf's switches, first */
} fg_tour_step;

typedef struct {
    const fg_mixed *model;
    const uint32_t *first_unknown; /* by real node */
    uint32_t unknown_count;

    const double *sharpness; /* softening.h */

    fg_leaf *leaves;
    uint32_t leaf_count;
    const uint32_t *leaf_of; /* by switch */
    fg_buckets relations;    /* by leaf */
    bool has_barriers; /* a table with zeros joins leaves, so tours may not reach every state */

    fg_vertex *vertices; /* children before their parent, so the root is last */
    uint32_t vertex_count;
    uint32_t *postorder; /* the order in which all can send their messages up */
    fg_tour_step *steps;
    size_t step_count;

    size_t widest;                   /* of the sums that are formed, in rows */
    size_t message_size, tally_size; /* in all, for one chain */
    size_t largest_outcomes;         /* of a leaf: 1 + its tally's triangle, for each state */
    double work;                     /* of one tour */
} fg_gibbs_tree;

static inline fg_node_list fg_nodes_in_bucket(fg_buckets buckets, uint32_t key) {
    return (fg_node_list){buckets.items + buckets.first[key],
                          buckets.first[key + 1] - buckets.first[key]};
}

/* leaves.c. Makes the leaves in groups, each of which is one clique of an elimination. FG_DECLINED
 * if too much hangs on one switch. */
typedef struct {
    uint32_t count;
    const uint32_t *first_leaf; /* by group, and one more */
    const uint32_t *parent;     /* by group, in postorder; at a root it is no group */
} fg_leaf_groups;
fg_status fg_find_leaves(const fg_mixed *model, fg_arena *arena, fg_arena *scratch,
                         fg_gibbs_tree *tree, fg_leaf_groups *groups);

/* tree.c. All but the leaves' numbers. */
fg_status fg_gibbs_tree_new(const fg_mixed *model, fg_arena *arena, fg_arena *scratch,
                            fg_gibbs_tree *tree);

/* route.c. The last part of that: the postorder, the steps, and the places of the messages. */
fg_status fg_plan_route(fg_gibbs_tree *tree, fg_arena *arena, fg_arena *scratch);

/* numbers.c. Reads the tables, and makes room for the Gaussians. */
fg_status fg_read_leaf_tables(fg_gibbs_tree *tree, fg_arena *arena);

/* The logarithm of all the tables' product. `states` is by node. */
double fg_log_of_tables(const fg_gibbs_tree *tree, const uint32_t *states);

/* Writes the Gaussians about a centre, which is by unknown, as are the deviations around it. For
 * the best state, they have the height of the relations' peaks. FG_DECLINED if a hard row has
 * nothing to be softened by. */
fg_status fg_write_leaf_gaussians(const fg_gibbs_tree *tree, const double *centre,
                                  const double *spreads, fg_arena *scratch);

/* Sets the leaf's switches in `states`, which is by node. */
static inline void fg_set_leaf_state(const fg_gibbs_tree *tree, const fg_leaf *leaf, uint32_t state,
                                     uint32_t *states) {
    for (uint32_t i = leaf->switches.count; i-- > 0;) {
        const uint32_t size = tree->model->component.network->sizes[leaf->switches.nodes[i]];
        states[leaf->switches.nodes[i]] = state % size;
        state /= size;
    }
}

#endif
