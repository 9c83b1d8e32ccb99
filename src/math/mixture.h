/* Mixtures of Gaussians: their moments and their quantiles. */
#ifndef FG_MATH_MIXTURE_H
#define FG_MATH_MIXTURE_H

#include <stddef.h>

/* Adds a part that is this `share` of all so far. Its cov has `stride` numbers between rows, and is
 * NULL for a point. Sums are about the running mean (West), so a large mean costs no digits. */
static inline void fg_mix_moments(size_t size, double share, const double *mean, const double *cov,
                                  size_t stride, double *mixed_mean, double *mixed_cov) {
    for (size_t i = 0; i < size; i++) {
        for (size_t j = 0; j < size; j++) {
            const double apart = (mean[i] - mixed_mean[i]) * (mean[j] - mixed_mean[j]);
            mixed_cov[i * size + j] = (1 - share) * (mixed_cov[i * size + j] + share * apart) +
                                      (cov ? share * cov[i * stride + j] : 0);
        }
    }
    for (size_t i = 0; i < size; i++) {
        mixed_mean[i] += share * (mean[i] - mixed_mean[i]);
    }
}

enum { FG_QUANTILE_WORK = 300 /* for each Gaussian */ };

/* Of Gaussians whose weights add up to `total`, and whose `parts` are each a mean and a deviation.
 */
double fg_mixture_quantile(size_t count, const double *weights, double total, const double *parts,
                           double probability);

#endif
