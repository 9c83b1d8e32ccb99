/* Expectation propagation: for linear-Gaussian networks with other factors on a few linear
 * projections of their unknowns. */
#include "base/memory.h"
#include "infer/ep/answers.h"
#include "infer/ep/sweeps.h"

enum { USUAL_SWEEPS = 12, BYTES_PER_SITE = 150 };

/* What a run may spend on small corrections: alone, and as one of many. */
static const double spare_work = 2e8;
static const double spare_work_of_many = 1e7;

/* With fewer rows to an unknown, robust noise is apt to have several modes. */
static const double robust_crowding = 2;

static fg_status decline(const fg_ep_model *model, const fg_site_group *group, const char *why) {
    return FG_FAIL(&model->context->error, FG_DECLINED,
                   "expectation propagation cannot take factor \"%.80s\": %s",
                   group->projection.factor.name, why);
}

static fg_status check_whole(const fg_ep_model *model, const fg_site_group *group) {
    const size_t size = group->projection.factor.arguments[group->projection.outcome].size;
    for (size_t row = 0; row < fg_site_count(group); row++) {
        if (model->component.network->sizes[fg_outcome_node(group, row)] < size) {
            return decline(model, group, "part of an outcome is missing");
        }
    }
    return FG_OK;
}

/* A predicted number has two moments; draws if its type gives them; and quantiles if it is a count.
 */
static fg_status check_counts(const fg_ep_model *model, const fg_site_group *group) {
    const fg_query *query = model->component.problem->query;
    const bool answers =
        query->goal == FG_FIND_DRAWS
            ? group->projection.factor.type->draw != NULL
            : query->quantile_count == 0 || fg_counts_outcomes(&group->projection.factor);
    for (size_t row = 0; !answers && row < fg_site_count(group); row++) {
        if (fg_node_wanted(&model->component, fg_outcome_node(group, row))) {
            return decline(model, group, "its missing outcomes have only a mean and a covariance");
        }
    }
    return FG_OK;
}

/* A robust one has two moments, if it is one number. */
static fg_status check_readings(const fg_ep_model *model, const fg_site_group *group) {
    const fg_query *query = model->component.problem->query;
    const fg_factor *factor = &group->projection.factor;
    const bool answers =
        !fg_is_robust(factor) || (factor->arguments->size == 1 && query->quantile_count == 0 &&
                                  query->goal != FG_FIND_DRAWS);
    return answers || group->is_idle
               ? FG_OK
               : decline(model, group, "its missing readings have only a mean and a variance");
}

/* Unasked, it takes the factors that give probabilities to states or counts, robust regressions,
 * and noise that follows an unknown array, whose joint mode is biased. Another density
 * may be sharp or have several modes, and its mode is then the safer answer. */
static fg_status check_group(const fg_ep_model *model, const fg_site_group *group) {
    const fg_factor *factor = &group->projection.factor;
    const bool is_safe = factor->arguments->states > 0 || fg_counts_outcomes(factor) ||
                         (fg_is_robust_group(group) && fg_crowding(model) >= robust_crowding) ||
                         group->projection.has_own_noise;
    if (!is_safe && model->component.problem->query->method == FG_METHOD_AUTO) {
        return decline(model, group, "it is a density, and `method` did not ask for this");
    }
    if (!fg_is_predictive(group) || fg_outcome_states(group) > 0) {
        return FG_OK;
    }
    FG_TRY(check_whole(model, group));
    return (fg_is_reading(factor) ? check_readings : check_counts)(model, group);
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    fg_ep_model *model;
    const fg_status status = fg_ep_outline(component, &model);
    analysis->plan = model;
    FG_TRY(status);
    for (size_t i = 0; i < model->group_count; i++) {
        FG_TRY(check_group(model, &model->groups[i]));
    }
    FG_TRY(fg_ep_plan(model));
    analysis->work = USUAL_SWEEPS * model->work;
    analysis->bytes = fg_sparse_bytes(model->plan) + BYTES_PER_SITE * (double)model->site_count;
    return FG_OK;
}

static bool wants_real_nodes(const fg_ep_model *model) {
    bool wants = model->component.problem->query->goal == FG_FIND_DRAWS;
    for (uint32_t node = 0; node < model->network.node_count && !wants; node++) {
        wants = fg_node_wanted(&model->component, model->nodes[node]);
    }
    return wants;
}

fg_status fg_ep_resume(const void *plan, fg_ep_memory *memory, fg_arena *scratch,
                       fg_outcome *outcome) {
    fg_ep_model *model = (fg_ep_model *)plan; /* made for this run alone */
    fg_ep_response response = {0};
    FG_TRY(fg_ep_fill(model));
    FG_TRY(fg_ep_iterate(model, memory, outcome));
    if (!outcome->converged && !memory && (fg_has_robust_noise(model) || fg_has_own_noise(model)) &&
        model->component.problem->query->method == FG_METHOD_AUTO &&
        !fg_out_of_time(model->context)) {
        return FG_FAIL(&model->context->error, FG_DECLINED,
                       "the noise gives the density several modes");
    }
    if (outcome->undefined && !outcome->converged) {
        return fg_give_nothing(&model->component);
    }
    FG_TRY(outcome->converged && !outcome->undefined && wants_real_nodes(model)
               ? fg_ep_respond(model, (memory ? spare_work_of_many : spare_work) / model->work,
                               scratch, &response)
               : FG_OK);
    return model->component.problem->query->goal == FG_FIND_DRAWS
               ? fg_ep_give_draws(model, &response, outcome->seed, scratch)
               : fg_ep_give_marginals(model, &response, scratch);
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    (void)component;
    return fg_ep_resume(plan, NULL, scratch, outcome);
}

const fg_solver fg_ep_solver = {
    .name = "ep",
    .reason = "The model is linear and Gaussian but for factors on a few linear combinations, so "
              "expectation propagation matches their moments.",
    .free_energy = "ep",
    .method = FG_METHOD_EP,
    .kind = FG_FORM_NONE,
    .analyse = analyse,
    .run = run,
    .draw = run,
};
