/* Leaves are peeled off first, which disposes of chains, trees and hubs. What remains has loops,
 * and is ordered by approximate minimum degree, or by dissection where that does better. */
#include "infer/gaussian/ordering.h"

#include <limits.h>
#include <string.h>
#include <suitesparse/amd.h>

#include "base/cache.h"
#include "base/memory.h"
#include "infer/gaussian/dissection.h"

enum { WORK_PER_ITEM = 5, AMD_WORK_PER_LINK = 80 };

/* Dissection is tried where it takes a small share of the time that it may save. */
static const double least_updates_per_link = 1500;

#define PEELED UINT32_MAX

/* A node's links to those that have not been peeled. A term of over two nodes counts as two links
 * that stay. */
typedef struct {
    uint32_t count;
    uint32_t mixed; /* the XOR of their far ends: so the far end, once there is only one */
} links;

static void count_links(const fg_network *network, links *left) {
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t *nodes = &network->edge_node[network->first_edge[term]];
        const uint32_t count = network->first_edge[term + 1] - network->first_edge[term];
        for (uint32_t i = 0; count > 1 && i < count; i++) {
            left[nodes[i]].count += count == 2 ? 1 : 2;
            left[nodes[i]].mixed ^= count == 2 ? nodes[1 - i] : 0;
        }
    }
}

/* Lists nodes with at most one link left, while there are any, and then the others. Gives how many
 * are of the first kind. A chain goes from its oldest end. */
static fg_status peel_leaves(const fg_network *network, fg_arena *scratch, uint32_t *order,
                             uint32_t *peeled) {
    links *left = FG_ZEROS(scratch, links, network->node_count);
    FG_TRY(scratch->status);
    count_links(network, left);
    uint32_t count = 0;
    for (uint32_t start = 0; start < network->node_count; start++) {
        for (uint32_t node = start; node <= start && left[node].count <= 1;) {
            const links last = left[node];
            order[count++] = node;
            left[node].count = PEELED;
            if (last.count == 1) {
                left[last.mixed] =
                    (links){left[last.mixed].count - 1, left[last.mixed].mixed ^ node};
                node = last.mixed;
            }
        }
    }
    *peeled = count;
    for (uint32_t node = 0; count < network->node_count; node++) {
        if (left[node].count != PEELED) {
            order[count++] = node;
        }
    }
    fg_arena_free(scratch);
    return FG_OK;
}

/* The nodes that peeling leaves. */
typedef struct {
    const fg_network *network;
    uint32_t *nodes;
    uint32_t count;
} core;

typedef struct {
    double updates;
    int places[]; /* in the core's list */
} core_order;

/* amd_2 is the routine that allocates nothing itself. It spoils its graph, so it gets a copy. */
static fg_status order_by_degree(fg_context *context, const fg_adjacency *graph, fg_arena *scratch,
                                 core_order *order) {
    enum { SIZES, NEXT, HEADS, ELEMENTS, DEGREES, MARKS, ARRAYS };
    const size_t count = (size_t)graph->node_count;
    FG_TRY(fg_spend(context, AMD_WORK_PER_LINK * (double)graph->link_count));
    int *work[ARRAYS];
    for (int i = 0; i < ARRAYS; i++) {
        work[i] = FG_TAKE(scratch, int, count);
    }
    int *first = fg_arena_copy(scratch, graph->first, count, sizeof(int));
    int *degree = fg_arena_copy(scratch, graph->degree, count, sizeof(int));
    int *neighbours = FG_TAKE(scratch, int, graph->capacity);
    FG_TRY(scratch->status);
    memcpy(neighbours, graph->neighbours, graph->link_count * sizeof(int));
    double info[AMD_INFO];
    amd_2(graph->node_count, first, neighbours, degree, (int)fg_min_size(graph->capacity, INT_MAX),
          (int)graph->link_count, work[SIZES], work[NEXT], order->places, work[HEADS],
          work[ELEMENTS], work[DEGREES], work[MARKS], NULL, info);
    order->updates = info[AMD_NMULTSUBS_LDL];
    return FG_OK;
}

static fg_status find_core_order(fg_context *context, core rest, const fg_adjacency *graph,
                                 fg_arena *scratch, core_order *order) {
    FG_TRY(order_by_degree(context, graph, scratch, order));
    if (order->updates < least_updates_per_link * (double)graph->link_count) {
        return FG_OK;
    }
    int *places = FG_TAKE(scratch, int, rest.count);
    double updates;
    FG_TRY(fg_dissect(context, graph, order->updates, scratch, places, &updates));
    if (updates < order->updates) {
        order->updates = updates;
        memcpy(order->places, places, rest.count * sizeof *places);
    }
    return FG_OK;
}

static fg_status permute(core rest, const core_order *order, fg_arena *scratch) {
    const uint32_t *unordered = fg_arena_copy(scratch, rest.nodes, rest.count, sizeof(uint32_t));
    FG_TRY(scratch->status);
    for (uint32_t i = 0; i < rest.count; i++) {
        rest.nodes[i] = unordered[order->places[i]];
    }
    return FG_OK;
}

/* The order is cached apart from the plan, since it outlasts changes to the nodes' sizes and to
 * which of them have readings. */
static fg_status order_core(fg_context *context, core rest, fg_arena *scratch, double *updates) {
    fg_adjacency graph;
    FG_TRY(fg_find_adjacency(context, rest.network, rest.nodes, rest.count, scratch, &graph));
    const size_t bytes = sizeof(core_order) + rest.count * sizeof(int);
    fg_key key = fg_key_mix(fg_key_start("core order"), graph.degree, rest.count * sizeof(int));
    key = fg_key_mix(key, graph.neighbours, graph.link_count * sizeof(int));
    core_order *order = fg_cache_find(context->cache, key);
    fg_status status = FG_OK;
    if (!order) {
        order = fg_shared_new(context, bytes, NULL);
        if (!order) {
            return context->error.status;
        }
        status = find_core_order(context, rest, &graph, scratch, order);
        if (status == FG_OK) {
            fg_cache_keep(context->cache, key, order, bytes);
        }
    }
    if (status == FG_OK) {
        fg_arena_free(scratch);
        *updates += order->updates;
        status = permute(rest, order, scratch);
    }
    fg_release(order);
    return status;
}

static fg_status order_nodes(fg_context *context, const fg_network *network, fg_arena *scratch,
                             uint32_t *order, double *updates) {
    uint32_t peeled;
    FG_TRY(fg_spend(context, WORK_PER_ITEM * fg_network_size(network)));
    FG_TRY(peel_leaves(network, scratch, order, &peeled));
    *updates = peeled;
    const core rest = {network, order + peeled, network->node_count - peeled};
    return rest.count > 0 ? order_core(context, rest, scratch, updates) : FG_OK;
}

fg_status fg_order_nodes(fg_context *context, const fg_network *network, uint32_t *order,
                         double *updates) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = order_nodes(context, network, &scratch, order, updates);
    fg_arena_free(&scratch);
    return status;
}
