#include "infer/ep/answers.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/ep/readings.h"
#include "infer/forms/gradient.h"
#include "infer/forms/plate.h"
#include "infer/forms/pointwise.h"
#include "infer/lower.h"
#include "math/dense.h"

/* What a row's x is, given its s. */
typedef struct {
    size_t width;
    const double *mean, *cross; /* of x, and Cov(s, x) */
} regression;

typedef struct {
    fg_ep_model *model;
    fg_arena *arena;
    fg_status status; /* of a sink, which cannot return one */

    /* By term of the component, for sites that owe a gradient. */
    regression *regressions;
    const double *mean; /* of the present bundle's x */

    const fg_site_group *group; /* being tilted */
    double *probs;              /* its predictions: rows x states */
    size_t state;
} reporter;

static bool owes_gradient(const fg_site_group *group) {
    return !fg_is_predictive(group) && fg_wants_gradient(&group->projection.slice->whole->batch);
}

/* The last solve */

static bool wants_node(void *user, uint32_t node) {
    const fg_ep_model *model = ((const reporter *)user)->model;
    return fg_node_wanted(&model->component, model->nodes[node]);
}

static void give_node(void *user, uint32_t node, const double *mean, const double *cov,
                      size_t stride) {
    const fg_ep_model *model = ((const reporter *)user)->model;
    fg_give_moments(&model->component, model->nodes[node], mean, cov, stride);
}

static const fg_ep_linear_term *linear_term(const fg_ep_model *model, uint32_t term) {
    return term < model->bundle_count ? NULL : &model->linear_terms[term - model->bundle_count];
}

static bool wants_term(void *user, uint32_t term) {
    const fg_ep_model *model = ((const reporter *)user)->model;
    const fg_ep_linear_term *linear = linear_term(model, term);
    if (linear) {
        return fg_wants_adjoints(&fg_plate_of(&model->component, linear->term)->form);
    }
    const fg_site_group *group = fg_site_group_of(&model->bundles[term]);
    return fg_is_predictive(group) || owes_gradient(group) ||
           model->component.problem->query->parts;
}

static void keep_regression(void *user, const fg_bundle *bundle, size_t row, const double *cross) {
    const reporter *r = user;
    r->regressions[fg_site_group_of(bundle)->projection.slice->terms[row]] = (regression){
        bundle->width, r->mean,
        fg_arena_copy(r->arena, cross, bundle->shared->size * bundle->width, sizeof *cross)};
}

static fg_status note_bundle(reporter *r, const fg_bundle *bundle, const double *mean,
                             const double *cov) {
    FG_TRY(fg_note_beliefs(r->model->bundler, bundle, mean, cov));
    if (!owes_gradient(fg_site_group_of(bundle))) {
        return FG_OK;
    }
    r->mean = fg_arena_copy(r->arena, mean, bundle->width, sizeof *mean);
    FG_TRY(fg_visit_crosses(r->model->bundler, bundle, cov, keep_regression, r));
    return r->arena->status;
}

static void give_term(void *user, uint32_t term, const fg_linear_posterior *posterior,
                      const double *cov) {
    reporter *r = user;
    const fg_ep_linear_term *linear = linear_term(r->model, term);
    if (linear) {
        fg_term_adjoints(&r->model->component, linear->term, posterior);
    } else if (r->status == FG_OK) {
        r->status = note_bundle(r, &r->model->bundles[term], posterior->mean, cov);
    }
}

/* Energies and gradients */

/* An argument's values at each point, with its unknowns at their mean given s. */
static fg_rows values_at(const reporter *r, size_t row, int argument, const fg_tilt *tilt,
                         const fg_tilt_points *points, fg_arena *scratch) {
    const fg_slice *slice = r->group->projection.slice;
    const fg_rows given = slice->plate.batch.operands[argument].values;
    const uint32_t node = fg_wired_node(&slice->wirings[argument], row);
    if (node == FG_NOTHING) {
        return (fg_rows){given.data ? fg_row(given, row) : NULL, 0};
    }
    const size_t size = r->group->projection.factor.arguments[argument].size;
    const regression *given_s = &r->regressions[slice->terms[row]];
    const size_t first = fg_column_of(slice, r->model->places, row, node);
    double *values = FG_TAKE(scratch, double, points->count *size);
    for (size_t i = 0; values && i < points->count; i++) {
        double surprise[FG_MOST_PROJECTED] = {0}; /* inverse(Cov(s)) (s - its mean) */
        fg_multiply(1, tilt->size, tilt->rank, 1, points->t + i * tilt->size, FG_AS_IS,
                    tilt->whitening, FG_AS_IS, surprise);
        for (size_t j = 0, column = first; j < size; j++) {
            double *value = &values[i * size + j];
            *value = fg_row(given, row)[j];
            if (isnan(*value)) {
                *value = given_s->mean[column];
                for (size_t a = 0; a < tilt->size; a++) {
                    *value += surprise[a] * given_s->cross[a * given_s->width + column];
                }
                column++;
            }
        }
    }
    return (fg_rows){values, size};
}

/* The derivative of an affine formula is linear in x, so its mean given s will do. */
static fg_status add_gradient(const reporter *r, size_t row, const fg_tilt *tilt,
                              const fg_tilt_points *points, fg_arena *scratch) {
    const fg_slice *slice = r->group->projection.slice;
    const fg_factor *factor = slice->plate.batch.factor;
    const size_t whole_row = fg_network_term(slice->component->network, slice->terms[row]).row;
    const fg_batch batch = {factor, points->count,
                            FG_TAKE(scratch, fg_operand, (size_t)factor->argument_count)};
    double *logs = FG_TAKE(scratch, double, points->count);
    FG_TRY(scratch->status);
    for (size_t i = 0; i < points->count; i++) {
        FG_TRY(isinf(points->logs[i]) ? fg_refuse_moving_wall(slice) : FG_OK);
    }
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_sums gradient = slice->whole->batch.operands[i].gradient;
        const bool learns = gradient.data && factor->arguments[i].source == FG_FROM_VARIABLE;
        batch.operands[i] = (fg_operand){values_at(r, row, i, tilt, points, scratch),
                                         true,
                                         {learns ? fg_sum_row(gradient, whole_row) : NULL, 0}};
    }
    FG_TRY(scratch->status);
    return fg_log_density(r->model->context, &batch, points->weights, scratch, logs);
}

static fg_status take_expectations(void *user, size_t row, const fg_tilt *tilt,
                                   const fg_tilted *tilted, const fg_tilt_points *points) {
    const reporter *r = user;
    const bool is_prediction = fg_is_predictive(r->group);
    const double probability = !is_prediction ? 1 : isnan(tilted->log_z) ? 0 : exp(tilted->log_z);
    for (size_t i = 0; i < points->count && probability > 0; i++) {
        r->group->projection.slice->whole->energy -=
            points->weights[i] > 0 ? probability * points->weights[i] * points->logs[i] : 0;
    }
    if (is_prediction) {
        r->probs[row * fg_outcome_states(r->group) + r->state] = probability;
    }
    if (!owes_gradient(r->group)) {
        return FG_OK;
    }
    fg_arena scratch;
    fg_arena_init(&scratch, r->model->context);
    const fg_status status = add_gradient(r, row, tilt, points, &scratch);
    fg_arena_free(&scratch);
    return status;
}

static fg_status tilt_group(reporter *r, const double *outcome) {
    const fg_site_group *group = r->group;
    fg_tilter tilter = {&group->projection, NULL, outcome, group->walls, take_expectations, r};
    bool is_broken = false;
    FG_TRY(fg_find_rule(&r->model->rules, fg_usual_rule(group->rows.size), &tilter.rule));
    FG_TRY(fg_tilt_rows(&tilter, group->rows.beliefs, group->rows.sites, &is_broken));
    return is_broken
               ? FG_FAIL(&r->model->context->error, FG_UNDERDETERMINED,
                         "nothing determines what factor \"%.80s\" reads; add a prior or data",
                         group->projection.factor.name)
               : FG_OK;
}

/* Predictions */

/* A state's probability is the integral of an empty site's tilt, with that state as the outcome. */
static fg_status predict_states(reporter *r) {
    const size_t states = fg_outcome_states(r->group);
    r->probs = FG_TAKE(r->arena, double, fg_site_count(r->group) * states);
    FG_TRY(r->arena->status);
    for (r->state = 0; r->state < states; r->state++) {
        FG_TRY(tilt_group(r, &(double){(double)r->state}));
    }
    for (size_t row = 0; row < fg_site_count(r->group); row++) {
        double *probs = r->probs + row * states;
        double total = 0;
        for (size_t state = 0; state < states; state++) {
            total += probs[state];
        }
        fg_scale(states, 1 / total, probs);
        fg_give_probs(&r->model->component, fg_outcome_node(r->group, row), probs);
    }
    return FG_OK;
}

fg_status fg_spread_prediction(fg_ep_model *model, const fg_site_group *group, uint32_t row,
                               fg_arena *scratch, const fg_quadrature_rule **rule, double **s) {
    const fg_projection *projection = &group->projection;
    const size_t size = projection->size, at = row * fg_site_length(size);
    const size_t n = projection->factor.arguments[projection->outcome].size;
    const bool is_fine = size == 1 && model->component.problem->query->quantile_count > 0;
    FG_TRY(fg_find_rule(&model->rules, is_fine ? FG_RULE_LONGEST : fg_usual_rule(size), rule));
    double *points = *s = FG_TAKE(scratch, double, fg_max_size(n, (*rule)->count * size));
    FG_TRY(scratch->status);
    fg_tilt tilt;
    if (fg_make_tilt(size, group->rows.beliefs + at, group->rows.sites + at, &tilt)) {
        fg_place_points(&tilt, *rule, points);
    } else {
        fg_fill(n, NAN, points);
        fg_give_moments(&model->component, fg_outcome_node(group, row), points, points, 0);
        *s = NULL;
    }
    return FG_OK;
}

/* The type's own moments, mixed over the points of the rule. */
static fg_status predict_counts(const reporter *r, uint32_t row, fg_arena *scratch) {
    const fg_projection *projection = &r->group->projection;
    const uint32_t node = fg_outcome_node(r->group, row);
    const fg_quadrature_rule *rule;
    double *s;
    FG_TRY(fg_spread_prediction(r->model, r->group, row, scratch, &rule, &s));
    if (!s) {
        return FG_OK;
    }
    const size_t n = projection->factor.arguments[projection->outcome].size;
    double *gaps = FG_TAKE(scratch, double, n);
    double *own = FG_TAKE(scratch, double, fg_site_length(n));
    double *sums = FG_ZEROS(scratch, double, fg_site_length(n));
    fg_count_law *laws = FG_TAKE(scratch, fg_count_law, n * rule->count);
    fg_plate plate;
    FG_TRY(scratch->status);
    fg_fill(n, NAN, gaps);
    FG_TRY(fg_lower_projected(projection, (fg_projected_rows){&row, 1, rule->count, s, gaps},
                              scratch, &plate));
    for (size_t i = 0; i < rule->count; i++) {
        FG_TRY(projection->factor.type->predict(r->model->context, &plate.batch, &plate.form, i,
                                                scratch, own, own + n));
        for (size_t j = 0; j < n; j++) {
            laws[j * rule->count + i] = fg_count_law_of(own[j], own[n + j * (n + 1)]);
        }
        fg_multiply(n, n, 1, 1, own, FG_AS_IS, own, FG_AS_IS, own + n);
        fg_axpy(fg_site_length(n), rule->weights[i], own, sums);
    }
    for (size_t j = 0; j < n; j++) {
        FG_TRY(fg_give_count_quantiles(&r->model->component, node, j, rule->count,
                                       laws + j * rule->count, rule->weights));
    }
    fg_multiply(n, n, 1, -1, sums, FG_AS_IS, sums, FG_AS_IS, sums + n);
    fg_give_moments(&r->model->component, node, sums, sums + n, n);
    return FG_OK;
}

static fg_status report_group(reporter *r) {
    const fg_site_group *group = r->group;
    if (!fg_is_predictive(group)) {
        return owes_gradient(group) || r->model->component.problem->query->parts
                   ? tilt_group(r, NULL)
                   : FG_OK;
    }
    if (fg_outcome_states(group) > 0) {
        return predict_states(r);
    }
    fg_status status = FG_OK;
    for (uint32_t row = 0; row < fg_site_count(group) && status == FG_OK; row++) {
        fg_arena scratch;
        fg_arena_init(&scratch, r->model->context);
        if (fg_is_reading(&group->projection.factor)) {
            status = fg_predict_reading(r->model, group, row, &scratch);
        } else if (fg_node_wanted(&r->model->component, fg_outcome_node(group, row))) {
            status = predict_counts(r, row, &scratch);
        }
        fg_arena_free(&scratch);
    }
    return status;
}

fg_status fg_ep_give_marginals(fg_ep_model *model, const fg_ep_response *response,
                               fg_arena *arena) {
    reporter r = {model, arena,
                  .regressions = FG_TAKE(arena, regression, model->component.network->term_count)};
    const fg_query *query = model->component.problem->query;
    const fg_sink sink = {wants_node,
                          give_node,
                          wants_term,
                          give_term,
                          .with_term_cov = true,
                          .only_term_moments = !query->parts && !query->gradient && !query->counted,
                          .user = &r};
    fg_solution solution;
    FG_TRY(arena->status);
    FG_TRY(fg_sparse_solve(model->system, &sink, &solution));
    FG_TRY(r.status);
    for (uint32_t node = 0; node < model->network.node_count; node++) {
        fg_correct_marginal(model, response, node);
    }
    for (r.group = model->groups; r.group < model->groups + model->group_count; r.group++) {
        FG_TRY(r.group->is_idle ? FG_OK : report_group(&r));
    }
    return FG_OK;
}
