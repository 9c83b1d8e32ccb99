#include "math/mixture.h"

#include <float.h>
#include <stdbool.h>

#include "math/special.h"

enum { MOST_STEPS = 128 };

/* In standard deviations past a quantile's own: where a Gaussian's tail is lost in rounding. */
static const double lost_tail = 8.5;

/* After an error of this share, and a step of the second, one more step leaves only rounding. */
static const double last_error = 1e-8, last_share = 1e-2;

/* Returns the weight at or below x, and gives its slope there. Tails end at `reach` deviations. */
static double weight_below(size_t count, const double *weights, const double *parts, double x,
                           double reach, double *slope) {
    double below = 0;
    *slope = 0;
    for (size_t k = 0; k < count; k++) {
        const double offset = x - parts[2 * k];
        const double deviation = parts[2 * k + 1];
        if (offset >= reach * deviation) {
            below += weights[k];
        } else if (offset > -reach * deviation) {
            below += weights[k] * fg_normal_cdf(offset / deviation);
            *slope += weights[k] * fg_normal_pdf(offset / deviation) / deviation;
        }
    }
    return below;
}

/* It lies between the least and the greatest of the Gaussians' own quantiles. Newton's method is
 * followed while it stays in that bracket and its steps keep halving; otherwise the bracket is. */
double fg_mixture_quantile(size_t count, const double *weights, double total, const double *parts,
                           double probability) {
    const double z = fg_normal_quantile(probability);
    double low = INFINITY;
    double high = -INFINITY;
    double x = 0;
    for (size_t k = 0; k < count; k++) {
        const double own = parts[2 * k] + z * parts[2 * k + 1];
        low = fmin(low, own);
        high = fmax(high, own);
        x += weights[k] / total * own;
    }
    const double enough = 16 * DBL_EPSILON * probability * total;
    double last_step = high - low;
    for (int i = 0; i < MOST_STEPS && nextafter(low, high) < high; i++) {
        double slope;
        const double excess = weight_below(count, weights, parts, x, hypot(z, lost_tail), &slope) -
                              probability * total;
        const double next = x - excess / slope;
        if (fabs(excess) <= enough || next == x) {
            return x;
        }
        if (fabs(excess) <= last_error * fmin(probability, 1 - probability) * total &&
            fabs(next - x) <= last_share * last_step) {
            return next;
        }
        *(excess < 0 ? &low : &high) = x;
        const bool is_safe = next > low && next < high && fabs(next - x) <= last_step / 2;
        last_step = is_safe ? fabs(next - x) : (high - low) / 2;
        x = is_safe ? next : low + last_step;
    }
    return high;
}
