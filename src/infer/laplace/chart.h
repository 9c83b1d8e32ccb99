/* Charts: unconstrained coordinates for the steps of one element away from its present value.
 *
 *     real        its unknown components
 *     positive    their logarithms
 *     simplex     logits, the last of each held at zero
 *     covariance  the lower triangle of the Cholesky factor, with the logarithm of its diagonal
 *     pose        as in math/pose.h
 *
 * A value is the whole element, known components included. */
#ifndef FG_INFER_LAPLACE_CHART_H
#define FG_INFER_LAPLACE_CHART_H

#include "factord/graph.h"
#include "math/pose.h"

typedef struct {
    const fg_variable *variable;
    const fg_pose_space *space; /* if it is a pose */
    const double *known;        /* NaN where a component is not; NULL if none is */
    size_t dimension;           /* of a step; 0 if there is no chart for what is unknown */
    double *scratch;            /* as large as a value */
} fg_chart;

fg_chart fg_chart_for(const fg_variable *variable, const double *known, size_t unknowns,
                      double *scratch);

/* Whether the coordinates are other than the value's own, so that densities differ between them. */
static inline bool fg_chart_is_curved(const fg_chart *chart) {
    return chart->variable->domain != FG_REAL && !chart->space;
}

/* How many of a step's last coordinates are a rotation: none, unless the variable is a pose. */
static inline size_t fg_angle_count(const fg_variable *variable) {
    return variable->domain == FG_POSE2 ? 1 : variable->domain == FG_POSE3 ? 3 : 0;
}

/* A value that is inside the domain, and at no zero. */
void fg_chart_default(const fg_chart *chart, double *value);

void fg_chart_move(const fg_chart *chart, const double *step, double *value);

/* Adds to by_step a derivative that is given by the value's numbers. */
void fg_chart_pull(const fg_chart *chart, const double *value, const double *by_value,
                   double *by_step);

/* Minus the logarithm of the volume of values for a unit volume of steps, on a curved chart. Adds
 * its Hessian to `curvature`, and minus its gradient to `pull`. */
double fg_chart_volume(const fg_chart *chart, const double *value, double *curvature, double *pull);

#endif
