/* Anderson's extrapolation (1965) of an iteration x <- G(x), where G is one round of sweeps.
 *
 * With the residual f = G(x) - x, and with D and U the changes in f and in G(x) from each of the
 * last few rounds to the next, the leap from G(x) is -U w for the w that minimises |f - D w|. It is
 * zero at a fixed point, so it makes no new ones. But it is drawn to unstable fixed points as much
 * as to stable ones, so no leap is taken that would undo the round, or while the history shows
 * a direction in which G pushes away.
 *
 * The history holds only differences, whose rounding moves no fixed point, so it is in floats. */
#ifndef FG_INFER_BP_SHAPING_EXTRAPOLATION_H
#define FG_INFER_BP_SHAPING_EXTRAPOLATION_H

#include "factord/arena.h"
#include "math/simd.h"

enum { FG_ROUNDS_KEPT = 6 };

/* How x is laid out. If it has several planes, they add up to the same at every step, so that the
 * last need not be followed. */
typedef struct {
    size_t planes, width;
    const float
        *shares;   /* of its leap, for each number of a plane. They may change between rounds */
    bool positive; /* no number may fall below half of what it was */
} fg_iterate_shape;

/* What the kernels read. Column `newest` of D and U lacks the residual of the round under way. */
typedef struct {
    fg_iterate_shape shape;
    size_t followed; /* planes */
    double *start;   /* x as the round began */
    float *d[FG_ROUNDS_KEPT], *u[FG_ROUNDS_KEPT];
    int columns, newest;
} fg_history;

/* Inner products of f and of the newest columns with the columns of D and U. */
typedef struct {
    double f_f, d_f[FG_ROUNDS_KEPT], u_f[FG_ROUNDS_KEPT];
    double d_new_d[FG_ROUNDS_KEPT], d_new_u[FG_ROUNDS_KEPT], u_new_d[FG_ROUNDS_KEPT];
} fg_overlaps;

typedef struct {
    /* Completes the newest column over a range of each plane, and adds to the overlaps. */
    void (*measure)(const fg_history *history, const double *x, size_t first, size_t end,
                    fg_overlaps *overlaps);

    /* Leaps by the weights, unless they are NULL, and begins column `next`. */
    void (*leap)(const fg_history *history, const double *weights, int next, size_t first,
                 size_t end, double *x);
} fg_extrapolation_kernels;

FG_KERNELS_DECLARE(fg_extrapolation_kernels, fg_extrapolation);

typedef struct {
    fg_context *context;
    fg_history history;
    double gram[FG_ROUNDS_KEPT][FG_ROUNDS_KEPT];  /* D' D */
    double cross[FG_ROUNDS_KEPT][FG_ROUNDS_KEPT]; /* D' U */
    fg_overlaps *parts;                           /* by task */
    double damping; /* of the rounds so far, or NaN before the first */

    double least_residual; /* squared, since the last rest */
    size_t stalled;        /* rounds since that was reached */
    size_t resting, rest;  /* rounds without leaps: still to go, and next time */
} fg_extrapolator;

fg_status fg_extrapolator_open(fg_context *context, fg_iterate_shape shape, fg_arena *arena,
                               fg_extrapolator *extrapolator);

/* To be called before each round, with the damping that it will have. *moved says if x has leapt.
 */
fg_status fg_extrapolate(fg_extrapolator *self, double damping, double *x, bool *moved);

#endif
