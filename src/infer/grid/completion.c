/* The best assignment of a model that Laplace's method would take but for some missing outcomes.
 *
 * It alternates between two remainders, neither of which can lower the density: the mode of the
 * continuous unknowns given the outcomes, and the likeliest outcomes given those. The first mode
 * leaves the outcomes out. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/grid/remainder.h"
#include "infer/lower.h"

enum { MOST_ROUNDS = 50 };

/* It points into itself, and so must not move. */
typedef struct {
    fg_problem problem; /* in which all of the component's variables are wanted */
    fg_component component;
    fg_grid_layout of_outcomes, of_others; /* by which nodes are given values */
    size_t width;
    double *values; /* of all nodes, wherever either layout has them */
    fg_remainder without, given, choice;
} completion;

static bool is_outcome(const fg_component *component, const uint32_t *degrees, uint32_t term,
                       uint32_t edge) {
    const fg_plate *plate = fg_plate_of(component, term);
    const uint32_t node = component->network->edge_node[edge];
    const uint32_t port = fg_edge_port(component, term, edge);
    return plate->form.kind == FG_FORM_NONE && degrees[node] == 1 &&
           plate->form.ports[port].argument == 0 &&
           (fg_state_of_node(component, node)->variable->domain == FG_DISCRETE ||
            fg_holds_counts(plate, port));
}

static fg_status lay_out(completion *c, fg_arena *arena) {
    const fg_network *network = c->component.network;
    const uint32_t *degrees = fg_node_degrees(network, arena);
    uint32_t *outcomes = FG_TAKE(arena, uint32_t, network->node_count);
    uint32_t *others = FG_TAKE(arena, uint32_t, network->node_count);
    uint8_t *class_of = FG_TAKE(arena, uint8_t, network->term_count);
    FG_TRY(arena->status);
    for (uint32_t node = 0; node < network->node_count; node++) {
        outcomes[node] = FG_NOTHING;
        others[node] = (uint32_t)c->width;
        c->width += fg_state_of_node(&c->component, node)->variable->size;
    }
    size_t count = 0;
    for (uint32_t term = 0; term < network->term_count; term++) {
        class_of[term] = FG_TERM_COUPLED;
        for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1];
             edge++) {
            const uint32_t node = network->edge_node[edge];
            if (is_outcome(&c->component, degrees, term, edge)) {
                class_of[term] = FG_TERM_PREDICTIVE;
                outcomes[node] = others[node];
                others[node] = FG_NOTHING;
                count++;
            }
        }
    }
    c->of_outcomes = (fg_grid_layout){&c->component, .places = outcomes, .is_nested = true,
                                      .class_of = class_of};
    c->of_others = (fg_grid_layout){&c->component, .places = others, .class_of = class_of};
    c->values = FG_ZEROS(arena, double, c->width);
    return count > 0 ? arena->status : FG_DECLINED;
}

static fg_status want_all(completion *c, fg_arena *arena) {
    fg_problem *problem = &c->problem;
    problem->states = fg_arena_copy(arena, problem->states, problem->state_count, sizeof(fg_state));
    FG_TRY(arena->status);
    for (uint32_t node = 0, last = FG_NOTHING; node < c->component.network->node_count; node++) {
        const uint32_t id = fg_network_node(c->component.network, node).variable;
        const fg_variable *variable = problem->states[id].variable;
        if (id != last) {
            problem->states[id].marginals =
                (fg_marginals){.count = variable->count,
                               .draws = FG_TAKE(arena, double, variable->count * variable->size)};
        }
        last = id;
    }
    return arena->status;
}

static const double *best_of(const completion *c, uint32_t node) {
    const fg_state *state = fg_state_of_node(&c->component, node);
    return state->marginals.draws +
           fg_network_node(c->component.network, node).element * state->variable->size;
}

/* Solves a remainder, and takes what it found as the values of the other layout. */
static fg_status take_turn(completion *c, fg_remainder *remainder, const fg_grid_layout *found,
                           double *log_density, bool *has_changed) {
    FG_TRY(fg_remainder_solve(remainder, c->values, 0, 0, log_density));
    if (isinf(*log_density)) {
        return FG_FAIL(&c->problem.context->error, FG_DECLINED,
                       "the unknowns that the missing outcomes follow from have no mode");
    }
    *has_changed = false;
    for (uint32_t node = 0; node < c->component.network->node_count; node++) {
        const size_t size = found->places[node] == FG_NOTHING
                                ? 0
                                : fg_state_of_node(&c->component, node)->variable->size;
        for (size_t i = 0; i < size; i++) {
            double *value = &c->values[found->places[node] + i];
            *has_changed |= *value != best_of(c, node)[i];
            *value = best_of(c, node)[i];
        }
    }
    return FG_OK;
}

static fg_status alternate(completion *c, fg_arena *arena, fg_outcome *outcome) {
    const unsigned fitted = 1U << FG_TERM_COUPLED;
    const unsigned predicted = 1U << FG_TERM_PREDICTIVE;
    FG_TRY(want_all(c, arena));
    FG_TRY(fg_remainder_open(&c->without, &c->of_outcomes, fitted, true, arena));
    FG_TRY(fg_remainder_open(&c->given, &c->of_outcomes, fitted | predicted, true, arena));
    FG_TRY(fg_remainder_open(&c->choice, &c->of_others, predicted, true, arena));
    c->given.query.sweeps = c->problem.query->sweeps;
    double unused;
    bool has_changed;
    FG_TRY(take_turn(c, &c->without, &c->of_others, &unused, &has_changed));
    FG_TRY(take_turn(c, &c->choice, &c->of_outcomes, &unused, &has_changed));
    outcome->sweeps = 0;
    do {
        FG_TRY(take_turn(c, &c->given, &c->of_others, &outcome->log_z, &has_changed));
        FG_TRY(take_turn(c, &c->choice, &c->of_outcomes, &unused, &has_changed));
    } while (++outcome->sweeps < MOST_ROUNDS && has_changed && !fg_out_of_time(c->problem.context));
    outcome->exact = false;
    outcome->converged = !has_changed && !c->given.is_unsettled;
    return FG_OK;
}

static void give_best(const completion *c, const fg_component *component) {
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        const fg_state *state = fg_state_of_node(component, node);
        const size_t element = fg_network_node(component->network, node).element;
        const size_t size = state->variable->size;
        if (fg_is_wanted(&state->marginals, element)) {
            memcpy(state->marginals.draws + (element - state->marginals.first) * size,
                   best_of(c, node), size * sizeof(double));
        }
    }
}

static fg_status find_best(const fg_component *component, const void *plan, fg_arena *scratch,
                           fg_outcome *outcome) {
    completion *c = FG_ZEROS(scratch, completion, 1);
    (void)plan;
    FG_TRY(scratch->status);
    c->problem = *component->problem;
    c->component = (fg_component){&c->problem, component->kind, NULL, component->network};
    FG_TRY(lay_out(c, scratch));
    const fg_status status = alternate(c, scratch, outcome);
    if (status == FG_OK) {
        give_best(c, component);
    }
    fg_remainder_close(&c->without);
    fg_remainder_close(&c->given);
    fg_remainder_close(&c->choice);
    return status;
}

const fg_solver fg_completion_solver = {
    .name = "laplace",
    .reason = "The continuous unknowns climb to their mode, in turn with the missing outcomes.",
    .free_energy = "laplace",
    .method = FG_METHOD_LAPLACE,
    .kind = FG_FORM_NONE,
    .best = find_best,
};
