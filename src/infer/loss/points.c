#include "infer/loss/points.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"
#include "math/special.h"

enum { DRAWS = 8192 };

/* In standard deviations. */
static const double REACH = 7;

double fg_line_point(size_t count, size_t index, double *normal) {
    const double spacing = 2 * REACH / (double)(count - 1);
    *normal = spacing * (double)index - REACH;
    return spacing * fg_normal_pdf(*normal);
}

fg_gaussian_points fg_gaussian_points_of(size_t size, const double *mean, const double *cov,
                                         double *scratch) {
    static const size_t sides[] = {1, FG_LINE_POINTS, 49, 25};
    double *root = scratch + size;
    double *whitener = root + size * size;

    /* With T cov T' = I on its first rows, (T cov)' carries standard normals to this covariance. */
    fg_whitening whitening;
    fg_whiten(size, cov, whitener, whitener + size * size, &whitening);
    const size_t rank = whitening.rank;
    fg_fill(size * size, 0, root);
    fg_multiply(rank, size, size, 1, whitener, FG_AS_IS, cov, FG_AS_IS, root);

    const size_t side = rank < FG_LENGTH(sides) ? sides[rank] : 0;
    size_t count = side ? 1 : DRAWS;
    for (size_t i = 0; side && i < rank; i++) {
        count *= side;
    }
    return (fg_gaussian_points){
        size, rank, count, mean, whitener, scratch, side, root, fg_random_seeded(0)};
}

double fg_next_point(fg_gaussian_points *points, size_t index, double *point) {
    double *normal = points->normal;
    double weight = points->side ? 1 : 1 / (double)points->count;
    for (size_t i = 0; i < points->rank; i++) {
        if (!points->side) {
            normal[i] = index % 2 ? -normal[i] : fg_random_normal(&points->random);
            continue;
        }
        weight *= fg_line_point(points->side, index % points->side, &normal[i]);
        index /= points->side;
    }
    memcpy(point, points->mean, points->size * sizeof *point);
    fg_multiply(1, points->size, points->rank, 1, normal, FG_AS_IS, points->root, FG_AS_IS, point);
    return weight;
}

const char *fg_kind_with(const fg_gaussian_points *points, const char *kind) {
    if (points->rank == 0 || (kind && points->side)) {
        return kind;
    }
    return points->side ? "quadrature" : "monte_carlo";
}
