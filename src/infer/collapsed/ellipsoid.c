#include "infer/collapsed/ellipsoid.h"

#include "math/dense.h"

fg_ellipsoid fg_copy_ellipsoid(const fg_ellipsoid *from, fg_arena *arena) {
    const size_t n = from->dimension;
    return (fg_ellipsoid){n, fg_arena_copy(arena, from->centre, n, sizeof(double)),
                          fg_arena_copy(arena, from->lower, n * n, sizeof(double))};
}

void fg_point_in(const fg_ellipsoid *shape, const double *y, double *point) {
    for (size_t i = 0; i < shape->dimension; i++) {
        point[i] = shape->centre[i] + fg_dot(i + 1, shape->lower + i * shape->dimension, y);
    }
}

double fg_whiten_point(const fg_ellipsoid *shape, const double *point, double *y) {
    for (size_t i = 0; i < shape->dimension; i++) {
        const double *row = shape->lower + i * shape->dimension;
        y[i] = (point[i] - shape->centre[i] - fg_dot(i, row, y)) / row[i];
    }
    return fg_dot(shape->dimension, y, y);
}

/* L becomes L C, where cov = C C'. An entry needs only those to its right. */
void fg_reshape(const fg_ellipsoid *shape, double *cov) {
    const size_t n = shape->dimension;
    if (!fg_cholesky(n, cov)) {
        return;
    }
    for (size_t i = 0; i < n; i++) {
        double *row = shape->lower + i * n;
        for (size_t j = 0; j <= i; j++) {
            double sum = 0;
            for (size_t k = j; k <= i; k++) {
                sum += row[k] * cov[k * n + j];
            }
            row[j] = sum;
        }
    }
}
