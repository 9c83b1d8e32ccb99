/* The rising map between an interval and the whole line: the identity, a logarithm or a probit.
 * A density that stays finite up to the ends of its interval has Gaussian tails in the probit,
 * where the logit would give it long ones. */
#ifndef FG_MATH_INTERVAL_H
#define FG_MATH_INTERVAL_H

#include "math/dense.h"
#include "math/special.h"

/* If `high` is finite, so is `low`. */
typedef struct {
    double low, high;
} fg_interval;

/* Not finite outside the interval. */
static inline double fg_to_line(fg_interval interval, double x) {
    if (isinf(interval.high)) {
        return isinf(interval.low) ? x : log(x - interval.low);
    }
    const double below = x - interval.low;
    const double above = interval.high - x;
    const double u = fg_normal_quantile(fmin(below, above) / (interval.high - interval.low));
    return below < above ? u : -u;
}

static inline double fg_from_line(fg_interval interval, double u) {
    if (isinf(interval.high)) {
        return isinf(interval.low) ? u : interval.low + exp(u);
    }
    const double gap = (interval.high - interval.low) * fg_normal_cdf(-fabs(u));
    return u < 0 ? interval.low + gap : interval.high - gap;
}

/* log dx/du */
static inline double fg_log_stretch(fg_interval interval, double u) {
    if (isinf(interval.high)) {
        return isinf(interval.low) ? 0 : u;
    }
    return log(interval.high - interval.low) - (u * u + FG_LOG_TWO_PI) / 2;
}

/* Its derivative by u. */
static inline double fg_log_stretch_slope(fg_interval interval, double u) {
    return isinf(interval.low) ? 0 : isinf(interval.high) ? 1 : -u;
}

#endif
