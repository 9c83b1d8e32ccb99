/* A term of a Gaussian tree: its expansion about some point, in the steps of its nodes. */
#ifndef FG_INFER_INCREMENTAL_STATEMENT_H
#define FG_INFER_INCREMENTAL_STATEMENT_H

#include "infer/incremental/algebra.h"
#include "infer/laplace/group.h"

/* Each row is coefficients and then an offset. For a general term they are H and h, of the energy
 * x' H x / 2 - h' x. For any other they are A and b, whitened, of weight |A x - b|^2 / 2; and the
 * last `hard` of them hold exactly.
 *
 * The rows are followed by what it takes to weigh them again, if the noise is robust; and by all
 * that it takes to state them again, for a relation between two unknown poses. Only such a one has
 * the kind FG_GROUP_POSES. */
typedef struct {
    uint32_t height, hard;
    fg_group_kind kind;
    bool is_robust;
    double weight;
    double rows[];
} fg_statement;

enum { FG_MOST_POSE_NUMBERS = FG_MAX_POSE_DIMENSION * (2 * FG_MAX_POSE_DIMENSION + 1) };

static inline const fg_statement *fg_statement_of(const fg_tree_term *term) {
    return term->numbers;
}

/* States each term of an excerpt about the estimate, as `state` does in algebra.h. Declines a hard
 * row that is not linear. */
fg_status fg_state_about(fg_estimate *estimate, fg_tree_term *terms);

/* The rows of a relation between poses about these values of its two nodes, with no need of the
 * graph. They may be the statement's own. */
void fg_restate_poses(const fg_statement *statement, const double *of, const double *given,
                      double *rows);

/* The weight that robust noise gives a residual of this squared length, and the log_scale with
 * which the statement's energy then touches the true one there. */
double fg_weight_at(const fg_statement *statement, size_t width, double square, double *log_scale);

/* Of a robust statement: gives it the weight that beliefs take (laplace/residuals.h). */
void fg_temper_statement(fg_statement *statement, size_t width);

#endif
