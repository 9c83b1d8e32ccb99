#include "infer/gaussian/plan.h"

#include "base/cache.h"
#include "base/memory.h"
#include "infer/gaussian/ordering.h"

/* The means, and the few like them that a solve keeps. */
enum { NUMBERS_PER_UNKNOWN = 4 };

static fg_status number_unknowns(const fg_network *network, fg_sparse_plan *plan) {
    uint32_t *first = FG_TAKE(&plan->arena, uint32_t, (size_t)network->node_count + 1);
    FG_TRY(plan->arena.status);
    size_t count = 0;
    for (uint32_t node = 0; node < network->node_count; node++) {
        first[node] = (uint32_t)count;
        count += network->sizes[node];
    }
    if (count > INT32_MAX) {
        return FG_FAIL(plan->arena.error, FG_TOO_EXPENSIVE, "there are over two billion unknowns");
    }
    plan->unknown_count = first[network->node_count] = (uint32_t)count;
    plan->first_unknown = first;
    for (uint32_t term = 0; term < network->term_count; term++) {
        plan->widest_term = fg_max_size(plan->widest_term, fg_term_unknowns(network, term));
    }

    /* Asked now, since ordering a term's nodes takes as long as filling in its front. */
    const double bytes =
        2.0 * sizeof(double) * (double)plan->widest_term * (double)plan->widest_term;
    if (bytes > (double)fg_budget_limit(plan->arena.budget)) {
        return FG_FAIL(
            plan->arena.error, FG_TOO_EXPENSIVE,
            "one factor joins %zu unknowns, which needs %.0f MB; build it up through partial sums",
            plan->widest_term, bytes / 1e6);
    }
    return FG_OK;
}

static fg_status make_plan(fg_context *context, const fg_network *network, const fg_order *given,
                           fg_sparse_plan *plan) {
    FG_TRY(number_unknowns(network, plan));
    uint32_t *order = FG_TAKE(&plan->arena, uint32_t, network->node_count);
    FG_TRY(plan->arena.status);
    if (given) {
        memcpy(order, given->nodes, network->node_count * sizeof *order);
        plan->updates = given->updates;
    } else {
        FG_TRY(fg_order_nodes(context, network, order, &plan->updates));
    }
    plan->order = order;
    FG_TRY(fg_plan_simplicial(context, network, plan));
    return plan->simplicial ? FG_OK
                            : fg_plan_frontal(context, network, plan, &plan->arena, &plan->frontal);
}

static fg_key key_of(const fg_network *network, const fg_order *order) {
    const size_t term_count = network->term_count;
    fg_key key = fg_key_start("gaussian elimination");
    key = order ? fg_key_mix(key, order->nodes, network->node_count * sizeof(uint32_t)) : key;
    key = fg_key_mix(key, network->sizes, network->node_count * sizeof(uint32_t));
    key = fg_key_mix(key, network->first_edge, (term_count + 1) * sizeof(uint32_t));
    return fg_key_mix(key, network->edge_node, network->first_edge[term_count] * sizeof(uint32_t));
}

static void finish_plan(void *plan) {
    fg_arena_free(&((fg_sparse_plan *)plan)->arena);
}

fg_status fg_plan_in_order(fg_context *context, const fg_network *network, const fg_order *order,
                           const fg_sparse_plan **plan) {
    const fg_key key = key_of(network, order);
    *plan = fg_cache_find(context->cache, key);
    if (*plan) {
        return FG_OK;
    }
    fg_sparse_plan *made = fg_shared_new(context, sizeof *made, finish_plan);
    if (!made) {
        return context->error.status;
    }
    fg_arena_init(&made->arena, context);
    const fg_status status = make_plan(context, network, order, made);
    if (status != FG_OK) {
        fg_release(made);
        return status;
    }
    fg_cache_keep(context->cache, key, made, sizeof *made + made->arena.bytes);
    *plan = made;
    return FG_OK;
}

fg_status fg_sparse_analyse(fg_context *context, const fg_network *network,
                            const fg_sparse_plan **plan) {
    return fg_plan_in_order(context, network, NULL, plan);
}

const uint32_t *fg_sparse_first_unknowns(const fg_sparse_plan *plan) {
    return plan->first_unknown;
}

double fg_sparse_work(const fg_sparse_plan *plan) {
    return 2 * (plan->simplicial ? plan->simplicial->work : plan->frontal->work);
}

double fg_sparse_bytes(const fg_sparse_plan *plan) {
    const double factor =
        plan->simplicial ? fg_simplicial_numbers(plan->simplicial) : plan->frontal->numbers;
    return sizeof(double) * (factor + NUMBERS_PER_UNKNOWN * (double)plan->unknown_count);
}
