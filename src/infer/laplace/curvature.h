/* General groups. Each term is the second-order expansion of its energy (Newton), whose Hessian
 * comes from central differences of the exact gradient, a column of all the rows at a time. */
#ifndef FG_INFER_LAPLACE_CURVATURE_H
#define FG_INFER_LAPLACE_CURVATURE_H

#include "infer/laplace/group.h"

/* Sets the score. Fails with FG_INVALID outside the factor's domain. */
fg_status fg_evaluate_general(fg_group *group, fg_arena *scratch);

/* The gradient of each term's energy after these steps, and laid out as they are. It is NaN if they
 * leave the factor's domain. */
fg_status fg_find_slopes(const fg_group *group, const double *steps, double *slopes);

/* Sets the equations, by differences over `reaches`, which are laid out as steps. */
fg_status fg_find_curvatures(const fg_group *group, const double *reaches, fg_arena *scratch);

/* For that, from predictor.c: adds the Hessians, if all that is free enters through one short
 * affine formula. */
fg_status fg_curve_through_predictor(const fg_group *group, fg_arena *scratch, bool *found);

/* Takes the negative eigenvalues out of each term's curvature. */
fg_status fg_clip_curvatures(const fg_group *group, fg_arena *scratch);

/* Turns the energy x' matrix x / 2 - offset' x into equations |matrix x - offset|^2 / 2 with the
 * same gradient at zero, and the same curvature if that is positive. `scales` are the sizes of the
 * diagonal of the whole system, and are positive. */
void fg_convexify(size_t n, const double *scales, double *matrix, double *offset);

#endif
