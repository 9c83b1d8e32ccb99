/* The last nodes are joined by a term, and the network is ordered by minimum degree with no regard
 * to them. Its clique tree is then hung from the clique that has that term, which adds no fill. */
#include "infer/incremental/ordering.h"

#include <string.h>

#include "base/buckets.h"
#include "infer/gaussian/ordering.h"
#include "infer/trees/clique_tree.h"

/* A copy with one more term, which may have no edges. */
static fg_status join_last(const fg_network *network, const bool *is_last, fg_arena *arena,
                           fg_network *joined) {
    uint32_t edges = network->first_edge[network->term_count];
    uint32_t *first_edge = FG_TAKE(arena, uint32_t, (size_t)network->term_count + 2);
    uint32_t *edge_node = FG_TAKE(arena, uint32_t, (size_t)edges + network->node_count);
    FG_TRY(arena->status);
    memcpy(first_edge, network->first_edge, (network->term_count + (size_t)1) * sizeof(uint32_t));
    memcpy(edge_node, network->edge_node, edges * sizeof(uint32_t));
    for (uint32_t node = 0; node < network->node_count; node++) {
        edge_node[edges] = node;
        edges += is_last[node];
    }
    first_edge[network->term_count + 1] = edges;
    *joined = *network;
    joined->term_count += edges > first_edge[network->term_count];
    joined->first_edge = first_edge;
    joined->edge_node = edge_node;
    return FG_OK;
}

/* Only the path from that clique to the root changes, and is turned round. So a node on it is
 * ranked by the first of the path's cliques that has it, and goes the later the sooner that is. */
static fg_status turn_path(const fg_clique_tree *tree, const fg_network *joined,
                           const bool *is_last, fg_arena *arena, uint32_t *order) {
    const uint32_t count = joined->node_count;
    uint32_t start = 0, length = 0;
    while (tree->first_term[start + 1] == tree->first_term[start] ||
           tree->terms[tree->first_term[start + 1] - 1] + 1 < joined->term_count) {
        start++;
    }
    for (uint32_t clique = start; clique != FG_NO_CLIQUE; clique = tree->parent[clique]) {
        length++;
    }
    uint32_t *ranks = FG_ZEROS(arena, uint32_t, count);
    uint32_t *keys = FG_TAKE(arena, uint32_t, count);
    const uint32_t *old = fg_arena_copy(arena, order, count, sizeof *order);
    FG_TRY(arena->status);
    for (uint32_t clique = start, rank = length; rank > 0; clique = tree->parent[clique], rank--) {
        for (size_t at = tree->first_member[clique]; at < tree->first_member[clique + 1]; at++) {
            ranks[tree->members[at]] =
                ranks[tree->members[at]] > 0 ? ranks[tree->members[at]] : rank;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        keys[i] = is_last[old[i]] ? length + 1 : ranks[old[i]];
    }
    fg_buckets sorted;
    FG_TRY(fg_buckets_fill(arena, keys, count, length + 2, &sorted));
    for (uint32_t i = 0; i < count; i++) {
        order[i] = old[sorted.items[i]];
    }
    return FG_OK;
}

static fg_status order_in(fg_arena *arena, fg_context *context, const fg_network *network,
                          const bool *is_last, uint32_t *order) {
    fg_network joined;
    FG_TRY(join_last(network, is_last, arena, &joined));
    fg_cache *const cache = context->cache;
    context->cache = NULL; /* no top comes twice, and they would crowd out the plans that do */
    double updates;
    const fg_status status = fg_order_nodes(context, &joined, order, &updates);
    context->cache = cache;
    if (status != FG_OK || joined.term_count == network->term_count) {
        return status;
    }
    fg_clique_tree tree;
    FG_TRY(fg_clique_tree_build(context, &joined, order, NULL, arena, &tree));
    return turn_path(&tree, &joined, is_last, arena, order);
}

fg_status fg_order_towards(fg_context *context, const fg_network *network, const bool *is_last,
                           uint32_t *order) {
    fg_arena arena;
    fg_arena_init(&arena, context);
    const fg_status status = order_in(&arena, context, network, is_last, order);
    fg_arena_free(&arena);
    return status;
}
