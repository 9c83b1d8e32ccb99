#include "infer/terms/nodes.h"

#include <math.h>

#include "infer/lower.h"

fg_status fg_give_count_quantiles(const fg_component *component, uint32_t node, size_t i,
                                  size_t count, const fg_count_law *laws, const double *weights) {
    const fg_query *query = component->problem->query;
    const fg_state *state = fg_state_of_node(component, node);
    const size_t element = fg_network_node(component->network, node).element;
    const size_t size = state->variable->size;
    size_t at = 0;
    while (state->values && (!isnan(state->values[element * size + at]) || i-- > 0)) {
        at++;
    }
    at = (element - state->marginals.first) * size + (state->values ? at : i);
    for (size_t k = 0; k < query->quantile_count; k++) {
        FG_TRY(fg_spend(component->problem->context, FG_COUNT_QUANTILE_WORK * (double)count));
        state->marginals.quantiles[at * query->quantile_count + k] =
            fg_count_quantile(count, laws, weights, query->quantiles[k]);
    }
    return FG_OK;
}

static uint64_t rank_of(fg_node node) {
    return (uint64_t)node.variable << 32 | node.element;
}

/* Nodes are in the order of their elements. */
uint32_t fg_node_of_element(const fg_component *component, fg_node element) {
    const fg_network *network = component->network;
    const uint64_t rank = rank_of(fg_representative(component->problem, element));
    uint32_t first = 0;
    for (uint32_t count = network->node_count; count > 1; count -= count / 2) {
        first += rank_of(fg_network_node(network, first + count / 2)) <= rank ? count / 2 : 0;
    }
    return rank_of(fg_network_node(network, first)) == rank ? first : FG_NOTHING;
}

const uint32_t *fg_node_degrees(const fg_network *network, fg_arena *arena) {
    uint32_t *degrees = FG_ZEROS(arena, uint32_t, network->node_count);
    for (uint32_t edge = 0; degrees && edge < network->first_edge[network->term_count]; edge++) {
        degrees[network->edge_node[edge]]++;
    }
    return degrees;
}
