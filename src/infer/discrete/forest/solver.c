/* The exact solver for a discrete network without loops. */
#include "infer/solver.h"
#include "infer/discrete/forest/forest.h"

static fg_status solve(const fg_component *component, const void *plan, fg_arena *scratch,
                       fg_outcome *outcome) {
    const fg_goal goal = component->problem->query->goal;
    fg_forest f = {.component = component,
                   .network = component->network,
                   .context = component->problem->context,
                   .peeling = plan,
                   .maximises = goal == FG_FIND_BEST,
                   .is_leaf = FG_ZEROS(scratch, bool, component->network->node_count)};
    FG_TRY(fg_products_open(component, scratch, &f.products));
    FG_TRY(fg_forest_pass_inward(&f));
    outcome->log_z = (double)f.products.log_scale;
    return goal == FG_FIND_MARGINALS ? fg_forest_give_marginals(&f)
                                     : fg_forest_give_draws(&f, outcome->seed, scratch);
}

static bool has_small_tables(const fg_network *network) {
    bool small = true;
    for (uint32_t term = 0; term < network->term_count && small; term++) {
        double entries = 1;
        for (uint32_t i = network->first_edge[term]; i < network->first_edge[term + 1]; i++) {
            entries *= network->sizes[network->edge_node[i]];
        }
        small = entries <= FG_BRANCH_ENTRIES && fg_arity(network, term) <= FG_BRANCH_EDGES;
    }
    return small;
}

/* The plan is the peeling, followed by its arrays. */
static fg_status plan_turns(fg_context *context, const fg_network *network, void **plan) {
    const size_t turns = fg_most_turns(network);
    FG_TRY(turns < network->node_count && has_small_tables(network) ? FG_OK : FG_DECLINED);
    fg_peeling *peeling = *plan =
        fg_shared_new(context, sizeof *peeling + 2 * turns * sizeof(uint32_t), NULL);
    if (!peeling) {
        return context->error.status;
    }
    peeling->terms = (uint32_t *)(peeling + 1);
    peeling->parent_edges = peeling->terms + turns;
    return fg_peel(context, network, peeling);
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    fg_context *context = component->problem->context;
    const fg_network *network = component->network;
    const fg_status status = plan_turns(context, network, &analysis->plan);
    FG_TRY(status == FG_DECLINED ? FG_FAIL(&context->error, status, "it is no tree of small tables")
                                 : status);
    analysis->work = 2.0 * FG_FOREST_WORK_PER_TERM * network->term_count;
    size_t numbers = network->node_count;
    for (uint32_t node = 0; node < network->node_count; node++) {
        numbers += network->sizes[node];
    }
    analysis->bytes = (double)(numbers * sizeof(double));
    return FG_OK;
}

const fg_solver fg_forest_solver = {
    .name = "junction_tree",
    .reason = "The variables are discrete, and there are no loops.",
    .method = FG_METHOD_EXACT,
    .kind = FG_FORM_TABLE,
    .analyse = analyse,
    .run = solve,
    .best = solve,
    .draw = solve,
};
