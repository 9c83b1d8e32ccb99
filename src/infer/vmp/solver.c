/* Variational message passing, for conjugate priors on parameters. See model.h for the belief, and
 * ascent.h for how it is found. Its log Z is a lower bound on the true one.
 *
 * Where the parameters bear only on what is observed, one sweep gives the posterior itself. That is
 * an exact solver too, so that no approximation is tried before it. */
#include "base/memory.h"
#include "infer/vmp/answer.h"
#include "infer/vmp/start.h"

enum { USUAL_SWEEPS = 50 };

/* Whether a parameter is unknown: one with a conjugate belief, or a mean or coefficient by state.
 */
static bool has_parameters(const fg_component *component) {
    const fg_network *network = component->network;
    bool found = false;
    for (uint32_t term = 0; term < network->term_count && !found;
         term = fg_end_of_plate(network, term)) {
        const fg_plate *plate = fg_plate_of(component, term);
        const fg_factor *factor = plate->batch.factor;
        if (plate->form.kind != FG_FORM_NONE) {
            continue;
        }
        found = factor->type->conjugacy && fg_is_law(factor->type->conjugacy(factor).family);
        for (int port = 0; port < plate->form.port_count; port++) {
            found |= factor->arguments[plate->form.ports[port].argument].by_state;
        }
    }
    return found;
}

/* Leaves, and the entries off a matrix's diagonal, have only a Gaussian's quantiles. */
static bool has_rough_quantiles(const fg_vmp_model *model) {
    const fg_component *component = model->component;
    bool found = false;
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        const fg_conjugate *c = fg_vmp_conjugate(model, node);
        found |=
            fg_node_wanted(component, node) && (c ? !fg_is_proportions(c->family) && c->side > 1
                                                  : model->nodes[node].role == FG_VMP_LEAF);
    }
    return found && component->problem->query->quantile_count > 0;
}

static bool is_exact(const fg_vmp_model *model) {
    return !model->is_coupled && !model->has_rough_predictions && !has_rough_quantiles(model);
}

static fg_status decline(const fg_component *component, const char *why) {
    return FG_FAIL(&component->problem->context->error, FG_DECLINED, "%s", why);
}

static fg_status make_plan(const fg_component *component, fg_analysis *analysis) {
    fg_vmp *vmp;
    const fg_status status = fg_vmp_new(component, &vmp);
    analysis->plan = vmp;
    FG_TRY(status);
    analysis->work = vmp->work * (vmp->model.is_coupled ? USUAL_SWEEPS : 1);
    analysis->bytes = (double)vmp->arena.bytes + vmp->states.analysis.bytes;
    return FG_OK;
}

/* Unasked, it leaves switches among known parameters to methods that keep more of their coupling.
 */
static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    return component->problem->query->method == FG_METHOD_VMP || has_parameters(component)
               ? make_plan(component, analysis)
               : decline(component, "no parameter has a conjugate prior");
}

/* Whether all nodes but the parameters are barren, which the model shows before any row is read. */
static fg_status is_all_observed(const fg_component *component, fg_arena *scratch, bool *observed) {
    const fg_network *network = component->network;
    fg_vmp_model model;
    FG_TRY(fg_vmp_model_init(component, scratch, &model));
    size_t settled = model.conjugate_count;
    for (uint32_t term = 0; term < network->term_count; term++) {
        settled += model.children[term] != FG_VMP_NONE;
    }
    *observed = settled == network->node_count;
    fg_arena_free(scratch);
    return FG_OK;
}

static fg_status analyse_closed_form(const fg_component *component, fg_analysis *analysis) {
    bool observed = false;
    FG_TRY(has_parameters(component) ? is_all_observed(component, analysis->scratch, &observed)
                                     : FG_OK);
    FG_TRY(observed ? make_plan(component, analysis) : FG_OK);
    return observed && is_exact(&((const fg_vmp *)analysis->plan)->model)
               ? FG_OK
               : decline(component, "the posterior has no closed form");
}

static bool wants_spread(const fg_vmp_model *model) {
    bool wants = false;
    for (uint32_t node = 0; node < model->component->network->node_count && !wants; node++) {
        wants =
            model->nodes[node].role != FG_VMP_DISCRETE && fg_node_wanted(model->component, node);
    }
    return wants;
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    (void)scratch;
    fg_vmp *vmp = (fg_vmp *)plan; /* made for this run alone */
    const fg_vmp_model *model = &vmp->model;
    const fg_query *query = component->problem->query;
    /* A sample's seed leaves the start alone, so that a mixture's components keep their order. */
    FG_TRY(fg_vmp_start(vmp, outcome->seed ^ (query->goal == FG_FIND_DRAWS ? query->seed : 0)));
    FG_TRY(fg_vmp_ascend(vmp, query->sweeps.max_sweeps, query->sweeps.tolerance, true, outcome));
    fg_vmp_response response = {0};
    FG_TRY(model->is_coupled && wants_spread(model) ? fg_vmp_respond(vmp, outcome, &response)
                                                    : FG_OK);
    FG_TRY(query->goal == FG_FIND_DRAWS ? fg_vmp_give_draws(vmp, &response, ~outcome->seed)
                                        : fg_vmp_give_marginals(vmp, &response));
    outcome->log_z = vmp->bound;
    outcome->exact = is_exact(model);
    outcome->reason = model->is_coupled ? NULL : fg_conjugate_solver.reason;
    return FG_OK;
}

const fg_solver fg_vmp_solver = {
    .name = "vmp",
    .reason = "The parameters have conjugate priors, so variational message passing takes them as "
              "independent of the real and the discrete unknowns, which it solves exactly in turn; "
              "linear response then restores their covariances.",
    .free_energy = "variational",
    .method = FG_METHOD_VMP,
    .kind = FG_FORM_NONE,
    .analyse = analyse,
    .run = run,
    .draw = run,
};

const fg_solver fg_conjugate_solver = {
    .name = "conjugate",
    .reason = "The priors are conjugate, so their posteriors have a closed form.",
    .method = FG_METHOD_EXACT,
    .kind = FG_FORM_NONE,
    .analyse = analyse_closed_form,
    .run = run,
    .draw = run,
};
