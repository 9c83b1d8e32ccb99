/* The origin: the unknown point from which the chain starts.
 *
 * The filter runs as if the origin were given, so that its covariance is never larger than the
 * process noise makes it, and carries the derivative of its mean by the origin (de Jong, "The
 * diffuse Kalman filter", 1991). Each innovation is then one row of a least-squares problem for the
 * origin, which is solved here by rotations without square roots (Gentleman, 1973). The origin is
 * flat and a prior is a reading like any other, so vague priors, absent ones and states that hardly
 * move all lose no digits. */
#ifndef FG_INFER_KALMAN_ORIGIN_H
#define FG_INFER_KALMAN_ORIGIN_H

#include "factord/arena.h"
#include "math/simd.h"

/* The rows so far amount to: upper x = target, with these weights. Arrays are padded. */
typedef struct {
    size_t size;
    double *upper; /* its diagonal of ones is not stored */
    double *target, *weights;

    /* What rounding errors are relative to: the weighted squares of the terms that were summed into
     * each column and into the innovations, and those of the readings' own values. */
    double *column_scales;
    double innovation_scale, value_scale;

    /* The posterior, once solved. */
    double *mean;
    double *root; /* cov = root root' */
} kalman_origin;

fg_status FG_KERNELS(fg_kalman_origin_init)(size_t size, fg_arena *arena, kalman_origin *origin);

/* Adds the row `innovation = row origin + noise`, destroying `row`. Returns the weighted square of
 * what no origin can explain. */
double FG_KERNELS(fg_kalman_origin_add)(kalman_origin *origin, double *row, double innovation,
                                        double weight);

/* Finds the posterior. A direction that no row has told of gets a vast variance. */
void FG_KERNELS(fg_kalman_origin_solve)(kalman_origin *origin);

/* Whether the rows' rounding errors are small beside the posterior's spread: their terms may cancel
 * by this ratio of squares. */
bool FG_KERNELS(fg_kalman_origin_is_accurate)(const kalman_origin *origin, double cancellation);

/* Whether the rows alone determine a solved origin, to within a loss of seven digits. */
bool FG_KERNELS(fg_kalman_origin_is_determined)(const kalman_origin *origin);

/* The logarithm of the integral over a solved origin, relative to the integrand's peak. */
double FG_KERNELS(fg_kalman_origin_log_volume)(const kalman_origin *origin);

#endif
