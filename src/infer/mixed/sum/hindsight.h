/* What the later stages say of a merged hypothesis, put as noisy readings of its components.
 *
 * The branches that were merged can then be weighed, and corrected, by those readings. That is
 * exact if the later stages are Gaussian, however unlike a Gaussian the branches are together.
 *
 * In the coordinates where the filter has N(0, 1) and the smoother N(m, s), a reading that leaves a
 * variance c is (1 - c)^(1/2) x plus noise of variance c. Its value has mean m / (1 - c)^(1/2), and
 * variance (s - c) / (1 - c). So c = s gives a single value. But the smoother's Gaussian may itself
 * be a merger, and the value then absurd, or s over 1. A smaller c is taken there, and the value
 * is integrated over by cubature. */
#ifndef FG_INFER_MIXED_SUM_HINDSIGHT_H
#define FG_INFER_MIXED_SUM_HINDSIGHT_H

#include "factord/arena.h"

/* There are `size` readings, of x less the filter's mean. */
typedef struct {
    size_t size;
    double *rows, *noises; /* by reading; a noise is a standard deviation */
    size_t point_count;    /* at most 2 size + 1 */
    double *values;        /* by point, then reading */
    double *weights;       /* by point; they add up to 1 */
    double *spare;
} fg_hindsight;

/* A failure shows in the arena's status. */
fg_hindsight fg_hindsight_new(size_t size, fg_arena *arena);

/* `whitening` is the inverse of a root of the filter's covariance. That was widened by `floors`, so
 * that a direction in which it has only rounding is seen to be unchanged. `smoothed` is a mean and
 * then a covariance. */
void fg_hindsight_find(fg_hindsight *hindsight, const double *filtered_mean,
                       const double *whitening, const double *floors, const double *smoothed);

#endif
