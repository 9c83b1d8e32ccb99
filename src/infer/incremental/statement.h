/* A term of a Gaussian tree: its expansion about some point, in the steps of its nodes. */
#ifndef FG_INFER_INCREMENTAL_STATEMENT_H
#define FG_INFER_INCREMENTAL_STATEMENT_H

#include "infer/incremental/algebra.h"
#include "infer/laplace/group.h"

/* Each row is coefficients and then an offset. For a general term they are H and h, of the energy
 * x' H x / 2 - h' x. For any other they are A and b, whitened and weighted, of |A x - b|^2 / 2; and
 * the last `hard` of them hold exactly. A relation between two unknown poses is followed by all
 * that it takes to state it again, and only such a one has the kind FG_GROUP_POSES. */
typedef struct {
    uint32_t height, hard;
    fg_group_kind kind;
    double rows[];
} fg_statement;

enum { FG_MOST_POSE_BYTES = 1152 }; /* that such a term has */

/* States each term of an excerpt about the estimate, as `state` does in algebra.h. Declines a hard
 * row that is not linear. */
fg_status fg_state_about(fg_estimate *estimate, fg_tree_term *terms);

/* States a relation between poses about these values of its two nodes, with no need of the graph.
 * `to` has room for the term's bytes. Returns its log_scale. */
double fg_restate_poses(const fg_tree_term *term, const double *of, const double *given,
                        fg_statement *to);

#endif
