/* A very little noise for rows that have none, where a method needs every row to have a precision.
 *
 * It is measured against all that the model says about the same variables, so it does not depend on
 * their units. */
#ifndef FG_INFER_MIXED_SOFTENING_H
#define FG_INFER_MIXED_SOFTENING_H

#include "infer/mixed/relations.h"

/* The share of the sharpest noise whose square is halfway to rounding. */
#define FG_SOFTNESS 1e-4

/* By variable: the root of the most precision that all the soft rows give one of its elements. It
 * may be NULL if no row is hard. */
fg_status fg_find_sharpness(const fg_mixed *model, fg_arena *arena, const double **found);

/* The noise at which a hard row would be as sharp as that; a method takes the least share of it
 * that its arithmetic can bear. Zero if there is nothing to go by. */
double fg_sharpest_noise(const fg_mixed *model, const double *sharpness,
                         const fg_relation *relation, const double *row);

#endif
