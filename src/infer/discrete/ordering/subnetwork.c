#include "infer/discrete/ordering/subnetwork.h"

#include "base/buckets.h"

enum { WORK_PER_EDGE = 10 };

fg_status fg_subnetwork(fg_context *context, const fg_network *whole, const uint32_t *nodes,
                        uint32_t count, fg_arena *arena, fg_network *part) {
    const uint32_t edge_count = whole->first_edge[whole->term_count];
    FG_TRY(fg_spend(context, (double)WORK_PER_EDGE * edge_count));
    uint32_t *number = FG_ZEROS(arena, uint32_t, whole->node_count); /* from 1, if it is kept */
    uint32_t *sizes = FG_TAKE(arena, uint32_t, count);
    uint32_t *first_edge = FG_TAKE(arena, uint32_t, (size_t)whole->term_count + 1);
    uint32_t *edge_node = FG_TAKE(arena, uint32_t, edge_count);
    FG_TRY(arena->status);

    for (uint32_t i = 0; i < count; i++) {
        number[nodes[i]] = i + 1;
        sizes[i] = whole->sizes[nodes[i]];
    }
    uint32_t term_count = 0;
    first_edge[0] = 0;
    for (uint32_t term = 0; term < whole->term_count; term++) {
        uint32_t end = first_edge[term_count];
        for (uint32_t edge = whole->first_edge[term]; edge < whole->first_edge[term + 1]; edge++) {
            if (number[whole->edge_node[edge]] > 0) {
                edge_node[end++] = number[whole->edge_node[edge]] - 1;
            }
        }
        if (end - first_edge[term_count] > 1) {
            first_edge[++term_count] = end;
        }
    }
    *part = (fg_network){.node_count = count,
                         .term_count = term_count,
                         .sizes = sizes,
                         .first_edge = first_edge,
                         .edge_node = edge_node};
    return FG_OK;
}

typedef struct {
    const fg_network *network;
    fg_buckets edges; /* by node */
    const uint32_t *edge_term;
    uint32_t *layer; /* by node: from 1, or 0 if it has not been reached */
} explorer;

/* Lists the part that holds `start`, breadth first, and returns its size. */
static uint32_t explore(explorer *e, uint32_t start, uint32_t *queue) {
    const fg_network *network = e->network;
    uint32_t count = 0;
    queue[count++] = start;
    e->layer[start] = 1;
    for (uint32_t head = 0; head < count; head++) {
        const uint32_t node = queue[head];
        for (uint32_t i = e->edges.first[node]; i < e->edges.first[node + 1]; i++) {
            const uint32_t *edges = &network->first_edge[e->edge_term[e->edges.items[i]]];
            for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
                const uint32_t other = network->edge_node[edge];
                if (e->layer[other] == 0) {
                    e->layer[other] = e->layer[node] + 1;
                    queue[count++] = other;
                }
            }
        }
    }
    return count;
}

/* The last node that a search reaches is a far end, from which to search again. */
static uint32_t lay_out_part(explorer *e, uint32_t start, uint32_t *nodes) {
    const uint32_t count = explore(e, start, nodes);
    for (uint32_t i = 0; i < count; i++) {
        e->layer[nodes[i]] = 0;
    }
    explore(e, nodes[count - 1], nodes);
    const uint32_t last_layer = e->layer[nodes[count - 1]];
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t from_end = last_layer + 1 - e->layer[nodes[i]];
        e->layer[nodes[i]] = from_end < e->layer[nodes[i]] ? from_end : e->layer[nodes[i]];
    }
    return count;
}

fg_status fg_find_layers(fg_context *context, const fg_network *network, fg_arena *arena,
                         fg_layers *layers) {
    const uint32_t edge_count = network->first_edge[network->term_count];
    FG_TRY(fg_spend(context, 2.0 * WORK_PER_EDGE * edge_count));
    explorer e = {.network = network,
                  .edge_term = fg_edge_terms(network, arena),
                  .layer = FG_ZEROS(arena, uint32_t, network->node_count)};
    *layers = (fg_layers){FG_TAKE(arena, uint32_t, network->node_count), e.layer};
    FG_TRY(fg_buckets_fill(arena, network->edge_node, edge_count, network->node_count, &e.edges));
    for (uint32_t node = 0, listed = 0; node < network->node_count; node++) {
        if (e.layer[node] == 0) {
            listed += lay_out_part(&e, node, layers->nodes + listed);
        }
    }
    return FG_OK;
}
