/* A place and a spread about it: the points centre + L y, for y of about unit length. Moments are
 * taken of y, so that neither units nor strong correlations cost digits. */
#ifndef FG_INFER_COLLAPSED_ELLIPSOID_H
#define FG_INFER_COLLAPSED_ELLIPSOID_H

#include "factord/arena.h"

typedef struct {
    size_t dimension;
    double *centre, *lower;
} fg_ellipsoid;

/* A failure shows in the arena's status. */
fg_ellipsoid fg_copy_ellipsoid(const fg_ellipsoid *from, fg_arena *arena);

void fg_point_in(const fg_ellipsoid *shape, const double *y, double *point);

/* Finds y, and returns its square. */
double fg_whiten_point(const fg_ellipsoid *shape, const double *point, double *y);

/* Takes the covariance of y as its new spread, and overwrites `cov`. Changes nothing unless that is
 * positive definite. */
void fg_reshape(const fg_ellipsoid *shape, double *cov);

#endif
