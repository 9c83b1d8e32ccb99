#include "infer/discrete/ordering/fill_graph.h"

#include <math.h>

#include "base/memory.h"

enum {
    MOST_MATRIX_NODES = 2048,
    FIRST_FEW = 4,
    HEAVIEST = 1024,
    SPARE_NEIGHBOURS = 2,
    WORK_PER_STEP = 6,
    STEPS_PER_EDGE = 4,
    STEPS_PER_NODE = 12,
    STEPS_PER_SPEND = 4096,
};

static uint64_t pair_key(uint32_t a, uint32_t b) {
    return a < b ? (uint64_t)a << 32 | b : (uint64_t)b << 32 | a; /* never 0, as they differ */
}

/* The slot that holds the key, or the empty one where it belongs. */
static uint64_t *slot_for(const fg_pair_set *set, uint64_t key) {
    size_t slot = key * UINT64_C(0x9e3779b97f4a7c15) >> set->shift;
    while (set->words[slot] != key && set->words[slot] != 0) {
        slot = (slot + 1) & (UINT64_MAX >> set->shift);
    }
    return &set->words[slot];
}

static bool lists_early(const fg_fill_vertex *vertex, uint32_t node) {
    bool found = false;
    for (size_t i = 0; i < fg_min_size(vertex->listed, FIRST_FEW); i++) {
        found |= vertex->neighbours[i] == node;
    }
    return found;
}

/* Neither node may be gone. */
static inline bool has_edge(const fg_fill_graph *graph, uint32_t a, uint32_t b) {
    const fg_pair_set *set = &graph->edges;
    if (set->row_words) {
        return set->words[a * set->row_words + b / 64] >> (b % 64) & 1;
    }
    return *slot_for(set, pair_key(a, b)) != 0 || lists_early(&graph->vertices[a], b) ||
           lists_early(&graph->vertices[b], a);
}

/* Makes a hash table at least twice as large as `count`. */
static fg_status reserve_pairs(fg_arena *arena, fg_pair_set *set, size_t count) {
    const size_t old_slots = set->words ? (UINT64_MAX >> set->shift) + 1 : 0;
    if (2 * count <= old_slots) {
        return FG_OK;
    }
    const uint64_t *old = set->words;
    set->shift = __builtin_clzll(2 * count);
    set->words = FG_ZEROS(arena, uint64_t, (UINT64_MAX >> set->shift) + 1);
    FG_TRY(arena->status);
    for (size_t slot = 0; slot < old_slots; slot++) {
        if (old[slot] != 0) {
            *slot_for(set, old[slot]) = old[slot];
        }
    }
    return FG_OK;
}

/* Before the ends list each other. A neighbour only ever moves up a list. */
static fg_status record_edge(fg_fill_graph *graph, uint32_t a, uint32_t b) {
    fg_pair_set *set = &graph->edges;
    graph->edge_count++;
    if (set->row_words) {
        set->words[a * set->row_words + b / 64] |= UINT64_C(1) << (b % 64);
        set->words[b * set->row_words + a / 64] |= UINT64_C(1) << (a % 64);
    } else if (graph->vertices[a].listed >= FIRST_FEW && graph->vertices[b].listed >= FIRST_FEW) {
        FG_TRY(reserve_pairs(graph->arena, set, ++set->count));
        *slot_for(set, pair_key(a, b)) = pair_key(a, b);
    }
    return FG_OK;
}

static void note_change(fg_fill_graph *graph, uint32_t node) {
    if (!graph->vertices[node].changed) {
        graph->vertices[node].changed = true;
        graph->changed[graph->changed_count++] = node;
    }
}

static void drop_gone_neighbours(fg_fill_graph *graph, fg_fill_vertex *vertex) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < vertex->listed; i++) {
        vertex->neighbours[kept] = vertex->neighbours[i];
        kept += !graph->vertices[vertex->neighbours[i]].gone;
    }
    graph->steps += vertex->listed;
    vertex->listed = kept;
}

/* The newcomer lacks an edge to each neighbour but the shared ones, which weigh `shared`. */
static fg_status add_neighbour(fg_fill_graph *graph, uint32_t node, uint32_t newcomer,
                               uint64_t shared) {
    fg_fill_vertex *vertex = &graph->vertices[node];
    if (vertex->listed == vertex->capacity) {
        size_t capacity = vertex->capacity;
        vertex->neighbours = fg_arena_grow(graph->arena, vertex->neighbours, &capacity,
                                           capacity + 1, sizeof(uint32_t));
        FG_TRY(graph->arena->status);
        vertex->capacity = (uint32_t)fg_min_size(capacity, UINT32_MAX);
    }
    const fg_fill_vertex *other = &graph->vertices[newcomer];
    vertex->neighbours[vertex->listed++] = newcomer;
    vertex->fill += other->weight * (vertex->around - shared);
    vertex->around += other->weight;
    vertex->clique_bits += other->bits;
    return FG_OK;
}

/* The edge is one fewer for each neighbour of both ends to fill in. */
static fg_status add_edge(fg_fill_graph *graph, uint32_t a, uint32_t b) {
    fg_fill_vertex *vertices = graph->vertices;
    const bool a_has_fewer = vertices[a].listed < vertices[b].listed;
    fg_fill_vertex *lesser = &vertices[a_has_fewer ? a : b];
    const uint32_t greater = a_has_fewer ? b : a;
    const uint64_t edge_weight = (uint64_t)vertices[a].weight * vertices[b].weight;
    uint64_t shared = 0;
    drop_gone_neighbours(graph, lesser);
    for (uint32_t i = 0; i < lesser->listed; i++) {
        const uint32_t node = lesser->neighbours[i];
        if (has_edge(graph, greater, node)) {
            vertices[node].fill -= edge_weight;
            shared += vertices[node].weight;
            note_change(graph, node);
        }
    }
    graph->steps += STEPS_PER_EDGE;
    FG_TRY(record_edge(graph, a, b));
    FG_TRY(add_neighbour(graph, a, b, shared));
    return add_neighbour(graph, b, a, shared);
}

static fg_status join_all(fg_fill_graph *graph, const uint32_t *nodes, uint32_t count) {
    for (uint32_t i = 1; i < count; i++) {
        for (uint32_t j = 0; j < i; j++) {
            if (nodes[i] != nodes[j] && !has_edge(graph, nodes[i], nodes[j])) {
                FG_TRY(add_edge(graph, nodes[i], nodes[j]));
            }
        }
    }
    return FG_OK;
}

static fg_status spend_steps(fg_fill_graph *graph) {
    const size_t unspent = graph->steps - graph->steps_spent;
    if (unspent < STEPS_PER_SPEND) {
        return FG_OK;
    }
    graph->steps_spent = graph->steps;
    return fg_spend(graph->context, (double)(WORK_PER_STEP * unspent));
}

/* Gives every node room for the neighbours that its terms bring, and starts the set of pairs. */
static fg_status make_room(fg_fill_graph *graph, const fg_network *network) {
    size_t ends = 0;
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t arity = fg_arity(network, term);
        for (uint32_t i = 0; i < arity; i++) {
            graph->vertices[network->edge_node[network->first_edge[term] + i]].capacity +=
                arity - 1;
        }
        ends += (size_t)arity * (arity - 1);
    }
    uint32_t *room =
        FG_TAKE(graph->arena, uint32_t, ends + (size_t)SPARE_NEIGHBOURS * network->node_count);
    FG_TRY(graph->arena->status);
    for (uint32_t node = 0; node < network->node_count; node++) {
        graph->vertices[node].neighbours = room;
        room += graph->vertices[node].capacity;
    }
    if (network->node_count > MOST_MATRIX_NODES) {
        return reserve_pairs(graph->arena, &graph->edges, 1);
    }
    graph->edges.row_words = network->node_count / 64 + 1;
    graph->edges.words =
        FG_ZEROS(graph->arena, uint64_t, graph->edges.row_words * network->node_count);
    return graph->arena->status;
}

fg_status fg_fill_graph_build(fg_context *context, const fg_network *network, fg_arena *arena,
                              fg_fill_graph *graph) {
    *graph = (fg_fill_graph){.context = context,
                             .arena = arena,
                             .sizes = network->sizes,
                             .vertices = FG_TAKE(arena, fg_fill_vertex, network->node_count),
                             .changed = FG_TAKE(arena, uint32_t, network->node_count)};
    FG_TRY(arena->status);
    for (uint32_t node = 0; node < network->node_count; node++) {
        const uint32_t states = network->sizes[node];
        const uint16_t bits = (uint16_t)(FG_BIT * log2f((float)states));
        graph->vertices[node] = (fg_fill_vertex){.capacity = SPARE_NEIGHBOURS,
                                                 .weight = fg_min_size(states, HEAVIEST),
                                                 .bits = bits,
                                                 .clique_bits = bits};
    }
    FG_TRY(make_room(graph, network));

    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t *edges = &network->first_edge[term];
        FG_TRY(join_all(graph, network->edge_node + edges[0], edges[1] - edges[0]));
        /* In a graph of treewidth k, the lesser degrees of the edges' ends average under 2k
         * (Chiba and Nishizeki). */
        if (graph->steps > (2 * FG_WIDEST_CLIQUE + STEPS_PER_EDGE) * graph->edge_count) {
            return FG_DECLINED;
        }
        FG_TRY(spend_steps(graph));
    }
    return FG_OK;
}

fg_status fg_fill_graph_eliminate(fg_fill_graph *graph, uint32_t node, double *entries) {
    while (graph->changed_count > 0) {
        graph->vertices[graph->changed[--graph->changed_count]].changed = false;
    }
    fg_fill_vertex *vertex = &graph->vertices[node];
    drop_gone_neighbours(graph, vertex);
    if (vertex->fill > 0) {
        FG_TRY(join_all(graph, vertex->neighbours, vertex->listed));
    }
    vertex->gone = true;
    *entries = graph->sizes[node];
    for (uint32_t i = 0; i < vertex->listed; i++) {
        fg_fill_vertex *other = &graph->vertices[vertex->neighbours[i]];
        /* It loses the missing edges from this node to its neighbours outside the clique. */
        other->around -= vertex->weight;
        other->fill -= vertex->weight * (other->around - (vertex->around - other->weight));
        other->clique_bits -= vertex->bits;
        note_change(graph, vertex->neighbours[i]);
        *entries *= graph->sizes[vertex->neighbours[i]];
    }
    graph->steps += STEPS_PER_NODE + 2 * (size_t)graph->changed_count;
    return spend_steps(graph);
}

double fg_fill_graph_work(const fg_fill_graph *graph) {
    return (double)(WORK_PER_STEP * graph->steps);
}
