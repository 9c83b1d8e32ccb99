#include "infer/ep/readings.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factors/residual.h"
#include "infer/ep/answers.h"
#include "infer/ep/plain.h"
#include "infer/ep/tilt.h"
#include "infer/lower.h"
#include "infer/terms/given.h"
#include "math/dense.h"
#include "math/mixture.h"
#include "math/tails.h"

enum { WORK_PER_POINT = 50 };

/* Of one number of the noise, where its `cov` is 1. */
typedef struct {
    double variance, entropy;
} unit_noise;

static unit_noise unit_noise_of(const fg_factor *factor) {
    const fg_robustness robustness = fg_robustness_of(factor, 1);
    const double k = robustness.tuning;
    if (robustness.kind == FG_NOT_ROBUST) {
        return (unit_noise){1, robustness.log_normaliser + 0.5};
    }
    if (robustness.kind != FG_HUBER) {
        const double energy = (k + 1) / 2 * (fg_digamma((k + 1) / 2) - fg_digamma(k / 2));
        return (unit_noise){k > 2 ? k / (k - 2) : INFINITY, robustness.log_normaliser + energy};
    }
    const double within = 2 * fg_normal_cdf(k) - 1; /* of the threshold: masses, in proportion */
    const double beyond = 2 * fg_normal_pdf(k) / k;
    return (unit_noise){(within + 2 * beyond * (1 + 1 / (k * k))) / (within + beyond),
                        robustness.log_normaliser + (within / 2 + beyond) / (within + beyond)};
}

/* The mean of the reading in one row of a plain plate, and the Cholesky factor of its `cov`. */
static fg_status read_law(fg_context *context, const fg_plate *plate, size_t row, double *mean,
                          double *root) {
    const size_t n = plate->form.height;
    fg_find_residual(&plate->batch, &plate->form, row, mean, NULL);
    fg_scale(n, -1, mean);
    memcpy(root, fg_row(plate->form.cov, row), n * n * sizeof *root);
    return fg_cholesky(n, root)
               ? FG_OK
               : FG_FAIL(&context->error, FG_INVALID,
                         "the noise of factor \"%.80s\" is singular where a reading is missing",
                         plate->batch.factor->name);
}

/* `parts` has a mean and a deviation for each point, component after component. */
static fg_status give_quantiles(const fg_component *component, uint32_t node,
                                const fg_quadrature_rule *rule, const double *parts) {
    const fg_query *query = component->problem->query;
    fg_given_marginal given;
    const size_t count = fg_find_given(component, node, &given) ? given.size : 0;
    for (size_t i = 0; i < count * query->quantile_count; i++) {
        FG_TRY(fg_spend(component->problem->context, FG_QUANTILE_WORK * (double)rule->count));
        given.quantiles[i] = fg_mixture_quantile(
            rule->count, rule->weights, 1, parts + i / query->quantile_count * 2 * rule->count,
            query->quantiles[i % query->quantile_count]);
    }
    return FG_OK;
}

static fg_status mix_laws(const fg_site_group *group, uint32_t node, const fg_quadrature_rule *rule,
                          const fg_plate *plate, fg_arena *scratch) {
    const fg_component *component = group->projection.slice->component;
    const unit_noise noise = unit_noise_of(&group->projection.factor);
    const size_t n = plate->form.height;
    double *mean = FG_TAKE(scratch, double, fg_site_length(n));
    double *mixed = FG_ZEROS(scratch, double, fg_site_length(n));
    double *noises = FG_ZEROS(scratch, double, n *n);
    double *parts = FG_TAKE(scratch, double, 2 * n * rule->count);
    FG_TRY(scratch->status);
    double total = 0;
    for (size_t i = 0; i < rule->count; i++) {
        const double weight = rule->weights[i], *cov = fg_row(plate->form.cov, i);
        FG_TRY(read_law(component->problem->context, plate, i, mean, mean + n));
        group->projection.slice->whole->energy +=
            weight * ((double)n * noise.entropy + fg_log_diagonal(n, mean + n));
        total += weight;
        fg_mix_moments(n, weight / total, mean, NULL, 0, mixed, mixed + n);
        fg_axpy(n * n, weight, cov, noises);
        for (size_t j = 0; j < n; j++) {
            parts[2 * (j * rule->count + i)] = mean[j];
            parts[2 * (j * rule->count + i) + 1] = sqrt(cov[j * (n + 1)]);
        }
    }
    fg_axpy(n * n, noise.variance, noises, mixed + n);
    fg_give_moments(component, node, mixed, mixed + n, n);
    return give_quantiles(component, node, rule, parts);
}

fg_status fg_predict_reading(fg_ep_model *model, const fg_site_group *group, uint32_t row,
                             fg_arena *scratch) {
    const fg_quadrature_rule *rule;
    double *s;
    fg_plate plate;
    FG_TRY(fg_spread_prediction(model, group, row, scratch, &rule, &s));
    if (!s) {
        return FG_OK;
    }
    FG_TRY(fg_spend(model->context, WORK_PER_POINT * (double)rule->count));
    FG_TRY(fg_lower_plain(&group->projection, (fg_projected_rows){&row, 1, rule->count, s, NULL},
                          scratch, &plate));
    return mix_laws(group, fg_outcome_node(group, row), rule, &plate, scratch);
}

fg_status fg_draw_reading(const fg_site_group *group, uint32_t row, const double *s,
                          fg_random *random, size_t draw, fg_arena *scratch) {
    const fg_component *component = group->projection.slice->component;
    fg_plate plate;
    FG_TRY(fg_lower_plain(&group->projection, (fg_projected_rows){&row, 1, 1, s, NULL}, scratch,
                          &plate));
    const size_t n = plate.form.height;
    double *reading = FG_TAKE(scratch, double, fg_site_length(n));
    FG_TRY(scratch->status);
    FG_TRY(read_law(component->problem->context, &plate, 0, reading, reading + n));
    for (size_t j = 0; j < n; j++) {
        const double deviate = fg_random_normal(random);
        for (size_t i = j; i < n; i++) {
            reading[i] += reading[n + i * n + j] * deviate;
        }
    }
    fg_give_draw(component, fg_outcome_node(group, row), draw, reading);
    return FG_OK;
}
