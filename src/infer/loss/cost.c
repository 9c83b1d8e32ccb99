#include "infer/loss/cost.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/loss/points.h"
#include "math/dense.h"
#include "math/vector.h"

fg_cost fg_cost_new(fg_arena *arena, size_t size, bool uncertain) {
    const size_t square = uncertain ? fg_multiply_sizes(size, size) : 0;
    return (fg_cost){
        .d_mean = FG_TAKE(arena, double, size),
        .d_target = FG_TAKE(arena, double, size),
        .curvature = FG_TAKE(arena, double, square),
        .scratch = FG_TAKE(arena, double, fg_multiply_sizes(3, fg_add_sizes(square, size))),
    };
}

/* Distances */

/* Of one component d: the expectations of a function and of its derivatives. */
typedef struct {
    double value, slope, curvature, d_delta;
} expectation;

/* For e = d - threshold: P(e > 0), the density at zero, and E[max(e, 0)] and its square's. */
typedef struct {
    double chance, density, first, second;
} excess;

static excess excess_over(double mean, double variance, double threshold) {
    const double m = mean - threshold;
    if (variance <= 0) {
        return m > 0 ? (excess){1, 0, m, m * m} : (excess){0};
    }
    const double chance = erfc(-m / sqrt(2 * variance)) / 2;
    const double density = exp(-m * m / (2 * variance)) / sqrt(2 * M_PI * variance);
    const double first = m * chance + variance * density;
    return (excess){chance, density, first, m * first + variance * chance};
}

/* |d| = max(d, 0) + max(-d, 0) */
static expectation expect_absolute(double mean, double variance) {
    const excess above = excess_over(mean, variance, 0);
    const excess below = excess_over(-mean, variance, 0);
    return (expectation){above.first + below.first, above.chance - below.chance, 2 * above.density,
                         0};
}

/* huber(d) = -delta d - delta^2 / 2 + (max(d + delta, 0)^2 - max(d - delta, 0)^2) / 2. It is even,
 * and is taken on the negative side, where the two squares are small and so cannot cancel. */
static expectation expect_huber(double mean, double variance, double delta) {
    const double m = -fabs(mean);
    if (variance <= 0 && -m <= delta) {
        return (expectation){mean * mean / 2, mean, 1, 0};
    }
    const excess inner = excess_over(m, variance, -delta);
    const excess outer = excess_over(m, variance, delta);
    const double slope = inner.first - outer.first - delta;
    return (expectation){-delta * (m + delta / 2) + (inner.second - outer.second) / 2,
                         mean > 0 ? -slope : slope, inner.chance - outer.chance,
                         inner.first + outer.first - m - delta};
}

static void expect_distance(const fg_cost_terms *terms, fg_cost *cost) {
    const size_t n = terms->size;
    for (size_t i = 0; i < n; i++) {
        const size_t t = terms->target_size == 1 ? 0 : i;
        const double mean = terms->mean[i] - terms->target[t];
        const double variance = terms->cov ? terms->cov[i * n + i] : 0;
        expectation e = {(mean * mean + variance) / 2, mean, 1, 0};
        if (terms->function == FG_ABSOLUTE_LOSS) {
            e = expect_absolute(mean, variance);
        } else if (terms->function == FG_HUBER_LOSS) {
            e = expect_huber(mean, variance, terms->delta);
        }
        cost->value += e.value;
        cost->d_delta += e.d_delta;
        cost->d_mean[i] = e.slope;
        cost->d_target[t] -= e.slope;
        if (terms->cov) {
            cost->curvature[i * n + i] = e.curvature;
        }
    }
}

/* Cross-entropies */

/* The target's probability for class i. One number is a class, or the chance of the second of two.
 */
static double target_share(const fg_cost_terms *terms, size_t i) {
    const double first = terms->target[0];
    if (terms->size == 1 || terms->target_size > 1) {
        return terms->target[i];
    }
    if (terms->size == 2) {
        return i == 1 ? first : 1 - first;
    }
    return first == (double)i;
}

/* Adds the derivative for class i's share to that of the target. */
static void credit_target(const fg_cost_terms *terms, size_t i, double slope, fg_cost *cost) {
    if (terms->size == 1 || terms->target_size > 1) {
        cost->d_target[i] += slope;
    } else if (terms->size == 2) {
        cost->d_target[0] += i == 1 ? slope : -slope;
    }
}

static void cost_of_probabilities(const fg_cost_terms *terms, fg_cost *cost) {
    for (size_t i = 0; i < terms->size; i++) {
        const double share = target_share(terms, i);
        const double surprise = -log(terms->mean[i]);
        if (share > 0) {
            cost->value += share * surprise;
            cost->d_mean[i] = -share / terms->mean[i];
        }
        credit_target(terms, i, isfinite(surprise) ? surprise : 0, cost);
    }
}

/* Adds `weight` times the cost at some logits. A lone logit stands against one of zero. */
static void add_logits(const fg_cost_terms *terms, const double *logits, double weight,
                       fg_cost *cost) {
    const size_t n = terms->size;
    double *probs = cost->scratch;
    double largest = n == 1 ? 0 : -INFINITY;
    for (size_t i = 0; i < n; i++) {
        largest = fmax(largest, logits[i]);
    }
    double sum = n == 1 ? exp(-largest) : 0;
    double shares = 0;
    for (size_t i = 0; i < n; i++) {
        sum += probs[i] = exp(logits[i] - largest);
        shares += n == 1 ? 1 : target_share(terms, i);
    }
    fg_scale(n, 1 / sum, probs);
    const double normaliser = largest + log(sum);

    cost->value += weight * shares * normaliser;
    for (size_t i = 0; i < n; i++) {
        cost->value -= weight * target_share(terms, i) * logits[i];
        cost->d_mean[i] += weight * (shares * probs[i] - target_share(terms, i));
        credit_target(terms, i, weight * ((n == 1 ? 0 : normaliser) - logits[i]), cost);
        /* diag(p) - p p', as a sum of terms that are each semidefinite even when rounded */
        for (size_t j = 0; terms->cov && j < n; j++) {
            const double other = n == 1 ? exp(-normaliser) : j == i ? 0 : probs[j];
            const double coupling = weight * shares * probs[i] * other;
            cost->curvature[i * n + i] += coupling;
            cost->curvature[i * n + j] -= j == i ? 0 : coupling;
        }
    }
}

static fg_status expect_logits(fg_context *context, const fg_cost_terms *terms, fg_cost *cost) {
    const size_t n = terms->size;
    double *logits = cost->scratch + n;
    fg_gaussian_points points = fg_gaussian_points_of(n, terms->mean, terms->cov, logits + n);
    FG_TRY(fg_spend(context, (double)points.count * (double)(n * (n + 30))));
    for (size_t index = 0; index < points.count; index++) {
        const double weight = fg_next_point(&points, index, logits);
        add_logits(terms, logits, weight, cost);
    }
    cost->kind = fg_kind_with(&points, cost->kind);
    return FG_OK;
}

fg_status fg_clear_cost(fg_context *context, const fg_cost_terms *terms, fg_cost *cost) {
    const size_t n = terms->size;
    const size_t square = terms->cov ? n * n : 0;
    FG_TRY(fg_spend(context, (double)(20 * n + square)));
    cost->value = 0;
    cost->d_delta = 0;
    fg_fill(n, 0, cost->d_mean);
    fg_fill(n, 0, cost->d_target);
    fg_fill(square, 0, cost->curvature);
    return FG_OK;
}

fg_status fg_expect_cost(fg_context *context, const fg_cost_terms *terms, fg_cost *cost) {
    FG_TRY(fg_clear_cost(context, terms, cost));
    if (terms->function != FG_CROSS_ENTROPY) {
        expect_distance(terms, cost);
    } else if (!terms->from_logits) {
        cost_of_probabilities(terms, cost);
    } else if (terms->cov) {
        return expect_logits(context, terms, cost);
    } else {
        add_logits(terms, terms->mean, 1, cost);
    }
    return FG_OK;
}

double fg_cost_of_classes(fg_isa isa, size_t rows, size_t size, const double *logits,
                          const double *classes, double weight, double *gradient, double *scratch) {
    double *sums = scratch + rows * size;
    double cost = 0;
    for (size_t row = 0; row < rows; row++) {
        const double *own = logits + row * size;
        double largest = own[0];
        for (size_t i = 1; i < size; i++) {
            largest = own[i] > largest ? own[i] : largest;
        }
        for (size_t i = 0; i < size; i++) {
            scratch[row * size + i] = own[i] - largest;
        }
        cost += largest - own[(ptrdiff_t)classes[row]];
    }
    fg_exp_all(isa, rows * size, scratch, 0, scratch);
    for (size_t row = 0; row < rows; row++) {
        const double *odds = scratch + row * size;
        double sum = 0;
        for (size_t i = 0; i < size; i++) {
            sum += odds[i];
        }
        sums[row] = sum;
        if (gradient) {
            const double scale = weight / sum;
            for (size_t i = 0; i < size; i++) {
                gradient[row * size + i] += scale * odds[i];
            }
            gradient[row * size + (size_t)(ptrdiff_t)classes[row]] -= weight;
        }
    }
    fg_log_all(isa, rows, sums, sums);
    for (size_t row = 0; row < rows; row++) {
        cost += sums[row];
    }
    return cost;
}
