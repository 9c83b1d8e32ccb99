/* Nodes that are numbered like the rows of a grid are cut as they stand, which keeps memory in
 * order. Any others are cut by their distance from a corner, as in Cuthill and McKee's ordering. */
#include "infer/bp/pairwise/stripes.h"

#include <string.h>

#include "base/buckets.h"

#define UNSEEN UINT32_MAX

enum { FEWEST_USEFUL = 24 }; /* stripes */

/* The furthest apart that the numbers of a term's nodes are. */
static uint32_t find_bandwidth(const fg_network *network) {
    uint32_t longest = 0;
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t a = network->edge_node[network->first_edge[term]];
        const uint32_t b = network->edge_node[network->first_edge[term + 1] - 1];
        const uint32_t length = a > b ? a - b : b - a;
        longest = length > longest ? length : longest;
    }
    return longest;
}

typedef struct {
    fg_buckets edges_at;
    uint32_t *far_node; /* by edge: the node at the other end, or its own if there is none */
    uint32_t *queue;
    uint32_t queued, served;
    uint32_t least, filled; /* the second counts the nodes of the last stripe */
    fg_stripes stripes;
} search;

static uint32_t least_joined(const search *self, uint32_t node_count) {
    const uint32_t *first = self->edges_at.first;
    uint32_t best = 0;
    for (uint32_t node = 1; node < node_count; node++) {
        best = first[node + 1] - first[node] < first[best + 1] - first[best] ? node : best;
    }
    return best;
}

/* The nodes at one distance, which are those that wait, go into one stripe. */
static void serve_level(search *self) {
    if (self->filled >= self->least) {
        self->stripes.count++;
        self->filled = 0;
    }
    const uint32_t end = self->queued;
    self->filled += end - self->served;
    for (; self->served < end; self->served++) {
        const uint32_t node = self->queue[self->served];
        self->stripes.of_node[node] = self->stripes.count - 1;
        for (uint32_t i = self->edges_at.first[node]; i < self->edges_at.first[node + 1]; i++) {
            const uint32_t next = self->far_node[self->edges_at.items[i]];
            if (self->stripes.of_node[next] == UNSEEN) {
                self->stripes.of_node[next] = 0;
                self->queue[self->queued++] = next;
            }
        }
    }
}

static void search_from(search *self, uint32_t root) {
    if (self->stripes.of_node[root] == UNSEEN) {
        self->queue[self->queued++] = root;
    }
    while (self->served < self->queued) {
        serve_level(self);
    }
}

/* Replaces the stripes if it finds twice as many, and enough for a wave. Fewer would only scatter
 * links whose tables lie together. */
static fg_status cut_by_distance(const fg_network *network, uint32_t least, fg_arena *arena,
                                 fg_stripes *stripes) {
    const uint32_t edge_count = network->first_edge[network->term_count];
    search self = {.far_node = FG_TAKE(arena, uint32_t, edge_count),
                   .queue = FG_TAKE(arena, uint32_t, network->node_count),
                   .least = least,
                   .stripes = {1, FG_TAKE(arena, uint32_t, network->node_count), 0}};
    FG_TRY(fg_buckets_fill(arena, network->edge_node, edge_count, network->node_count,
                           &self.edges_at));
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t first = network->first_edge[term];
        const uint32_t last = network->first_edge[term + 1] - 1;
        self.far_node[first] = network->edge_node[last];
        self.far_node[last] = network->edge_node[first];
    }
    memset(self.stripes.of_node, 0xff, network->node_count * sizeof(uint32_t));
    search_from(&self, least_joined(&self, network->node_count));
    for (uint32_t root = 0; root < network->node_count; root++) {
        search_from(&self, root);
    }
    if (self.stripes.count > 2 * stripes->count && self.stripes.count >= FEWEST_USEFUL) {
        stripes->count = self.stripes.count;
        memcpy(stripes->of_node, self.stripes.of_node, network->node_count * sizeof(uint32_t));
    }
    return FG_OK;
}

fg_status fg_cut_stripes(fg_context *context, const fg_network *network, uint32_t least,
                         fg_arena *arena, fg_stripes *stripes) {
    const uint32_t bandwidth = find_bandwidth(network);
    const uint32_t width = bandwidth > least ? bandwidth : least;
    *stripes = (fg_stripes){(network->node_count - 1) / width + 1,
                            FG_TAKE(arena, uint32_t, network->node_count), 0};
    FG_TRY(arena->status);
    for (uint32_t node = 0; node < network->node_count; node++) {
        stripes->of_node[node] = node / width;
    }
    if (width == least || width <= 2 * (uint64_t)stripes->count) { /* no wider than a square */
        stripes->bandwidth = bandwidth;
        return FG_OK;
    }
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = cut_by_distance(network, least, &scratch, stripes);
    fg_arena_free(&scratch);
    return status;
}
