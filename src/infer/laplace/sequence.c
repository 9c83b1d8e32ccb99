/* Starting a long sequence. Far from its prior, the only good guess at a state is the one before
 * it, so the sequence is fitted a block at a time, each starting from the end of the last.
 *
 * A window of recent steps, with all before it held, cannot see slow modes. So every RATIO-th
 * window reaches RATIO times as far back, and so on up: n log n work in all. */
#include <stdlib.h>
#include <string.h>

#include "base/buckets.h"
#include "base/memory.h"
#include "infer/laplace/start.h"

enum { BLOCK = 8, RATIO = 4, WORK_PER_EDGE = 20 };

/* The first array that has a term between two of its elements and is long enough, or FG_NOTHING. */
static uint32_t find_sequence(const fg_estimate *estimate, const bool *started) {
    const fg_network *network = estimate->component->network;
    for (uint32_t term = 0; term < network->term_count; term++) {
        uint32_t last = FG_NOTHING;
        for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1];
             edge++) {
            const uint32_t node = network->edge_node[edge];
            if (started[node] || fg_chart_at(estimate, node)->variable->count <= BLOCK) {
                continue;
            }
            if (fg_network_node(network, node).variable == last) {
                return last;
            }
            last = fg_network_node(network, node).variable;
        }
    }
    return FG_NOTHING;
}

bool fg_has_sequence(const fg_estimate *estimate, const bool *started) {
    return find_sequence(estimate, started) != FG_NOTHING;
}

static bool runs_beside(const fg_variable *variable, size_t length) {
    return variable->count + BLOCK > length && variable->count < length + BLOCK;
}

/* FG_NOTHING if none of its nodes is in a block. */
static uint32_t latest_block(const fg_network *network, uint32_t term, const uint32_t *blocks) {
    uint32_t latest = FG_NOTHING;
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        const uint32_t block = blocks[network->edge_node[edge]];
        latest = block + 1 > latest + 1 ? block : latest;
    }
    return latest;
}

/* An array about as long as the sequence runs beside it. Any other node joins when it is first met,
 * and a term when its last node has. */
static void date_nodes(const fg_estimate *estimate, size_t length, uint32_t *node_blocks,
                       uint32_t *term_blocks) {
    const fg_network *network = estimate->component->network;
    for (uint32_t node = 0; node < network->node_count; node++) {
        const bool beside = runs_beside(fg_chart_at(estimate, node)->variable, length);
        node_blocks[node] = beside ? fg_network_node(network, node).element / BLOCK : FG_NOTHING;
    }
    for (uint32_t term = 0; term < network->term_count; term++) {
        term_blocks[term] = latest_block(network, term, node_blocks);
    }
    for (uint32_t term = 0; term < network->term_count; term++) {
        for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1];
             edge++) {
            const uint32_t node = network->edge_node[edge];
            if (!runs_beside(fg_chart_at(estimate, node)->variable, length) &&
                term_blocks[term] < node_blocks[node]) {
                node_blocks[node] = term_blocks[term];
            }
        }
    }
    for (uint32_t node = 0; node < network->node_count; node++) {
        node_blocks[node] = node_blocks[node] == FG_NOTHING ? 0 : node_blocks[node];
    }
    for (uint32_t term = 0; term < network->term_count; term++) {
        term_blocks[term] = latest_block(network, term, node_blocks);
    }
}

/* A node that is held is in no block, and a term in that of its last other node, if it has one. */
static void leave_out(const fg_network *network, const bool *held, uint32_t *node_blocks,
                      uint32_t *term_blocks) {
    for (uint32_t node = 0; node < network->node_count; node++) {
        node_blocks[node] = held[node] ? FG_NOTHING : node_blocks[node];
    }
    for (uint32_t term = 0; term < network->term_count; term++) {
        term_blocks[term] = latest_block(network, term, node_blocks);
    }
}

static int compare_indices(const void *a, const void *b) {
    const uint32_t x = *(const uint32_t *)a;
    const uint32_t y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

/* Lists, rising, what is in these blocks. */
static uint32_t list_window(const fg_buckets *blocks, uint32_t first, uint32_t end,
                            uint32_t *list) {
    const uint32_t count = blocks->first[end] - blocks->first[first];
    memcpy(list, blocks->items + blocks->first[first], count * sizeof *list);
    qsort(list, count, sizeof *list, compare_indices);
    return count;
}

/* Nodes are numbered by element, so the one before is the step before. */
static void carry_forward(const fg_estimate *estimate, const bool *started, size_t length,
                          const fg_buckets *nodes, uint32_t block) {
    for (uint32_t i = nodes->first[block]; block > 0 && i < nodes->first[block + 1]; i++) {
        const uint32_t node = nodes->items[i];
        const fg_chart *chart = fg_chart_at(estimate, node);
        if (!started[node] && fg_has_predecessor(estimate, node) &&
            runs_beside(chart->variable, length)) {
            memcpy(fg_value_at(estimate, node), fg_value_at(estimate, node - 1),
                   chart->variable->size * sizeof(double));
        }
    }
}

/* How many blocks the window that ends here reaches back. */
static uint32_t reach_of(uint32_t end) {
    uint32_t unit = 1;
    while (end / unit % RATIO == 0) {
        unit *= RATIO;
    }
    return (uint32_t)fg_min_size((size_t)2 * unit, end);
}

fg_status fg_start_sequence(fg_estimate *estimate, const bool *started, const bool *held,
                            fg_arena *scratch) {
    const fg_network *network = estimate->component->network;
    FG_TRY(fg_spend(estimate->context, WORK_PER_EDGE * fg_network_size(network)));
    const uint32_t sequence = find_sequence(estimate, started);
    if (sequence == FG_NOTHING) {
        return FG_OK;
    }
    const size_t length = estimate->component->problem->states[sequence].variable->count;
    const uint32_t block_count = (uint32_t)(length / BLOCK + 2);
    uint32_t *node_list = FG_TAKE(scratch, uint32_t, network->node_count);
    uint32_t *term_list = FG_TAKE(scratch, uint32_t, network->term_count);
    FG_TRY(scratch->status);
    date_nodes(estimate, length, node_list, term_list);
    if (held) {
        leave_out(network, held, node_list, term_list);
    }
    fg_buckets nodes;
    fg_buckets terms;
    FG_TRY(fg_buckets_fill(scratch, node_list, network->node_count, block_count, &nodes));
    FG_TRY(fg_buckets_fill(scratch, term_list, network->term_count, block_count, &terms));
    for (uint32_t end = 1; end <= block_count; end++) {
        const uint32_t first = end - reach_of(end);
        carry_forward(estimate, started, length, &nodes, end - 1);
        if (nodes.first[end] > nodes.first[end - 1] && !fg_out_of_time(estimate->context)) {
            const fg_selection window = {term_list, node_list,
                                         list_window(&terms, first, end, term_list),
                                         list_window(&nodes, first, end, node_list)};
            FG_TRY(fg_fit_part(estimate, window));
        }
    }
    return FG_OK;
}
