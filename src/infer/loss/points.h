/* Points and weights that stand for a Gaussian vector: the trapezoid rule, which converges
 * geometrically on smooth functions, in up to three dimensions; beyond that, seeded draws in
 * opposite pairs. */
#ifndef FG_INFER_LOSS_POINTS_H
#define FG_INFER_LOSS_POINTS_H

#include <stddef.h>

#include "base/random.h"

enum { FG_LINE_POINTS = 257 };

/* Writes one of `count` points that stand for a standard normal number, and returns its weight. */
double fg_line_point(size_t count, size_t index, double *normal);

typedef struct {
    size_t size, rank, count;
    const double *mean;
    const double *whitener; /* rank x size: from a point less the mean to its `normal` */
    double *normal;         /* rank: the latest point, as a standard normal vector */

    /* Private */
    size_t side; /* of the grid, or 0 for draws */
    const double *root;
    fg_random random;
} fg_gaussian_points;

/* They borrow the mean, and `scratch`, which holds size x (3 size + 1) numbers. */
fg_gaussian_points fg_gaussian_points_of(size_t size, const double *mean, const double *cov,
                                         double *scratch);

/* Writes a point and returns its weight. The indices come in order. */
double fg_next_point(fg_gaussian_points *points, size_t index, double *point);

/* The kind of number that a sum is, once an average over these points is added to it. */
const char *fg_kind_with(const fg_gaussian_points *points, const char *kind);

#endif
