/* Quantiles and draws of the gamma distribution, and of those that are built from it. */
#ifndef FG_MATH_GAMMA_H
#define FG_MATH_GAMMA_H

#include <stdbool.h>

#include "base/random.h"

/* Of rate 1: the point that has this much probability below it, or else above it. */
double fg_gamma_quantile(double shape, double probability, bool is_above);

double fg_beta_quantile(double alpha, double beta, double probability);

/* The probability below a point, which for the beta is given as its logit. */
double fg_gamma_cdf(double shape, double x);
double fg_beta_cdf(double alpha, double beta, double logit);

/* gamma_draws.c. The logarithm of a gamma draw of rate 1, which does not underflow for a small
 * shape. */
double fg_random_log_gamma(fg_random *random, double shape);

double fg_random_poisson(fg_random *random, double rate);
double fg_random_binomial(fg_random *random, double trials, double chance);

#endif
