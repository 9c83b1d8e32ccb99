/* What the tree of an incremental solver (tree.h) asks of an algebra: tables, or Gaussians.
 *
 * The tree knows which nodes each term and clique has, and holds their numbers as bytes that only
 * the algebra reads. Those are aligned for doubles, hold no pointers, and never change once they
 * are written. Any method may return FG_DECLINED, and a batch solve then answers in its place: so
 * it is never an algebra's job to explain impossible data, or a Z that does not exist. */
#ifndef FG_INFER_INCREMENTAL_ALGEBRA_H
#define FG_INFER_INCREMENTAL_ALGEBRA_H

#include "infer/trees/clique_tree.h"

typedef struct fg_clique fg_clique;

/* A function of some nodes: exp(log_scale) times what its numbers say. */
typedef struct {
    const void *numbers;
    const uint32_t *nodes; /* within a clique: their places among its members, in any order */
    double log_scale;
    uint32_t id, node_count, bytes;
} fg_tree_term;

typedef struct {
    const fg_clique *clique;
    const uint32_t *places; /* of its separator's nodes among the parent's members, in any order */
} fg_tree_child;

/* Its members are its own nodes, and then its separator. Either may be empty, but not both as far
 * as an algebra sees. Its message is the product of its terms and its children's messages, summed
 * over its own nodes. */
struct fg_clique {
    uint32_t id, update; /* the tree's own */
    uint32_t own_count, member_count, term_count, child_count;
    uint32_t own_size, size; /* the sums of the own members' sizes, and of all */
    const uint32_t *members;
    const uint32_t *sizes; /* by member: its states, or the dimension of its steps */
    const fg_tree_term *terms;
    const fg_tree_child *children;
    void *numbers; /* the message, and what gives the own nodes' belief from the separator's */
    double log_z;  /* the message is exp(log_z) times what the numbers say */
    double misfit; /* of Gaussians: -2 log Z has this much for residuals, here and below */
};

/* Doubles, so that a clique too large to hold is measured all the same. */
typedef struct {
    double bytes;         /* of its numbers */
    double belief_bytes;  /* of the joint belief of its members */
    double scratch_bytes; /* that `eliminate` and `descend` may use */
    double work;          /* of either, in fg_spend's units */
} fg_clique_cost;

/* A clique with the joint belief of its members. */
typedef struct {
    const fg_clique *clique;
    const void *belief;
} fg_clique_belief;

struct fg_mirror;
struct fg_update;

typedef struct {
    const char *method; /* for the report */
    fg_fold_rule *fold; /* or NULL */

    /* Optional, in place of ordering.h: lists the nodes, ending with those that are last. */
    fg_status (*order)(fg_context *context, const fg_network *network, const bool *is_last,
                       uint32_t *order);

    /* Optional: a node's size, if that is not the network's. */
    uint32_t (*size_of)(const fg_component *component, uint32_t node);

    /* Fills in the numbers, bytes and log_scale of terms[t], for each term t of the component,
     * which holds the rows that an edit has changed. A term's nodes are those of its edges, in that
     * order. After those come entries of zeros, one for each node, for any term of that node alone
     * which the algebra adds. Takes memory from the problem's arena. */
    fg_status (*state)(struct fg_update *update, const fg_component *component,
                       fg_tree_term *terms);

    /* Reads all of the clique but its numbers, log_z and misfit. */
    fg_clique_cost (*measure)(const fg_clique *clique);

    /* Fills in the clique's numbers. *log_scale is what it has divided its message by: the tree
     * adds the terms' log_scale and the children's log_z. Likewise for any misfit. The scratch is
     * aligned to 64 bytes. */
    fg_status (*eliminate)(fg_context *context, fg_clique *clique, void *scratch,
                           double *log_scale);

    /* Optional: follows the tree's update, and may update it again. */
    fg_status (*settle)(struct fg_update *update);

    /* Fills in the belief of a child's members. If its separator is empty, `parent` means nothing.
     * The scratch is as large as either clique's cost asks. */
    void (*descend)(const fg_context *context, fg_clique_belief parent, fg_tree_child child,
                    void *scratch, void *belief);

    /* Gives the component's node, which is this member of the clique, its marginal. */
    fg_status (*give)(const struct fg_mirror *mirror, fg_clique_belief from, uint32_t member,
                      const fg_component *component, uint32_t node);
} fg_algebra;

#endif
