#include "infer/trees/peeling.h"

#include "base/sets.h"

#define PEELED UINT32_MAX

/* A forest has fewer edges than it has nodes and terms together. */
static bool has_few_edges(const fg_network *network) {
    return fg_most_turns(network) < network->node_count;
}

static bool has_no_loop(const fg_network *network, uint32_t *joined) {
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t *nodes = network->edge_node + network->first_edge[term];
        for (uint32_t i = 1; i < fg_arity(network, term); i++) {
            if (fg_sets_root(joined, nodes[0]) == fg_sets_root(joined, nodes[i])) {
                return false;
            }
            fg_sets_join(joined, nodes[0], nodes[i]);
        }
    }
    return true;
}

fg_status fg_is_forest(fg_context *context, const fg_network *network, bool *forest) {
    *forest = false;
    if (!has_few_edges(network)) {
        return FG_OK;
    }
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    uint32_t *joined = fg_sets_new(&scratch, network->node_count);
    const fg_status status = scratch.status;
    *forest = status == FG_OK && has_no_loop(network, joined);
    fg_arena_free(&scratch);
    return status;
}

typedef struct {
    uint32_t degree; /* its terms of several edges that have yet to have their turn, or PEELED */
    uint32_t terms;  /* their XOR: so the term itself, when one is left */
} node_links;

/* Returns how many terms have several edges. */
static uint32_t link_nodes(const fg_network *network, node_links *links) {
    uint32_t count = 0;
    for (uint32_t term = 0; term < network->term_count; term++) {
        if (fg_arity(network, term) == 1) {
            continue;
        }
        count++;
        for (uint32_t i = network->first_edge[term]; i < network->first_edge[term + 1]; i++) {
            links[network->edge_node[i]].degree++;
            links[network->edge_node[i]].terms ^= term;
        }
    }
    return count;
}

/* Gives the term its turn if it has one node left, which it returns; otherwise PEELED. */
static uint32_t take_turn(const fg_network *network, uint32_t term, node_links *links,
                          fg_peeling *peeling) {
    uint32_t parent_edge = 0;
    uint32_t left = 0;
    const uint32_t *edges = &network->first_edge[term];
    for (uint32_t edge = edges[0]; edge < edges[1] && left < 2; edge++) {
        if (links[network->edge_node[edge]].degree != PEELED) {
            parent_edge = edge;
            left++;
        }
    }
    if (left != 1) {
        return PEELED;
    }
    if (peeling->parent_edges) {
        peeling->parent_edges[peeling->count] = parent_edge;
    }
    peeling->terms[peeling->count++] = term;
    const uint32_t parent = network->edge_node[parent_edge];
    links[parent] = (node_links){links[parent].degree - 1, links[parent].terms ^ term};
    return parent;
}

/* From the last node to the first, going back for each that this turns into a leaf. */
static fg_status peel_in(fg_arena *scratch, const fg_network *network, fg_peeling *peeling) {
    node_links *links = FG_ZEROS(scratch, node_links, network->node_count);
    FG_TRY(scratch->status);
    const uint32_t turns = link_nodes(network, links);
    peeling->count = 0;
    for (uint32_t reached = network->node_count; reached-- > 0;) {
        for (uint32_t node = reached;
             node != PEELED && node >= reached && links[node].degree == 1;) {
            links[node].degree = PEELED;
            node = take_turn(network, links[node].terms, links, peeling);
        }
    }
    return peeling->count == turns ? FG_OK : FG_DECLINED;
}

fg_status fg_peel(fg_context *context, const fg_network *network, fg_peeling *peeling) {
    FG_TRY(has_few_edges(network) ? fg_spend(context, 5 * fg_network_size(network)) : FG_DECLINED);
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = peel_in(&scratch, network, peeling);
    fg_arena_free(&scratch);
    return status;
}
