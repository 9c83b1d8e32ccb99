/* Climbing to one mode of an integrand, and taking its measure. Uses values alone, so kinks, walls
 * and any choice of units do no harm. */
#ifndef FG_INFER_GRID_CLIMB_H
#define FG_INFER_GRID_CLIMB_H

#include "infer/grid/integrand.h"

typedef struct {
    fg_grid_point peak;
    double height; /* the logarithm there */

    /* Conjugate directions, each about one standard deviation long. Direction j moves no coordinate
     * after j, so their volume is the product of the diagonal. */
    fg_grid_point frame[FG_MOST_AXES];
} fg_mode;

/* From a point of finite height, with first steps along the frame, until the height is within about
 * `slack` of the top. */
fg_status fg_climb(const fg_integrand *f, double slack, fg_mode *mode);

double fg_log_volume(const fg_mode *mode, int dimension);

/* The square of the distance from the peak, in the frame. */
double fg_distance_squared(const fg_mode *mode, int dimension, fg_grid_point point);

#endif
