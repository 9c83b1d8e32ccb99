/* A measured basis in which the objective is round.
 *
 * Scales (scales.h) undo the units of single numbers, but not their correlations, and regressors
 * that are far from zero or nearly collinear make a valley that L-BFGS takes thousands of steps to
 * follow. So the Hessian is measured, by one difference of the gradient for each coordinate, and
 * factorised. Differences lose what is a millionth of the largest curvature; a later measurement is
 * taken in the basis of the last, and so recovers that much again. What can be worked out
 * (curvature.h) needs no differences, and comes first in the basis. */
#ifndef FG_LEARN_SEARCH_METRIC_H
#define FG_LEARN_SEARCH_METRIC_H

#include "learn/search/curvature.h"

typedef struct {
    size_t count;   /* coordinates that it covers; 0 until it has been measured */
    size_t known;   /* how many of those had their curvature worked out */
    size_t *places; /* of those, in the space */
    double *scales; /* of all coordinates, as they were when it was first measured */
    double *basis;  /* lower triangular: a direction in each row, in units of the scales */
    double *scratch;
    size_t capacity; /* of the basis */
} fg_metric;

/* Measures it at a point, which has its gradient. The first time, it covers the coordinates whose
 * `scales` are above zero. It stays as it was if a probe leaves the model's domain, or time runs
 * out. `trial` is overwritten. */
fg_status fg_measure_metric(fg_objective *objective, const fg_point *point, const double *scales,
                            const fg_curvature *known, fg_point *trial, fg_metric *metric);

/* In place, on a whole vector in units of the scales: slopes to those along the basis, and a step
 * along the basis to one along the coordinates. */
void fg_slopes_in_basis(const fg_metric *metric, double *slopes);
void fg_step_from_basis(const fg_metric *metric, double *step);

#endif
