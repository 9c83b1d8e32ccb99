/* What expectations keep of each term's posterior, and the differences that they take with it. */
#ifndef FG_INFER_LAPLACE_SPREAD_H
#define FG_INFER_LAPLACE_SPREAD_H

#include "infer/laplace/fit.h"

/* For each term of a group, with rows that are `widest` long. A residual keeps u, D and cross. A
 * general term keeps rows whose outer products add up to its covariance. */
static inline size_t fg_spread_size(const fg_group *group) {
    return group->kind == FG_GROUP_GENERAL ? group->widest * group->widest
                                           : group->height * (1 + group->height + group->widest);
}

static inline const double *fg_spread_cross(const fg_group *group, const double *spreads,
                                            size_t term) {
    return spreads + term * fg_spread_size(group) + group->height * (1 + group->height);
}

void fg_keep_spread(const fg_group *group, size_t term, const fg_linear_posterior *posterior,
                    const double *cov, double *spreads);

/* A general group's expectation is a weighted sum over 2 widest + 1 points. Gives the steps to one,
 * and returns its weight. */
double fg_sigma_point(const fg_group *group, const double *spreads, size_t point, double *steps);

/* Subtracts from `pull`, by unknown, half the gradient of the group's part in log det H. That
 * spoils its equations. */
fg_status fg_pull_for_skew(const fg_fit *fit, fg_group *group, const double *spreads,
                           fg_arena *arena, double *pull);

/* Does the same for the part that comes of robust weights, by scaling the offsets of a group that
 * has just been evaluated. */
void fg_ease_robust_rows(const fg_group *group, const double *spreads);

#endif
