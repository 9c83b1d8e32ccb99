/* The nodes on the grid, and unbounded coordinates for them:
 *
 *     a number    itself, its logarithm or its probit, as its type and its prior bound it
 *     a simplex   logits, the last of each row held at zero
 *     a matrix    L L', where row i of L is exp(u_ii / 2) (u_i1, u_i2, ..., 1) */
#ifndef FG_INFER_GRID_SPACE_H
#define FG_INFER_GRID_SPACE_H

#include "infer/grid/layout.h"
#include "math/interval.h"

typedef struct {
    const fg_component *component;
    const uint32_t *places; /* by node, as in slice.h */
    size_t width;           /* of a vector of values */
    double *blank;          /* such a vector, with NaN where the coordinates decide */
    fg_interval *intervals; /* for each of its numbers */
    int dimension;
    fg_axis *axes;
    int node_count;
    const uint32_t *nodes;
    const fg_slice *wall; /* a prior whose parameters are bounds, or NULL */
} fg_grid_space;

/* How many coordinates a node needs. More than FG_MOST_SAMPLED if it cannot go on the grid. */
size_t fg_coordinate_count(const fg_component *component, uint32_t node);

/* Reads bounds and first guesses off the priors among the slices. */
fg_status fg_space_init(fg_grid_space *space, const fg_grid_layout *layout, fg_slices slices,
                        fg_arena *arena);

/* Fills in a vector of values. Returns the logarithm of their volume for a unit volume of
 * coordinates, or NaN if doubles cannot hold them. */
double fg_space_values(const fg_grid_space *space, const double *coordinates, double *values);

/* Where a number of a `surface` is in that vector, in one row of its slice. FG_NOTHING if it is not
 * there, and then *known is its value. */
size_t fg_place_in_surface(const fg_grid_space *space, const fg_slice *slice, size_t row,
                           size_t number, double *known);

#endif
