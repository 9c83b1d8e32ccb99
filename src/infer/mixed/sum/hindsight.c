#include "infer/mixed/sum/hindsight.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "math/dense.h"
#include "math/eigen.h"

/* The mean square of a value, in the filter's deviations of it, past which it is absurd; and the c
 * under which none is, since it then lies close to the smoother's own mean. */
static const double most_surprise = 4;
static const double safe_variance = 0.5;

fg_hindsight fg_hindsight_new(size_t size, fg_arena *arena) {
    return (fg_hindsight){.size = size,
                          .rows = FG_TAKE(arena, double, size *size),
                          .noises = FG_TAKE(arena, double, size),
                          .values = FG_TAKE(arena, double, (2 * size + 1) * size),
                          .weights = FG_TAKE(arena, double, 2 * size + 1),
                          .spare = FG_TAKE(arena, double, (2 * size + 1) * size)};
}

/* Sets the rows to the coordinates, and leaves each s on the diagonal of `cov`. */
static void find_coordinates(const fg_hindsight *h, const double *whitening, const double *floors,
                             const double *smoothed_cov, double *cov) {
    const size_t size = h->size;
    double *other = cov + size * size;
    memcpy(cov, smoothed_cov, size * size * sizeof *cov);
    for (size_t i = 0; i < size; i++) {
        cov[i * (size + 1)] += floors[i];
    }
    fg_set_product(size, size, size, whitening, FG_AS_IS, cov, FG_AS_IS, other);
    fg_set_product(size, size, size, other, FG_AS_IS, whitening, FG_TRANSPOSED, cov);
    fg_diagonalise(size, cov, other);
    fg_set_product(size, size, size, other, FG_AS_IS, whitening, FG_AS_IS, h->rows);
}

/* With n values that vary: the centre, and sqrt(n + 2) deviations to either side along each. For
 * one, those are Gauss and Hermite's three points. */
static void place_points(fg_hindsight *h, const double *deviations) {
    const size_t size = h->size;
    double room = 2;
    for (size_t k = 0; k < size; k++) {
        room += deviations[k] > 0;
    }
    h->weights[0] = 2 / room;
    h->point_count = 1;
    for (size_t k = 0; k < size; k++) {
        for (int side = -1; side <= 1 && deviations[k] > 0; side += 2) {
            double *values = h->values + h->point_count * size;
            memcpy(values, h->values, size * sizeof *values);
            values[k] += side * sqrt(room) * deviations[k];
            h->weights[h->point_count++] = 0.5 / room;
        }
    }
}

void fg_hindsight_find(fg_hindsight *h, const double *filtered_mean, const double *whitening,
                       const double *floors, const double *smoothed) {
    const size_t size = h->size;
    double *deviations = h->spare;
    double *cov = deviations + size;
    find_coordinates(h, whitening, floors, smoothed + size, cov);
    for (size_t k = 0; k < size; k++) {
        double *row = h->rows + k * size;
        double m = 0;
        for (size_t i = 0; i < size; i++) {
            m += row[i] * (smoothed[i] - filtered_mean[i]);
        }
        const double s = fmax(cov[k * (size + 1)], DBL_MIN);
        const double plausible = (most_surprise - m * m - s) / (most_surprise - 1);
        const double c = fmin(fmin(s, 1 - DBL_EPSILON), fmax(plausible, safe_variance));
        const double slope = sqrt(1 - c);
        fg_scale(size, slope, row);
        h->noises[k] = sqrt(c);
        h->values[k] = m / slope;
        deviations[k] = sqrt(s - c) / slope;
    }
    place_points(h, deviations);
}
