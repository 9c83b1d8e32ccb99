#include "infer/gaussian/verdict.h"

bool fg_any_node_wanted(const fg_component *component) {
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        if (fg_node_wanted(component, node)) {
            return true;
        }
    }
    return false;
}

fg_loan fg_results_as_scratch(const fg_component *component) {
    const fg_network *network = component->network;
    const uint32_t id = fg_network_node(network, network->node_count / 2).variable;
    const fg_state *state = &component->problem->states[id];
    const fg_marginals *results = &state->marginals;
    size_t wanted = 0, unknowns = 0;
    for (uint32_t i = 0; results->mean && i < network->node_count; i++) {
        const fg_node node = fg_network_node(network, i);
        wanted += node.variable == id && node.element - results->first < results->count;
        unknowns += network->sizes[i];
    }
    const bool serves = wanted == results->count &&
                        unknowns <= results->count * state->variable->size + results->slack;
    return serves ? (fg_loan){{results->mean, results->cov}} : (fg_loan){0};
}

fg_status fg_judge_solution(const fg_component *component, const fg_solution *solution,
                            fg_outcome *outcome) {
    fg_arena *arena = component->problem->arena;
    if (solution->impossible_term != FG_NOTHING) {
        return fg_impossible(component->problem, fg_plate_of(component, solution->impossible_term),
                             fg_network_term(component->network, solution->impossible_term).row);
    }
    if (solution->flat_node != FG_NOTHING) {
        outcome->undefined = fg_arena_printf(
            arena, "nothing determines \"%s\", so Z is infinite; give it a prior or data",
            fg_name_node(component, solution->flat_node).text);
    } else if (solution->redundant_term != FG_NOTHING) {
        outcome->undefined = fg_arena_printf(
            arena,
            "the exact constraint of factor \"%s\" is redundant, as other constraints and data "
            "imply it, so Z is infinite; remove it or give it noise",
            fg_plate_of(component, solution->redundant_term)->batch.factor->name);
    }
    return arena->status;
}
