#include "infer/discrete/forest_plan.h"

#include "base/memory.h"

#define PEELED UINT32_MAX

typedef struct {
    uint32_t degree; /* its terms that have yet to send, or PEELED */
    uint32_t terms;  /* their XOR: so the term itself, when one is left */
} node_links;

static bool may_be_forest(const fg_network *network) {
    const uint32_t *first = network->first_edge;
    bool fits = first[network->term_count] - network->term_count < network->node_count;
    for (uint32_t term = 0; term < network->term_count && fits; term++) {
        double entries = 1;
        for (uint32_t edge = first[term]; edge < first[term + 1]; edge++) {
            entries *= network->sizes[network->edge_node[edge]];
        }
        fits = entries <= FG_FOREST_ENTRIES && first[term + 1] - first[term] <= FG_FOREST_EDGES;
    }
    return fits;
}

/* Puts the term next in the order if it has one node left, which it returns; otherwise PEELED. */
static uint32_t send_if_ready(const fg_network *network, uint32_t term, node_links *links,
                              fg_forest_plan *plan) {
    fg_sending next = {term, 0};
    uint32_t left = 0;
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        if (links[network->edge_node[edge]].degree != PEELED) {
            next.edge = edge;
            left++;
        }
    }
    if (left != 1) {
        return PEELED;
    }
    plan->order[plan->count++] = next;
    const uint32_t parent = network->edge_node[next.edge];
    links[parent] = (node_links){links[parent].degree - 1, links[parent].terms ^ term};
    return parent;
}

/* From the last node to the first, going back for each that this turns into a leaf. */
static fg_status peel(const fg_network *network, fg_arena *scratch, fg_forest_plan *plan) {
    node_links *links = FG_ZEROS(scratch, node_links, network->node_count);
    FG_TRY(scratch->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        for (uint32_t i = network->first_edge[term]; i < network->first_edge[term + 1]; i++) {
            links[network->edge_node[i]].degree++;
            links[network->edge_node[i]].terms ^= term;
        }
    }
    for (uint32_t term = 0; term < network->term_count; term++) {
        if (network->first_edge[term + 1] - network->first_edge[term] == 1) {
            send_if_ready(network, term, links, plan);
        }
    }
    for (uint32_t reached = network->node_count; reached-- > 0;) {
        for (uint32_t node = reached;
             node != PEELED && node >= reached && links[node].degree == 1;) {
            links[node].degree = PEELED;
            node = send_if_ready(network, links[node].terms, links, plan);
        }
    }
    return plan->count == network->term_count ? FG_OK : FG_DECLINED;
}

fg_status fg_plan_forest(fg_context *context, const fg_network *network, fg_forest_plan **made) {
    FG_TRY(may_be_forest(network) ? fg_spend(context, 5 * fg_network_size(network)) : FG_DECLINED);
    fg_forest_plan *plan =
        fg_shared_new(context, sizeof *plan + network->term_count * sizeof(fg_sending), NULL);
    if (!plan) {
        return context->error.status;
    }
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = peel(network, &scratch, plan);
    fg_arena_free(&scratch);
    if (status != FG_OK) {
        fg_release(plan);
        return status;
    }
    *made = plan;
    return FG_OK;
}
