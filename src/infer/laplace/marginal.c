#include "infer/laplace/marginal.h"

#include <math.h>

#include "math/dense.h"
#include "math/special.h"

/* J cov J' over the whole value, where J is its derivative by a step. */
static double *cov_of_value(const fg_chart *chart, const double *value, const double *of_step,
                            double *scratch) {
    const size_t size = chart->variable->size;
    const size_t n = chart->dimension;
    double *slope = scratch;
    double *half = slope + size * size;
    double *cov = half + size * size;
    fg_fill(3 * size * size, 0, slope);
    for (size_t i = 0; i < size; i++) {
        cov[i] = 1;
        fg_chart_pull(chart, value, cov, slope + i * n);
        cov[i] = 0;
    }
    fg_multiply(size, n, n, 1, slope, FG_AS_IS, of_step, FG_AS_IS, half);
    fg_multiply(size, size, n, 1, half, FG_AS_IS, slope, FG_TRANSPOSED, cov);
    return cov;
}

/* Of each number of the value by itself. One that is positive is log-normal, a probability is
 * logit-normal, and any other is normal. */
static void give_quantiles(const fg_component *component, uint32_t node, const double *values,
                           const double *cov) {
    const fg_problem *problem = component->problem;
    const fg_node element = fg_network_node(component->network, node);
    const fg_marginals *marginals = &problem->states[element.variable].marginals;
    const fg_variable *variable = problem->states[element.variable].variable;
    const size_t count = problem->query->quantile_count;
    double *to =
        marginals->quantiles + (element.element - marginals->first) * variable->size * count;
    for (size_t i = 0; i < variable->size; i++) {
        const double value = values[i];
        for (size_t k = 0; k < count; k++) {
            const double shift = sqrt(cov[i * variable->size + i]) *
                                 fg_normal_quantile(problem->query->quantiles[k]);
            *to++ = variable->domain == FG_POSITIVE ? value * exp(shift / value)
                    : variable->domain == FG_SIMPLEX
                        ? fg_logistic(log(value / (1 - value)) + shift / (value * (1 - value)))
                        : value + shift;
        }
    }
}

/* Keeps the unknown rows and columns of a value's covariance, in place. */
static void drop_known(const fg_chart *chart, double *cov) {
    const size_t size = chart->variable->size;
    for (size_t i = 0, row = 0; chart->known && i < size; i++) {
        if (isnan(chart->known[i])) {
            fg_unknown_part(chart, cov + i * size, cov + row++ * size);
        }
    }
}

void fg_give_marginal(const fg_component *component, uint32_t node, const fg_chart *chart,
                      const double *value, const double *cov, double *scratch) {
    size_t stride = chart->dimension;
    const bool with_quantiles = component->problem->query->quantile_count > 0;
    if (fg_chart_is_curved(chart) || (chart->space && with_quantiles)) {
        double *whole = cov_of_value(chart, value, cov, scratch);
        if (with_quantiles) {
            give_quantiles(component, node, value, whole);
        }
        drop_known(chart, whole);
        cov = chart->space ? cov : whole;
        stride = chart->space ? stride : chart->variable->size;
    }
    double *mean = scratch;
    const size_t count = fg_unknown_part(chart, value, mean);
    const bool lost = chart->space && fg_count_nan(stride * stride, cov) > 0;
    for (size_t i = 0; i < count; i++) {
        mean[i] = lost || (!chart->space && isnan(cov[i * stride + i])) ? NAN : mean[i];
    }
    fg_give_moments(component, node, mean, cov, stride);
}
