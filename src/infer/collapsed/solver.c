/* Importance sampling of the few dozen unknowns that stand between a component and an exact solver,
 * with that solver run at each point. It goes on where the grid leaves off, and has a nested
 * variant as that does. Here is when each variant is worth its cost. */
#include "infer/collapsed/answer.h"
#include "infer/collapsed/hills.h"
#include "infer/grid/repeats.h"

enum { TERMS_PER_PARAMETER = 8, SMALL_MIXTURE = 8, STATES_PER_PARAMETER = 200 };

static const fg_grid_choice all_obstacles = {.is_sampled = true};
static const fg_grid_choice hyperparameters = {.is_sampled = true, .is_nested = true};

/* The solvers after this one may be several standard deviations off, so a long wait is borne. */
static const double bearable_work = 6e10;

/* Where they are only a fraction of one off. */
static const double small_work = 1e8;

/* The same, where they are not quick either. */
static const double modest_work = 5e8;

/* What lies off the grid, leaving predictions out. */
typedef struct {
    size_t numbers;
    bool is_discrete;
} rest;

static fg_status measure_rest(const fg_grid_layout *layout, fg_arena *scratch, rest *found) {
    const fg_network *network = layout->component->network;
    bool *is_coupled = FG_ZEROS(scratch, bool, network->node_count);
    FG_TRY(scratch->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1];
             edge++) {
            is_coupled[network->edge_node[edge]] |= layout->class_of[term] == FG_TERM_COUPLED;
        }
    }
    *found = (rest){0};
    for (uint32_t node = 0; node < network->node_count; node++) {
        if (is_coupled[node] && layout->places[node] == FG_NOTHING && !layout->is_count[node]) {
            found->numbers += network->sizes[node];
            found->is_discrete |=
                fg_state_of_node(layout->component, node)->variable->domain == FG_DISCRETE;
        }
    }
    return FG_OK;
}

static fg_status decline(const fg_component *component) {
    return FG_FAIL(&component->problem->context->error, FG_DECLINED, "sampling would gain nothing");
}

static fg_status weigh(fg_grid_layout *layout, fg_analysis *analysis) {
    const fg_component *component = layout->component;
    fg_point_cost cost;
    FG_TRY(fg_find_repeats(layout, analysis->scratch));
    FG_TRY(fg_cost_of_point(layout, analysis->scratch, &cost));
    FG_TRY(cost.takes_laplace ? fg_give_way(component, FG_INNER_MODE) : FG_OK);
    const double work = cost.work;
    const fg_query usual = fg_query_default();
    const double total = layout->siblings * fg_sampling_work(layout->dimension, work, &usual);
    analysis->work = fg_sampling_work(layout->dimension, work, component->problem->query);
    analysis->bytes = (double)(sizeof(double) * fg_most_points(work, component->problem->query)) *
                      (layout->dimension + 4);
    FG_TRY(total > FG_PATIENT_WORK ? fg_give_way(component, FG_AMPLE_DATA) : FG_OK);
    FG_TRY(total > FG_PATIENT_WORK && fg_has_much_data(layout)
               ? fg_give_way(component, FG_MUCH_DATA)
               : FG_OK);
    return total > bearable_work ? FG_FAIL(&component->problem->context->error, FG_DECLINED,
                                           "sampling would take about %.3g s", total / 1e9)
                                 : FG_OK;
}

/* As against states, each of which is read by a few factors. */
static bool samples_parameters(const fg_grid_layout *layout) {
    bool does =
        layout->class_sizes[FG_TERM_COUPLED] >= TERMS_PER_PARAMETER * (size_t)layout->node_count;
    for (int i = 0; i < layout->node_count; i++) {
        does |= fg_state_of_node(layout->component, layout->nodes[i])->variable->domain != FG_REAL;
    }
    return does;
}

/* It is sampled in a moment, and has too little data for its skew to be left out. */
static bool is_small_mixture(const fg_grid_layout *layout, rest others) {
    return others.is_discrete && layout->dimension <= SMALL_MIXTURE && samples_parameters(layout) &&
           others.numbers < STATES_PER_PARAMETER * (size_t)layout->dimension &&
           layout->siblings < FG_MANY_SIBLINGS && !layout->component->problem->query->gradient;
}

/* Unless parameters shape much that is summed out, the joint mode is near the mass and Laplace's
 * method does well. It finds the best assignment too, unless some of that is discrete. */
static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    const bool is_for_best = component->problem->query->goal == FG_FIND_BEST;
    fg_grid_layout layout;
    rest others;
    FG_TRY(fg_outline_grid(component, all_obstacles, analysis->scratch, &layout));
    FG_TRY(measure_rest(&layout, analysis->scratch, &others));
    const bool gains = others.is_discrete || (2 * others.numbers > (size_t)layout.dimension &&
                                              samples_parameters(&layout) && !is_for_best);
    FG_TRY(layout.dimension > FG_MOST_AXES && gains ? FG_OK : decline(component));
    const fg_strain strain = others.is_discrete ? FG_MANY_CHOICES : FG_NEARLY_GAUSSIAN;
    const fg_status outdoes_mean_field =
        is_small_mixture(&layout, others) ? fg_would_take(&fg_vmp_solver, component) : FG_DECLINED;
    FG_TRY(outdoes_mean_field == FG_DECLINED ? fg_give_way(component, strain) : outdoes_mean_field);
    return weigh(&layout, analysis);
}

static fg_status analyse_nested(const fg_component *component, fg_analysis *analysis) {
    fg_grid_layout layout;
    FG_TRY(fg_outline_grid(component, hyperparameters, analysis->scratch, &layout));
    FG_TRY(layout.dimension > FG_MOST_AXES ? FG_OK : decline(component));
    return weigh(&layout, analysis);
}

/* As against Gaussian noise, for which least squares is what users expect. */
static bool has_likelihood(const fg_grid_layout *layout) {
    bool has = false;
    for (size_t i = 0; i < layout->slices.count; i++) {
        const fg_slice *slice = &layout->slices.items[i];
        const fg_factor *factor = slice->plate.batch.factor;
        has |= slice->plate.form.kind == FG_FORM_NONE && !slice->wirings->nodes &&
               (factor->type->predict || factor->arguments->states > 0);
    }
    return has;
}

/* What `keep` has left of a long array is solved at every append, and as the whole would be. */
static bool is_window(const fg_component *component) {
    bool is = false;
    for (uint32_t node = 0; node < component->network->node_count && !is; node++) {
        is = fg_state_of_node(component, node)->variable->folded > 0;
    }
    return is;
}

/* On little data, a likelihood skews the posterior by up to half a standard deviation. */
static fg_status analyse_small(const fg_component *component, fg_analysis *analysis) {
    fg_grid_layout layout;
    FG_TRY(fg_outline_grid(component, all_obstacles, analysis->scratch, &layout));
    const bool gains = layout.dimension > FG_MOST_AXES && has_likelihood(&layout) &&
                       !fg_has_much_data(&layout) && !is_window(component);
    FG_TRY(gains ? weigh(&layout, analysis) : decline(component));
    return layout.siblings * analysis->work < small_work ? FG_OK : decline(component);
}

/* A mode at each point of a nested grid is off by up to half a standard deviation too. But it copes
 * better with a group and its spread, and its F is smooth for training. */
static fg_status analyse_whole(const fg_component *component, fg_analysis *analysis) {
    fg_grid_layout layout, nested;
    fg_point_cost cost;
    FG_TRY(component->problem->query->gradient ? decline(component) : FG_OK);
    FG_TRY(fg_outline_grid(component, (fg_grid_choice){.is_nested = true}, analysis->scratch,
                           &nested));
    FG_TRY(fg_outline_grid(component, all_obstacles, analysis->scratch, &layout));
    FG_TRY(layout.dimension > FG_MOST_AXES && layout.funnel == 0 && !is_window(component)
               ? FG_OK
               : decline(component));
    FG_TRY(fg_cost_of_point(&nested, analysis->scratch, &cost));
    FG_TRY(cost.takes_laplace && !fg_has_much_data(&layout) ? fg_give_way(component, FG_INNER_MODE)
                                                            : decline(component));
    FG_TRY(weigh(&layout, analysis));
    return layout.siblings * analysis->work < modest_work ? FG_OK : decline(component);
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    (void)plan;
    return fg_answer_by_sampling(component, all_obstacles, false, scratch, outcome);
}

static fg_status run_or_decline(const fg_component *component, const void *plan, fg_arena *scratch,
                                fg_outcome *outcome) {
    (void)plan;
    return fg_answer_by_sampling(component, all_obstacles, true, scratch, outcome);
}

static fg_status run_nested(const fg_component *component, const void *plan, fg_arena *scratch,
                            fg_outcome *outcome) {
    (void)plan;
    return fg_answer_by_sampling(component, hyperparameters, false, scratch, outcome);
}

const fg_solver fg_collapsed_solver = {
    .name = "collapsed",
    .reason =
        "Up to a few dozen continuous unknowns are sampled by importance, with all the others "
        "solved exactly at each point.",
    .free_energy = "monte_carlo",
    .method = FG_METHOD_AUTO,
    .kind = FG_FORM_NONE,
    .analyse = analyse,
    .run = run,
    .best = run,
    .draw = run,
};

const fg_solver fg_collapsed_nested_solver = {
    .name = "nested",
    .reason = "The hyperparameters are sampled by importance, and at each point the other "
              "unknowns get a closed form, expectation propagation or Laplace's approximation.",
    .free_energy = "monte_carlo",
    .method = FG_METHOD_AUTO,
    .kind = FG_FORM_NONE,
    .analyse = analyse_nested,
    .run = run_nested,
    .draw = run_nested,
};

const fg_solver fg_collapsed_small_solver = {
    .name = "collapsed",
    .reason = "Up to a few dozen continuous unknowns have too little data to be Gaussian, and are "
              "sampled by importance.",
    .free_energy = "monte_carlo",
    .method = FG_METHOD_AUTO,
    .kind = FG_FORM_NONE,
    .analyse = analyse_small,
    .run = run,
    .draw = run,
};

const fg_solver fg_collapsed_whole_solver = {
    .name = "collapsed",
    .reason =
        "Up to a few dozen continuous unknowns are not Gaussian even once their noise is known, "
        "and are sampled by importance.",
    .free_energy = "monte_carlo",
    .method = FG_METHOD_AUTO,
    .kind = FG_FORM_NONE,
    .analyse = analyse_whole,
    .run = run_or_decline,
    .draw = run_or_decline,
};
