/* The vector kernels of mixtures, on strips. */
#ifndef FG_FACTORS_MIXTURE_KERNEL_H
#define FG_FACTORS_MIXTURE_KERNEL_H

#include "math/strips.h"

/* One state's residuals: children + coefficients (height x width) regressors, the last of which
 * is 1. */
typedef struct {
    size_t height, width;
    const double *coefficients;
    const double *children, *regressors;
} fg_residuals;

typedef struct {
    void (*residuals)(const fg_residuals *of, double *strips);

    /* out = constant - |lower residuals|^2 / 2, for a lower triangular matrix */
    void (*score)(size_t height, const double *lower, double constant, const double *residuals,
                  double *out);

    /* Adds the weighted products of the residuals with themselves (the lower triangle) and with the
     * regressors, which follow them in `strips`, to sums: height x (height + width). What lies
     * above the diagonal then means nothing. */
    void (*moments)(size_t height, size_t width, const double *weights, const double *strips,
                    double *sums);

    /* The same two with only the diagonal of each triangle. They hold no residuals. */
    void (*score_diagonal)(const fg_residuals *of, const double *lower, double constant,
                           double *out);
    void (*moments_diagonal)(const fg_residuals *of, const double *weights, double *sums);

    /* Zeroes the weights that are negligible or not `complete`, and returns the sum of the rest. */
    double (*sift)(const double *complete, double *weights);
} fg_mixture_kernels;

FG_KERNELS_DECLARE(fg_mixture_kernels, fg_mixture);

#endif
