/* Climbing to a mode in dozens of dimensions, by values alone. A step takes two for each
 * dimension. */
#ifndef FG_INFER_COLLAPSED_ASCENT_H
#define FG_INFER_COLLAPSED_ASCENT_H

#include "infer/collapsed/ellipsoid.h"
#include "infer/grid/posterior.h"

typedef struct {
    fg_ellipsoid shape; /* about the peak, to one standard deviation */
    double height;      /* the logarithm of the density there */
    bool is_peak;       /* the climb came to rest */
} fg_hill;

/* From a centre of finite height, with first steps along the ellipsoid's axes, until the height is
 * within about `slack` of the top. */
fg_status fg_ascend(fg_posterior *posterior, double slack, fg_arena *scratch, fg_hill *hill);

/* The same with one coordinate held. The ellipsoid ends with `ridge` as its one axis that moves
 * that coordinate. */
fg_status fg_ascend_across(fg_posterior *posterior, size_t axis, const double *ridge, double slack,
                           fg_arena *scratch, fg_hill *hill);

#endif
