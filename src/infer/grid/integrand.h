/* An unnormalised density over a few unbounded coordinates: all that the search for its modes and
 * the lattice know of a model. */
#ifndef FG_INFER_GRID_INTEGRAND_H
#define FG_INFER_GRID_INTEGRAND_H

#include "factord/arena.h"
#include "math/rows.h"

enum { FG_MOST_AXES = 4 };

/* Coordinates past the dimension are zero. */
typedef struct {
    double at[FG_MOST_AXES];
} fg_grid_point;

/* How the value behind a coordinate grows with it. */
typedef enum { FG_GROWS_LINEARLY, FG_GROWS_EXPONENTIALLY, FG_STAYS_BOUNDED } fg_axis_growth;

typedef struct {
    fg_axis_growth growth;
    double centre, scale; /* where to look first */
    bool is_guess;        /* no prior stands behind those */
    bool is_boxed;        /* a surface stands behind them, so the mass is there and nowhere else */
    const double *landmarks; /* where to look next, in rising order */
    size_t landmark_count;
} fg_axis;

typedef struct {
    fg_context *context;
    int dimension;
    const fg_axis *axes;
    double work; /* for one point, in fg_spend's units */

    /* Writes logarithms: minus infinity for zero, and NaN where doubles cannot hold the value. */
    fg_status (*evaluate)(void *user, size_t count, const fg_grid_point *points, double *logs);
    void *user;
    bool has_one_mode; /* that is known beforehand */

    /* The same for the prior alone, if the likelihood is an approximation that means nothing far
     * from the mass; or NULL. */
    fg_status (*evaluate_prior)(void *user, size_t count, const fg_grid_point *points,
                                double *logs);
} fg_integrand;

static inline fg_rows fg_rows_of_points(const fg_grid_point *points) {
    return (fg_rows){(const double *)points, FG_MOST_AXES};
}

/* from + scale direction */
static inline fg_grid_point fg_along(fg_grid_point from, double scale, fg_grid_point direction) {
    for (int i = 0; i < FG_MOST_AXES; i++) {
        from.at[i] += scale * direction.at[i];
    }
    return from;
}

/* from + share (to - from) */
static inline fg_grid_point fg_towards(fg_grid_point from, double share, fg_grid_point to) {
    return fg_along(from, share, fg_along(to, -1, from));
}

#endif
