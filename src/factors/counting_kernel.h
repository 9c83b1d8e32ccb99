/* The log probabilities of counts, a vector of rows at a time. */
#ifndef FG_FACTORS_COUNTING_KERNEL_H
#define FG_FACTORS_COUNTING_KERNEL_H

#include <stdbool.h>

#include "math/rows.h"
#include "math/simd.h"

typedef enum { FG_BERNOULLI, FG_BINOMIAL, FG_POISSON } fg_count_family;

/* One number of each for a row. */
typedef struct {
    fg_count_family family;
    bool is_linked;   /* the parameter is a logit or a log rate, and not a probability or a rate */
    fg_rows outcomes; /* NaN in a gap, which has the probability 1 */
    fg_rows trials;   /* of a binomial */
    fg_rows parameters;
} fg_count_rows;

typedef struct {
    /* Writes log f, and unless `slopes` is NULL the derivatives of -log f in the parameters. */
    void (*score)(const fg_count_rows *rows, size_t count, double *logs, double *slopes);

    /* Whether each is 0, 1, 2 and so on, or NaN. */
    bool (*are_counts)(fg_rows numbers, size_t count);
} fg_counting_kernels;

FG_KERNELS_DECLARE(fg_counting_kernels, fg_counting);

#endif
