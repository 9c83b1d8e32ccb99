/* Scalar functions of statistics, accurate in their tails. */
#ifndef FG_MATH_SPECIAL_H
#define FG_MATH_SPECIAL_H

#include <math.h>
#include <stddef.h>

static inline double fg_logistic(double x) {
    return 1 / (1 + exp(-x));
}

/* log(1 + exp(x)) */
static inline double fg_softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

#define FG_LOG_UNNOTICED (-40) /* of a number that adds nothing to 1 */

/* log(exp(a) + exp(b)) */
static inline double fg_log_add(double a, double b) {
    const double high = a > b ? a : b;
    const double gap = (a > b ? b : a) - high;
    return gap > FG_LOG_UNNOTICED ? high + log1p(exp(gap)) : high;
}

static inline double fg_normal_pdf(double x) {
    return 0.5 * M_2_SQRTPI * M_SQRT1_2 * exp(-0.5 * x * x);
}

static inline double fg_normal_cdf(double x) {
    return 0.5 * erfc(-x * M_SQRT1_2);
}

/* The x at which fg_normal_cdf is p, for p strictly between 0 and 1. Newton's method on the concave
 * log of the lower tail converges from any start below the root. */
static inline double fg_normal_quantile(double p) {
    const double tail = fmin(p, 1 - p);
    double x = -sqrt(-2 * log(tail));
    for (int i = 0; i < 8; i++) {
        x -= log(fg_normal_cdf(x) / tail) * fg_normal_cdf(x) / fg_normal_pdf(x);
    }
    return p == 0.5 ? 0 : p < 0.5 ? x : -x;
}

#endif
