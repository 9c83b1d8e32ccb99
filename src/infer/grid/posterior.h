/* The density of the grid's coordinates, with every other node summed out; or, for the best
 * assignment, the density of the values with every other node at its best.
 *
 * It is zero wherever an argument leaves its domain, as a variance that is negative does. */
#ifndef FG_INFER_GRID_POSTERIOR_H
#define FG_INFER_GRID_POSTERIOR_H

#include "infer/grid/remainder.h"
#include "infer/grid/space.h"

/* It points into itself, and so must not move. */
typedef struct {
    fg_integrand integrand;
    const fg_grid_layout *layout;
    fg_grid_space space;
    fg_slices direct;
    fg_remainder coupled;
    double *values;   /* for a block of points */
    double *row_logs; /* for a slice, if any rows are repeated */
    double highest;   /* of the logarithms so far */
    fg_arena scratch;
    const fg_slice *wall; /* one with parameters that was zero somewhere, or NULL */
} fg_posterior;

/* Closing is safe on one that is all zeros, or that failed to open. */
fg_status fg_posterior_open(fg_posterior *posterior, const fg_grid_layout *layout, fg_arena *arena);
void fg_posterior_close(fg_posterior *posterior);

/* The integrand's `evaluate`, for points of any dimension. */
fg_status fg_log_densities(fg_posterior *posterior, size_t count, fg_rows coordinates,
                           double *logs);

#endif
