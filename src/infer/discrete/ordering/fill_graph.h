/* The graph of a network while its nodes are eliminated. For every node it keeps, exactly, the size
 * of the clique that eliminating it would make and the weight of the edges that this would add.
 * Adding an edge costs the lesser degree of its ends, so hubs cost nothing extra. */
#ifndef FG_INFER_DISCRETE_ORDERING_FILL_GRAPH_H
#define FG_INFER_DISCRETE_ORDERING_FILL_GRAPH_H

#include "infer/component.h"

/* Logarithms to base two are kept in these parts of a bit, so that they add and subtract exactly.
 */
enum { FG_BIT = 256 };

/* No clique is worth thinking about that has more bits, and so more nodes, than this. */
enum { FG_WIDEST_CLIQUE = 40 };

typedef struct {
    uint32_t *neighbours; /* oldest first; may still list some that are gone */
    uint32_t listed, capacity;
    uint64_t fill;        /* sum over pairs of neighbours with no edge of their weights' product */
    uint64_t around;      /* sum of the neighbours' weights */
    uint64_t clique_bits; /* sum of `bits` over itself and its neighbours */
    uint16_t weight, bits;
    bool gone, changed;
} fg_fill_vertex;

/* A set of pairs of nodes: a bit for every pair if they are few, and otherwise a hash table. That
 * leaves out an edge which is among the first few that either end lists, as most edges are. */
typedef struct {
    uint64_t *words;
    size_t row_words; /* 0 in a hash table */
    size_t count;     /* in a hash table */
    int shift;        /* a hash table has 2^(64 - shift) slots */
} fg_pair_set;

typedef struct {
    fg_context *context;
    fg_arena *arena;
    const uint32_t *sizes;
    fg_fill_vertex *vertices;
    fg_pair_set edges;
    size_t edge_count; /* that were ever added */
    uint32_t *changed; /* the nodes whose scores the last elimination changed */
    uint32_t changed_count;
    size_t steps, steps_spent; /* a measure of the time taken so far */
} fg_fill_graph;

/* A node weighs as much as it has states. Gives FG_DECLINED, with no error set, for a graph so
 * dense that some clique must pass FG_WIDEST_CLIQUE. */
fg_status fg_fill_graph_build(fg_context *context, const fg_network *network, fg_arena *arena,
                              fg_fill_graph *graph);

/* Joins the node's neighbours and removes it. *entries is the size of its clique's table. */
fg_status fg_fill_graph_eliminate(fg_fill_graph *graph, uint32_t node, double *entries);

/* All the work that has gone into the graph, in fg_spend's units. */
double fg_fill_graph_work(const fg_fill_graph *graph);

#endif
