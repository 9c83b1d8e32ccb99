/* A network of small tables that has no loops. Its terms are the cliques of its junction tree,
 * which need not be built, and all that is kept is a number for each state (products.h).
 *
 * A term whose nodes are all leaves but one, its parent, sends that
 *
 *     message(p) = the sum over the leaves' joint states c of weight(c) table(c, p),
 *
 * where weight is the product of the messages that the leaves have had. On the way back, its joint
 * belief is weight(c) table(c, p) belief(p) / message(p). For the best joint state the sum is a
 * maximum. That state, or a draw, is then chosen outward by weight(c) table(c, p) at the chosen p.
 *
 * If a number underflows on the way in, the network is left to the junction tree. */
#ifndef FG_INFER_DISCRETE_FOREST_FOREST_H
#define FG_INFER_DISCRETE_FOREST_FOREST_H

#include <float.h>
#include <math.h>

#include "base/memory.h"
#include "infer/discrete/forest/products.h"
#include "infer/trees/peeling.h"
#include "math/vector.h"

/* The most that one term has. On larger tables, the junction tree's vectors are quicker. */
enum { FG_BRANCH_ENTRIES = 600, FG_BRANCH_EDGES = 8 };

enum { FG_FOREST_WORK_PER_TERM = 30, FG_FOREST_TERMS_PER_SPEND = 256, FG_FOREST_LOOK_AHEAD = 8 };

typedef struct {
    const fg_component *component;
    const fg_network *network;
    fg_context *context;
    const fg_peeling *peeling;
    bool maximises;
    fg_products products;
    bool *is_leaf; /* by node: it has been one. The rest are roots */
} fg_forest;

/* A term at its turn, as a matrix with a row for each joint state of its leaves, the last one
 * fastest, and a column for each state of its parent. */
typedef struct {
    uint32_t parent, leaves[FG_BRANCH_EDGES];
    size_t leaf_count, rows;
    fg_table_view view;
    size_t starts[FG_BRANCH_ENTRIES], step; /* in the view: of each row, and between columns */
    double entries[FG_BRANCH_ENTRIES];      /* over exp(log_scale) */
    double log_scale;
    const double *weights; /* by row */
    double room[FG_BRANCH_ENTRIES];
} fg_tree_branch;

static inline double *fg_numbers_at(const fg_forest *f, uint32_t node) {
    return f->products.of_node[node];
}

/* Splits each row into one for each state of another leaf. */
FG_INLINE void fg_add_leaf(fg_tree_branch *b, uint32_t node, size_t states, size_t stride) {
    for (size_t row = b->rows; row-- > 0;) {
        const size_t start = b->starts[row];
        FG_EACH_STATE(s, states) {
            b->starts[row * states + s] = start + s * stride;
        }
    }
    b->rows *= states;
    b->leaves[b->leaf_count++] = node;
}

static inline void fg_exponentiate_branch(const fg_forest *f, size_t count, fg_tree_branch *b) {
    b->log_scale = fmax(fg_largest(f->context->isa, count, b->entries), -DBL_MAX);
    fg_exp_all(f->context->isa, count, b->entries, -b->log_scale, b->entries);
}

/* All but the weights. A `pair` has two edges, to nodes that both have these states. */
FG_INLINE void fg_open_branch(size_t states, bool pair, const fg_forest *f, uint32_t turn,
                              fg_tree_branch *b) {
    const uint32_t term = f->peeling->terms[turn];
    const uint32_t *nodes = f->network->edge_node + f->network->first_edge[term];
    const uint32_t parent = f->peeling->parent_edges[turn] - f->network->first_edge[term];
    size_t strides[FG_BRANCH_EDGES];
    b->view = fg_term_table(f->component, term, strides);
    b->parent = nodes[parent];
    b->step = strides[parent];
    b->leaf_count = b->starts[0] = 0;
    b->rows = 1;
    for (uint32_t i = 0; i < (pair ? 1 : fg_arity(f->network, term) - 1); i++) {
        const uint32_t leaf = i + (i >= parent);
        fg_add_leaf(b, nodes[leaf], pair ? states : f->network->sizes[nodes[leaf]], strides[leaf]);
    }
    FG_EACH_STATE(row, b->rows) {
        FG_EACH_STATE(p, states) {
            b->entries[row * states + p] = b->view.values[b->starts[row] + p * b->step];
        }
    }
    b->log_scale = 0;
    if (b->view.in_logs) {
        fg_exponentiate_branch(f, b->rows * states, b);
    }
}

static inline void fg_multiply_weights(const fg_forest *f, fg_tree_branch *b) {
    b->room[0] = 1;
    for (size_t i = 0, rows = 1; i < b->leaf_count; rows *= f->network->sizes[b->leaves[i++]]) {
        const size_t states = f->network->sizes[b->leaves[i]];
        for (size_t row = rows; row-- > 0;) {
            for (size_t s = states; s-- > 0;) {
                b->room[row * states + s] = b->room[row] * fg_numbers_at(f, b->leaves[i])[s];
            }
        }
    }
}

FG_INLINE void fg_weigh_rows(const fg_forest *f, fg_tree_branch *b) {
    b->weights = b->leaf_count == 1 ? fg_numbers_at(f, b->leaves[0]) : b->room;
    if (b->leaf_count > 1) {
        fg_multiply_weights(f, b);
    }
}

FG_INLINE void fg_find_message(size_t states, size_t rows, bool maximises, const fg_tree_branch *b,
                               double *restrict message) {
    FG_EACH_STATE(p, states) {
        message[p] = b->weights[0] * b->entries[p];
    }
    FG_EACH_STATE(later, rows - 1) {
        FG_EACH_STATE(p, states) {
            const double part = b->weights[later + 1] * b->entries[(later + 1) * states + p];
            message[p] = !maximises ? message[p] + part : part > message[p] ? part : message[p];
        }
    }
}

/* Calls the body for one turn, with its parent's states and whether it is a pair. */
#define FG_AT_TURN(body, f, turn, ...)                                                             \
    (fg_pair_states(f, turn)                                                                       \
         ? FG_BY_STATES(body, fg_pair_states(f, turn), true, f, turn, __VA_ARGS__)                 \
         : body(fg_parent_states(f, turn), false, f, turn, __VA_ARGS__))

FG_INLINE size_t fg_parent_states(const fg_forest *f, uint32_t turn) {
    return f->network->sizes[f->network->edge_node[f->peeling->parent_edges[turn]]];
}

/* 0 unless the term is a pair. */
FG_INLINE size_t fg_pair_states(const fg_forest *f, uint32_t turn) {
    const uint32_t term = f->peeling->terms[turn];
    const uint32_t *nodes = f->network->edge_node + f->network->first_edge[term];
    const size_t states = f->network->sizes[nodes[0]];
    return fg_arity(f->network, term) == 2 && f->network->sizes[nodes[1]] == states ? states : 0;
}

/* Parents lie anywhere in memory, so those of the turns to come are fetched, in two stages. */
FG_INLINE void fg_look_ahead(const fg_forest *f, uint32_t turn, int heading) {
    const uint32_t soon = turn + (uint32_t)(heading * FG_FOREST_LOOK_AHEAD);
    const uint32_t later = soon + (uint32_t)(heading * FG_FOREST_LOOK_AHEAD);
    if (soon < f->peeling->count && later < f->peeling->count) {
        const uint32_t node = f->network->edge_node[f->peeling->parent_edges[later]];
        __builtin_prefetch(&f->products.of_node[node]);
        __builtin_prefetch(&f->network->sizes[node]);
        __builtin_prefetch(fg_numbers_at(f, f->network->edge_node[f->peeling->parent_edges[soon]]),
                           1);
    }
}

static inline fg_status fg_spend_on_terms(const fg_forest *f, uint32_t done, uint32_t count) {
    const size_t terms = fg_min_size(FG_FOREST_TERMS_PER_SPEND, count - done);
    return done % FG_FOREST_TERMS_PER_SPEND
               ? FG_OK
               : fg_spend(f->context, (double)(FG_FOREST_WORK_PER_TERM * terms));
}

/* Returns what they added up to. */
FG_INLINE double fg_make_belief(size_t states, double *numbers) {
    double total = 0;
    FG_EACH_STATE(s, states) {
        total += numbers[s];
    }
    FG_EACH_STATE(s, states) {
        numbers[s] /= total;
    }
    return total;
}

/* inward.c: leaves each leaf with its weights, each root with its belief, and log Z as the
 * products' scale. */
fg_status fg_forest_pass_inward(fg_forest *f);

/* marginals.c and draws.c: one of these follows. */
fg_status fg_forest_give_marginals(const fg_forest *f);
fg_status fg_forest_give_draws(const fg_forest *f, uint64_t seed, fg_arena *scratch);

#endif
