/* The logarithm of the gamma function, and the derivatives of that and of the normal tail's. */
#ifndef FG_MATH_TAILS_H
#define FG_MATH_TAILS_H

#include "math/dense.h"
#include "math/special.h"

/* For x > 0. lgamma itself writes to a global. */
static inline double fg_log_gamma(double x) {
    int sign;
    return lgamma_r(x, &sign);
}

/* Its derivative: the asymptotic series, after the recurrence has carried x past 12. */
static inline double fg_digamma(double x) {
    double shift = 0;
    while (x < 12) {
        shift += 1 / x++;
    }
    const double y = 1 / (x * x);
    const double series = 1. / 12 - y * (1. / 120 - y * (1. / 252 - y * (1. / 240 - y / 132)));
    return log(x) - 0.5 / x - y * series - shift;
}

/* Its second derivative, likewise. */
static inline double fg_trigamma(double x) {
    double shift = 0;
    while (x < 12) {
        shift += 1 / (x * x);
        x++;
    }
    const double y = 1 / (x * x);
    return shift + y / 2 + (1 + y * (1. / 6 - y * (1. / 30 - y * (1. / 42 - y / 30)))) / x;
}

/* The logarithm of the multivariate gamma function, and its derivative. */
static inline double fg_log_multigamma(size_t n, double a) {
    double sum = (double)(n * (n - 1)) / 4 * log(M_PI);
    for (size_t j = 0; j < n; j++) {
        sum += fg_log_gamma(a - (double)j / 2);
    }
    return sum;
}

static inline double fg_multidigamma(size_t n, double a) {
    double sum = 0;
    for (size_t j = 0; j < n; j++) {
        sum += fg_digamma(a - (double)j / 2);
    }
    return sum;
}

/* x log y, which is zero where x is. */
static inline double fg_x_log_y(double x, double y) {
    return x == 0 ? 0 : x * log(y);
}

/* cdf(z) / pdf(z), by Laplace's continued fraction: for z below -20, where both underflow soon. */
static inline double fg_mills_ratio(double z) {
    double fraction = -z;
    for (int k = 10; k > 0; k--) {
        fraction = -z + k / fraction;
    }
    return 1 / fraction;
}

/* d log cdf(z) / dz, which is pdf(z) / cdf(z). */
static inline double fg_log_normal_cdf_slope(double z) {
    return z < -20 ? 1 / fg_mills_ratio(z) : fg_normal_pdf(z) / fg_normal_cdf(z);
}

#endif
