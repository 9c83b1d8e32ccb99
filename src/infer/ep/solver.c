/* Expectation propagation: for linear-Gaussian networks with other factors on a few linear
 * projections of their unknowns. */
#include "base/memory.h"
#include "infer/ep/answers.h"
#include "infer/ep/sweeps.h"

enum { USUAL_SWEEPS = 12, WORK_PER_SITE = 400, BYTES_PER_SITE = 200 };

static fg_status decline(const fg_ep_model *model, const fg_site_group *group, const char *why) {
    return FG_FAIL(&model->context->error, FG_DECLINED,
                   "expectation propagation cannot take factor \"%.80s\": %s",
                   group->projection.factor.name, why);
}

/* A predicted number has two moments; draws if its type gives them; and quantiles if it is a count.
 */
static fg_status check_counts(const fg_ep_model *model, const fg_site_group *group) {
    const fg_component *component = model->component;
    const fg_query *query = component->problem->query;
    const fg_wiring *wiring = &group->projection.slice->wirings[group->projection.outcome];
    const size_t size = group->projection.factor.arguments[group->projection.outcome].size;
    const bool answers =
        query->goal == FG_FIND_DRAWS
            ? group->projection.factor.type->draw != NULL
            : query->quantile_count == 0 || fg_counts_outcomes(&group->projection.factor);
    for (size_t row = 0; row < fg_site_count(group); row++) {
        const uint32_t node = fg_wired_node(wiring, row);
        if (component->network->sizes[node] < size) {
            return decline(model, group, "part of an outcome is missing");
        }
        if (!answers && fg_node_wanted(component, node)) {
            return decline(model, group, "its missing outcomes have only a mean and a covariance");
        }
    }
    return FG_OK;
}

/* Unasked, it takes just the factors that give probabilities to states or counts. A density of real
 * numbers may be sharp or have several modes, and its mode is then the safer answer. */
static fg_status check_group(const fg_ep_model *model, const fg_site_group *group) {
    const fg_factor *factor = &group->projection.factor;
    const bool is_probability = factor->arguments->states > 0 || fg_counts_outcomes(factor);
    if (!is_probability && model->component->problem->query->method == FG_METHOD_AUTO) {
        return decline(model, group, "it is a density, and `method` did not ask for this");
    }
    return fg_is_predictive(group) && factor->arguments[group->projection.outcome].states == 0
               ? check_counts(model, group)
               : FG_OK;
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    fg_ep_model model;
    const fg_sparse_plan *plan;
    FG_TRY(fg_ep_outline(&model, component, analysis->scratch));
    for (size_t i = 0; i < model.group_count; i++) {
        FG_TRY(check_group(&model, &model.groups[i]));
    }
    FG_TRY(fg_sparse_analyse(model.context, &model.network, &plan));
    const double sites = (double)model.site_count;
    *analysis = (fg_analysis){.work = USUAL_SWEEPS * (fg_sparse_work(plan) + WORK_PER_SITE * sites),
                              .bytes = fg_sparse_bytes(plan) + BYTES_PER_SITE * sites,
                              .plan = (void *)plan};
    return FG_OK;
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    fg_ep_model model;
    FG_TRY(fg_ep_outline(&model, component, scratch));
    FG_TRY(fg_ep_fill(&model, plan, scratch));
    FG_TRY(fg_ep_iterate(&model, outcome));
    if (outcome->undefined && !outcome->converged) {
        return fg_give_nothing(component);
    }
    return component->problem->query->goal == FG_FIND_DRAWS
               ? fg_ep_give_draws(&model, outcome->seed, scratch)
               : fg_ep_give_marginals(&model, scratch);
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
