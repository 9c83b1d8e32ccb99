/* Sparse linear-Gaussian systems: exact means, marginal covariances and log Z on any network.
 *
 * The unknowns are the components of the network's nodes, node after node. Each term is a few
 * equations in them, which a callback supplies, so that a solver may bring rows of its own making.
 * Only the network's sizes and edges are read.
 *
 * A plan depends on structure alone, and is shared. A system belongs to one thread, and may be
 * solved many times as its equations change. Solving tries a Cholesky factorisation (cholesky.h),
 * with multipliers for any hard rows (multipliers.h), and goes over to rotations (qr.h) where that
 * would be inaccurate or cannot apply. */
#ifndef FG_INFER_GAUSSIAN_SYSTEM_H
#define FG_INFER_GAUSSIAN_SYSTEM_H

#include "infer/component.h"

/* In place of a node or a term. */
#define FG_NOTHING UINT32_MAX

/* The residual r = matrix x - offset, over the components of a term's nodes, edge after edge. The
 * entries of transform r are independent and standard normal, but for the last `hard`: those are
 * exactly zero.
 *
 * A term may instead be a curvature: the energy x' matrix x / 2 - offset' x, where the matrix is
 * symmetric but need not be definite. That takes a `cholesky_only` sink. */
typedef struct {
    size_t height, hard;
    bool is_curvature;
    double *matrix, *offset;
    double *offset_size;     /* with hard rows: the greatest number summed to make each offset */
    const double *transform; /* height x height; NULL for the identity */
} fg_equations;

/* `read` fills in the arrays that it is handed, and sets the other fields. It is called on any
 * thread, several times for each term, and gives the same numbers throughout one solve. */
typedef struct {
    void (*read)(void *user, uint32_t term, fg_equations *equations);
    void *user;
    size_t tallest; /* the greatest height */
    bool any_hard;
} fg_source_of_rows;

/* What is wanted of a solve, and where it goes. With nothing set, that is the means and log Z.
 * Whatever nothing determines is NaN. */
typedef struct {
    /* Either pair may be NULL. Nodes that are not wanted may be given too. `node` runs on any
     * thread; `term` runs on the context's, once for each term that is wanted. */
    bool (*wants_node)(void *user, uint32_t node);
    void (*node)(void *user, uint32_t node, const double *mean, const double *cov, size_t stride);
    bool (*wants_term)(void *user, uint32_t term);
    void (*term)(void *user, uint32_t term, const fg_linear_posterior *posterior,
                 const double *cov);
    bool with_term_cov;     /* otherwise `cov`, which is that of the term's x, is NULL */
    bool only_term_moments; /* of its posterior just the mean is read, which saves much */
    void *user;

    /* Joint draws, by unknown, on the context's thread. */
    void (*draw)(void *user, size_t index, const double *values);
    size_t draw_count;
    uint64_t seed;

    bool cholesky_only; /* gives up, as `unstable`, where it would go over to rotations */
    bool only_log_z;    /* not even the means, nor the misfit */
    bool rough;         /* some five digits will do, as for a model that is itself approximate */

    /* By unknown, or NULL: a further energy damping x^2 / 2 - pull x, which log Z does not allow
     * for. A pull needs some damping. */
    const double *damping, *pull;
} fg_sink;

/* log_z means nothing unless the last three are FG_NOTHING; nothing else does if the last is not.
 */
typedef struct {
    const double *means; /* by unknown, until the next solve */
    double misfit;       /* the sum of the squares of the transformed residuals there */
    double explained;    /* how much less that is than at zero; NaN after rotations */
    bool unstable;
    double log_z;            /* of the transformed residuals: add each term's log |det transform| */
    uint32_t flat_node;      /* is not wholly determined */
    uint32_t redundant_term; /* has a hard row that others imply */
    uint32_t impossible_term; /* has one that others contradict */
} fg_solution;

typedef struct fg_sparse_plan fg_sparse_plan;
typedef struct fg_sparse fg_sparse;

/* A new reference to a shared object (base/memory.h), from the context's cache if it is there. */
fg_status fg_sparse_analyse(fg_context *context, const fg_network *network,
                            const fg_sparse_plan **plan);

/* Where each node's unknowns start; one more entry gives their number. */
const uint32_t *fg_sparse_first_unknowns(const fg_sparse_plan *plan);

/* Of a solve by Cholesky factorisation, with all marginals. */
double fg_sparse_work(const fg_sparse_plan *plan);
double fg_sparse_bytes(const fg_sparse_plan *plan);

/* The system lives in the arena, and borrows all the arguments but `source`. */
fg_status fg_sparse_new(fg_context *context, const fg_network *network, const fg_sparse_plan *plan,
                        fg_source_of_rows source, fg_arena *arena, fg_sparse **system);

/* Optional, before the first solve: vectors by unknown which each solve may use until it gives the
 * sink anything. So they may be where the sink puts its results. Either may be NULL. */
typedef struct {
    double *vectors[2];
} fg_loan;
void fg_sparse_lend(fg_sparse *system, fg_loan loan);

fg_status fg_sparse_solve(fg_sparse *system, const fg_sink *sink, fg_solution *solution);

#endif
