/* What each leaf says in each of its states. */
#include <math.h>

#include "base/memory.h"
#include "infer/mixed/gibbs/tree.h"
#include "infer/mixed/softening.h"
#include "math/dense.h"

/* No row has less noise than this share of its terms' spread, or rounding in its square would swamp
 * what the other rows say. */
static const double resolution = 3e-7;

/* A table that has other switches too becomes a coupling. `states` is zeros, and is left so. */
static fg_status add_table(fg_gibbs_tree *tree, uint32_t index, uint32_t term, uint32_t *states,
                           fg_arena *arena) {
    fg_leaf *leaf = &tree->leaves[index];
    const fg_node_list nodes = fg_nodes_of_term(tree->model->component.network, term);
    FG_TRY(fg_spend(tree->model->lowered.context, 30.0 * leaf->state_count * nodes.count));
    size_t *strides = FG_TAKE(arena, size_t, nodes.count);
    FG_TRY(arena->status);
    const fg_table_view view = fg_term_table(&tree->model->component, term, strides);
    bool couples = false;
    for (uint32_t i = 0; i < nodes.count; i++) {
        couples |= tree->leaf_of[nodes.nodes[i]] != index;
    }
    size_t *entries = FG_TAKE(arena, size_t, couples ? leaf->state_count : 0);
    FG_TRY(arena->status);
    for (uint32_t state = leaf->state_count; state-- > 0;) {
        fg_set_leaf_state(tree, leaf, state, states);
        const size_t entry = fg_entry_at(nodes, strides, states);
        if (couples) {
            entries[state] = entry;
        } else {
            leaf->logs[state] += fg_log_entry(view, entry);
        }
    }
    for (uint32_t i = 0; i < nodes.count; i++) {
        strides[i] = tree->leaf_of[nodes.nodes[i]] == index ? 0 : strides[i];
    }
    const fg_coupling coupling = {
        view, nodes, strides, entries, tree->leaf_of[*nodes.nodes] == index, leaf->couplings};
    leaf->couplings = couples ? fg_arena_copy(arena, &coupling, 1, sizeof coupling) : coupling.next;
    return arena->status;
}

fg_status fg_read_leaf_tables(fg_gibbs_tree *tree, fg_arena *arena) {
    const fg_network *network = tree->model->component.network;
    uint32_t *states = FG_ZEROS(arena, uint32_t, network->node_count);
    uint32_t *read_until = FG_ZEROS(arena, uint32_t, tree->leaf_count);
    for (fg_leaf *leaf = tree->leaves; leaf < tree->leaves + tree->leaf_count; leaf++) {
        leaf->logs = FG_ZEROS(arena, double, leaf->state_count);
        leaf->gaussians =
            FG_TAKE(arena, double, leaf->state_count *fg_triangle_size(leaf->scope.count));
    }
    FG_TRY(arena->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        const fg_node_list nodes = fg_nodes_of_term(network, term);
        for (uint32_t i = 0; i < nodes.count && fg_is_table(tree->model, term); i++) {
            const uint32_t leaf = tree->leaf_of[nodes.nodes[i]];
            FG_TRY(read_until[leaf] > term ? FG_OK : add_table(tree, leaf, term, states, arena));
            read_until[leaf] = term + 1;
        }
    }
    return fg_find_sharpness(tree->model, arena, &tree->sharpness);
}

double fg_log_of_tables(const fg_gibbs_tree *tree, const uint32_t *states) {
    double sum = 0;
    for (const fg_leaf *leaf = tree->leaves; leaf < tree->leaves + tree->leaf_count; leaf++) {
        const size_t state = fg_joint_state(tree->model, leaf->switches, states);
        sum += leaf->logs[state];
        for (const fg_coupling *c = leaf->couplings; c; c = c->next) {
            const size_t entry = fg_entry_at(c->nodes, c->strides, states) + c->entries[state];
            sum += c->is_first ? fg_log_entry(c->view, entry) : 0;
        }
    }
    return sum;
}

typedef struct {
    const fg_gibbs_tree *tree;
    const double *centre, *spreads;
    uint32_t *states; /* by node */
    uint32_t *places; /* by unknown: in the scope of the leaf in hand */
    double *row;      /* over that scope */
} writer;

/* The constant's coefficient is the row's residual at the centre. */
static void spread_row(const writer *w, const fg_leaf *leaf, const fg_relation *relation,
                       const double *entries, double offset) {
    const uint32_t *sizes = w->tree->model->component.network->sizes;
    fg_fill(leaf->scope.count, 0, w->row);
    w->row[0] = -offset;
    for (uint32_t i = 0; i < relation->reals.count; i++) {
        const uint32_t node = relation->reals.nodes[i];
        for (uint32_t k = 0, unknown = w->tree->first_unknown[node]; k < sizes[node]; k++) {
            w->row[0] += *entries * w->centre[unknown + k];
            w->row[w->places[unknown + k]] = *entries++;
        }
    }
}

static double least_noise(const writer *w, const fg_leaf *leaf) {
    double squares = 0;
    for (size_t i = 1; i < leaf->scope.count; i++) {
        const double term = w->row[i] * w->spreads[leaf->scope.items[i]];
        squares += isfinite(term) ? term * term : 0;
    }
    return resolution * sqrt(squares);
}

static fg_status add_case(const writer *w, const fg_leaf *leaf, const fg_relation *relation,
                          double *gaussian) {
    const fg_mixed *model = w->tree->model;
    const fg_white_rows *rows = &fg_case_at(model, relation, w->states)->rows;
    FG_TRY(fg_spend(model->lowered.context,
                    50 + (double)(rows->height * fg_triangle_size(leaf->scope.count))));
    *gaussian -= 2 * rows->log_det;
    for (size_t r = 0; r < rows->height; r++) {
        const double *entries = rows->matrix + r * relation->width;
        const bool is_hard = r >= rows->height - rows->hard;
        spread_row(w, leaf, relation, entries, rows->offset[r]);
        const double own =
            is_hard ? FG_SOFTNESS * fg_sharpest_noise(model, w->tree->sharpness, relation, entries)
                    : 1;
        const double noise = fmax(own, least_noise(w, leaf));
        if (noise == 0) {
            return FG_FAIL(&model->lowered.context->error, FG_DECLINED,
                           "an exact constraint has nothing to be measured against");
        }
        if (model->lowered.query->goal == FG_FIND_BEST) {
            *gaussian -= is_hard ? FG_LOG_TWO_PI : 0;
        } else if (noise != 1) {
            *gaussian += 2 * log(noise);
        }
        for (size_t i = 0; i < leaf->scope.count; i++) {
            fg_axpy(i + 1, w->row[i] / (noise * noise), w->row, gaussian + fg_triangle_size(i));
        }
    }
    return FG_OK;
}

static fg_status write_leaf(const writer *w, uint32_t index) {
    const fg_gibbs_tree *tree = w->tree;
    const fg_leaf *leaf = &tree->leaves[index];
    const size_t size = fg_triangle_size(leaf->scope.count);
    for (uint32_t i = 0; i < leaf->scope.count; i++) {
        w->places[leaf->scope.items[i]] = i;
    }
    fg_fill(leaf->state_count * size, 0, leaf->gaussians);
    for (uint32_t state = 0; state < leaf->state_count; state++) {
        fg_set_leaf_state(tree, leaf, state, w->states);
        for (uint32_t i = tree->relations.first[index]; i < tree->relations.first[index + 1]; i++) {
            FG_TRY(add_case(w, leaf, &tree->model->relations[tree->relations.items[i]],
                            leaf->gaussians + state * size));
        }
    }
    return FG_OK;
}

fg_status fg_write_leaf_gaussians(const fg_gibbs_tree *tree, const double *centre,
                                  const double *spreads, fg_arena *scratch) {
    const writer w = {tree,
                      centre,
                      spreads,
                      FG_TAKE(scratch, uint32_t, tree->model->component.network->node_count),
                      FG_TAKE(scratch, uint32_t, tree->unknown_count),
                      FG_TAKE(scratch, double, tree->widest)};
    FG_TRY(scratch->status);
    for (uint32_t leaf = 0; leaf < tree->leaf_count; leaf++) {
        FG_TRY(write_leaf(&w, leaf));
    }
    return FG_OK;
}
