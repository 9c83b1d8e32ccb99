/* A factor without a form, seen as a function of a few numbers s = matrix x + offset, where x is
 * the unknowns of a term's nodes, edge after edge. Those numbers are the arguments that are not
 * known; each must be a real variable, or a formula that is affine in real variables. Or it is a
 * reading's noise, and any formula of real variables, and then those are in s themselves.
 *
 * The factor's `of` may be unknown too, if nothing else touches it. Such a row is a prediction. */
#ifndef FG_INFER_EP_PROJECTION_H
#define FG_INFER_EP_PROJECTION_H

#include "factors/types.h"
#include "infer/grid/slice.h"

enum { FG_MOST_PROJECTED = 4 };

typedef struct {
    fg_slice *slice;
    fg_context *context; /* the problem's; a copy for another thread has that thread's */
    size_t size;         /* of s */
    int *positions;      /* by argument: where its numbers are in s, or one of those below */
    int outcome;         /* the argument that is unknown in predictions, or -1 */
    bool reads_noise;    /* some of s is in a channel that only absorbs */
    size_t noise_size;   /* of the last part of s, which a reading's noise depends on */
    bool has_own_noise;  /* that is a formula of an unknown array, as in stochastic volatility */
    fg_factor factor;    /* the slice's, with variables in place of the formulas that are in s */
} fg_projection;

enum {
    FG_AS_GIVEN = -1,
    FG_AS_ZERO = -2, /* since it has been taken from another */
    FG_AS_ONE = -3,  /* since the one before it has been multiplied by it */
};

/* Whether the factor's `of` is a reading: Gaussian, or robust, once all else is known. */
static inline bool fg_is_reading(const fg_factor *factor) {
    return factor->type == &fg_gaussian_type;
}

/* Reads no numbers. `places` has FG_NOTHING for just those nodes that can only be predicted.
 * FG_DECLINED if the factor is no such function. */
fg_status fg_project(fg_slice *slice, const uint32_t *places, fg_arena *arena,
                     fg_projection *projection);

/* The columns of a row's matrix are those of its nodes that have places. */
typedef struct {
    double *data;
    size_t width;
} fg_row_matrix;

/* Adds to each row's matrix and offset, which start as zeros. */
fg_status fg_find_projections(const fg_projection *projection, const uint32_t *places,
                              const fg_row_matrix *matrices, double *offsets);

/* Where a node's unknowns start among those columns. */
size_t fg_column_of(const fg_slice *slice, const uint32_t *places, size_t row, uint32_t node);

/* Rows of the slice, each `repeats` times over, with s given for each repeat. An outcome, unless
 * NULL, stands in for `of`. */
typedef struct {
    const uint32_t *rows;
    size_t count, repeats;
    const double *s;
    const double *outcome;
} fg_projected_rows;

fg_status fg_lower_projected(const fg_projection *projection, fg_projected_rows rows,
                             fg_arena *arena, fg_plate *plate);

/* Their log densities: minus infinity where an argument leaves its domain. */
fg_status fg_score_projected(const fg_projection *projection, fg_projected_rows rows, double *logs);

#endif
