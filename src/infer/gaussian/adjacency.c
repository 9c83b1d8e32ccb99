#include "infer/gaussian/adjacency.h"

#include <limits.h>
#include <string.h>

#include "base/buckets.h"

enum { WORK_PER_NODE = 15 };

/* A term adds nothing if it has one edge, or the edges of the one before, as in a regression. */
static bool joins_nodes(const fg_network *network, uint32_t term) {
    const uint32_t *first = &network->first_edge[term];
    const size_t count = first[1] - first[0];
    if (count <= 2 || term == 0 || first[0] - first[-1] != count) {
        return count > 1;
    }
    return memcmp(&network->edge_node[first[-1]], &network->edge_node[first[0]],
                  count * sizeof(uint32_t)) != 0;
}

/* The terms that join each node to others. */
static fg_status list_joining_terms(const fg_network *network, fg_arena *scratch,
                                    fg_buckets *terms) {
    uint32_t *first = FG_ZEROS(scratch, uint32_t, (size_t)network->node_count + 1);
    FG_TRY(scratch->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t end = joins_nodes(network, term) ? network->first_edge[term + 1] : 0;
        for (uint32_t edge = network->first_edge[term]; edge < end; edge++) {
            first[network->edge_node[edge]]++;
        }
    }
    for (uint32_t node = 0; node < network->node_count; node++) {
        first[node + 1] += first[node];
    }
    uint32_t *items = FG_TAKE(scratch, uint32_t, first[network->node_count]);
    FG_TRY(scratch->status);
    for (uint32_t term = network->term_count; term-- > 0;) {
        const uint32_t end = joins_nodes(network, term) ? network->first_edge[term + 1] : 0;
        for (uint32_t edge = network->first_edge[term]; edge < end; edge++) {
            items[--first[network->edge_node[edge]]] = term;
        }
    }
    *terms = (fg_buckets){first, items};
    return FG_OK;
}

static fg_status make_room(fg_adjacency *graph, size_t more_links, fg_arena *arena) {
    const size_t links = graph->link_count + more_links;
    const size_t needed = links + links / 4 + (size_t)graph->node_count; /* as AMD asks */
    if (needed <= graph->capacity) {
        return FG_OK;
    }
    if (needed > INT_MAX) {
        return FG_FAIL(arena->error, FG_TOO_EXPENSIVE,
                       "over a billion pairs of variables share a factor");
    }
    graph->neighbours =
        fg_arena_grow(arena, graph->neighbours, &graph->capacity, needed, sizeof(int));
    return arena->status;
}

static fg_status list_neighbours(fg_context *context, const fg_network *network,
                                 const uint32_t *nodes, fg_arena *scratch, fg_arena *arena,
                                 fg_adjacency *graph) {
    const size_t count = (size_t)graph->node_count;
    fg_buckets terms;
    FG_TRY(list_joining_terms(network, scratch, &terms));
    FG_TRY(make_room(graph, terms.first[network->node_count] + 2, arena));

    /* Both hold places plus one, so that a node that is left out counts as met by all. */
    uint32_t *place_of = FG_ZEROS(scratch, uint32_t, network->node_count);
    uint32_t *met_by = FG_ZEROS(scratch, uint32_t, count + 1);
    FG_TRY(scratch->status);
    for (uint32_t place = 0; place < count; place++) {
        place_of[nodes[place]] = place + 1;
    }
    for (uint32_t place = 0; place < count; place++) {
        size_t edges = 0;
        graph->first[place] = (int)graph->link_count;
        met_by[0] = met_by[place + 1] = place + 1;
        for (uint32_t i = terms.first[nodes[place]]; i < terms.first[nodes[place] + 1]; i++) {
            const uint32_t *first = &network->first_edge[terms.items[i]];
            edges += first[1] - first[0];
            FG_TRY(make_room(graph, first[1] - first[0], arena));
            for (uint32_t edge = first[0]; edge < first[1]; edge++) {
                const uint32_t other = place_of[network->edge_node[edge]];
                graph->neighbours[graph->link_count] = (int)other - 1;
                graph->link_count += met_by[other] != place + 1;
                met_by[other] = place + 1;
            }
        }
        graph->degree[place] = (int)graph->link_count - graph->first[place];
        FG_TRY(fg_spend(context, WORK_PER_NODE + (double)edges));
    }
    return FG_OK;
}

fg_status fg_find_adjacency(fg_context *context, const fg_network *network, const uint32_t *nodes,
                            uint32_t count, fg_arena *arena, fg_adjacency *graph) {
    *graph = (fg_adjacency){.node_count = (int)count,
                            .first = FG_TAKE(arena, int, count),
                            .degree = FG_TAKE(arena, int, count)};
    FG_TRY(arena->status);
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = list_neighbours(context, network, nodes, &scratch, arena, graph);
    fg_arena_free(&scratch);
    return status;
}
