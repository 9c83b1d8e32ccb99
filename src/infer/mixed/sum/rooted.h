/* A small Gaussian as x = mean + the sum of z_c column_c, conditioned one row at a time.
 *
 * Each z is standard normal, except that those of the last `flat` columns have no prior at all. So
 * one form holds what is known exactly, what is uncertain and what nothing has determined yet, and
 * no covariance is ever inverted. Nothing here allocates. */
#ifndef FG_INFER_MIXED_SUM_ROOTED_H
#define FG_INFER_MIXED_SUM_ROOTED_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    size_t size;        /* of x */
    size_t count, flat; /* of columns */
    double *mean;
    double *columns; /* one after another */
    double *gain;    /* the mean's response to the offset of the last row */
    double *seen;    /* scratch, by column */
} fg_rooted;

/* What the belief made of a row. The density of its offset was
 * exp(-misfit / 2) / sqrt(2 pi variance). */
typedef struct {
    double misfit;
    double variance; /* zero if the row was fixed already; the misfit is then zero or infinite */
} fg_surprise;

/* Conditions on row'x = offset, give or take noise of this standard deviation, which may be 0. */
fg_surprise fg_rooted_absorb(fg_rooted *belief, const double *row, double offset, double noise);

/* The covariance of some components, without the flat columns. NULL `indices` are the first. */
void fg_rooted_cov(const fg_rooted *belief, const size_t *indices, size_t count, double *cov);

/* Whether all that is left of a component's variance is the rounding of terms this large. */
bool fg_rooted_is_fixed(const fg_rooted *belief, size_t index, double magnitude);

/* Columns for a covariance, which may be singular. They lie `stride` apart, and are zero at first.
 */
void fg_find_root(size_t size, const double *cov, size_t stride, double *columns);

#endif
