/* Quantiles are found by Newton's method on the logarithm of a tail, in t = log x for the gamma and
 * t = logit x for the beta. Both densities are log-concave in t, so the tails are too, and the
 * iteration converges from any start. */
#include "math/gamma.h"

#include <float.h>

#include "math/tails.h"

enum { MOST_STEPS = 200, MOST_TERMS = 1000000 };

static const double close_enough = 1e-12;

/* Logarithms at one t. */
typedef struct {
    double density, below, above;
} tails;

/* A continued fraction 1 / (b + a1 / (b1 + a2 / (b2 + ...))), by Lentz's method. */
typedef struct {
    double value, c, d;
} fraction;

static fraction fraction_from(double b) {
    return (fraction){1 / b, INFINITY, 1 / b};
}

/* False once the value has stopped moving. */
static bool extend(fraction *f, double a, double b) {
    f->c = b + a / f->c;
    f->d = 1 / (b + a * f->d);
    f->value *= f->c * f->d;
    return fabs(f->c * f->d - 1) > 2 * DBL_EPSILON;
}

static double complement(double log_probability) {
    return log(-expm1(log_probability));
}

static tails gamma_tails(double shape, double t) {
    const double x = exp(t);
    const double density = shape * t - x - fg_log_gamma(shape);
    if (x < shape + 1) {
        double term = 1;
        double sum = 1;
        for (int k = 1; k < MOST_TERMS && term > DBL_EPSILON * sum; k++) {
            term *= x / (shape + k);
            sum += term;
        }
        const double below = density + log(sum / shape);
        return (tails){density, below, complement(below)};
    }
    fraction f = fraction_from(x + 1 - shape);
    for (int k = 1; k < MOST_TERMS && extend(&f, k * (shape - k), x + 2 * k + 1 - shape); k++) {
    }
    const double above = density + log(f.value);
    return (tails){density, complement(above), above};
}

/* The lower tail over the density in t. It converges quickly below the mean. */
static double beta_ratio(double a, double b, double x) {
    fraction f = fraction_from(1);
    bool moves = true;
    for (int k = 0; k < MOST_TERMS && moves; k++) {
        const double s = a + 2 * k;
        moves = extend(&f, -(a + k) * (a + b + k) * x / (s * (s + 1)), 1);
        moves |= extend(&f, (k + 1) * (b - k - 1) * x / ((s + 1) * (s + 2)), 1);
    }
    return f.value / a;
}

static tails beta_tails(double a, double b, double t) {
    const double density = fg_log_gamma(a + b) - fg_log_gamma(a) - fg_log_gamma(b) -
                           a * fg_softplus(-t) - b * fg_softplus(t);
    if (fg_logistic(t) < (a + 1) / (a + b + 2)) {
        const double below = density + log(beta_ratio(a, b, fg_logistic(t)));
        return (tails){density, below, complement(below)};
    }
    const double above = density + log(beta_ratio(b, a, fg_logistic(-t)));
    return (tails){density, complement(above), above};
}

double fg_gamma_cdf(double shape, double x) {
    return exp(gamma_tails(shape, log(x)).below);
}

double fg_beta_cdf(double alpha, double beta, double logit) {
    return exp(beta_tails(alpha, beta, logit).below);
}

static double newton_step(tails at, double probability, bool is_above) {
    const double tail = is_above ? at.above : at.below;
    return (is_above ? 1 : -1) * (tail - log(probability)) * exp(tail - at.density);
}

double fg_gamma_quantile(double shape, double probability, bool is_above) {
    const bool from_above = is_above != (probability > 0.5);
    const double tail = fmin(probability, 1 - probability);
    double t = log(shape);
    double step = INFINITY;
    for (int i = 0; i < MOST_STEPS && fabs(step) > close_enough; i++) {
        step = fmin(newton_step(gamma_tails(shape, t), tail, from_above), 2); /* exp(t) is steep */
        t += step;
    }
    return exp(t);
}

double fg_beta_quantile(double alpha, double beta, double probability) {
    const double tail = fmin(probability, 1 - probability);
    double t = log(alpha / beta);
    double step = INFINITY;
    for (int i = 0; i < MOST_STEPS && fabs(step) > close_enough; i++) {
        step = newton_step(beta_tails(alpha, beta, t), tail, probability > 0.5);
        t += step;
    }
    return fg_logistic(t);
}
