/* From the roots to the leaves, putting each node's belief in the place of its weights. */
#include "infer/discrete/forest/forest.h"

/* Makes each leaf's belief from that of their joint states, which is in the branch's room. */
static void share_among_leaves(const fg_forest *f, const fg_tree_branch *b) {
    for (size_t i = 0, run = b->rows; i < b->leaf_count; i++) {
        const size_t states = f->network->sizes[b->leaves[i]];
        double *belief = memset(fg_numbers_at(f, b->leaves[i]), 0, states * sizeof(double));
        run /= states;
        for (const double *joint = b->room; joint < b->room + b->rows;) {
            for (size_t s = 0; s < states; s++) {
                for (size_t k = 0; k < run; k++) {
                    belief[s] += *joint++;
                }
            }
        }
    }
}

FG_INLINE void reply(size_t states, bool pair, const fg_forest *f, uint32_t turn,
                     fg_tree_branch *b) {
    fg_open_branch(states, pair, f, turn, b);
    const size_t rows = pair ? states : b->rows;
    double ratio[FG_BRANCH_ENTRIES];
    fg_weigh_rows(f, b);
    fg_find_message(states, rows, false, b, ratio);
    FG_EACH_STATE(p, states) {
        ratio[p] = fg_numbers_at(f, b->parent)[p] / (ratio[p] > DBL_MIN ? ratio[p] : DBL_MIN);
    }
    double *belief = (double *)b->weights; /* of the one leaf, or of the joint states */
    FG_EACH_STATE(row, rows) {
        double total = 0;
        FG_EACH_STATE(p, states) {
            const double joint = belief[row] * b->entries[row * states + p] * ratio[p];
            total += joint;
            if (b->view.counts) {
                b->view.counts[b->starts[row] + p * b->step] += joint;
            }
        }
        belief[row] = total;
    }
    fg_make_belief(rows, belief);
    if (b->leaf_count > 1) {
        share_among_leaves(f, b);
    }
}

static void count_unary(const fg_forest *f, uint32_t term) {
    const uint32_t node = f->network->edge_node[f->network->first_edge[term]];
    size_t stride;
    double *counts = fg_term_table(f->component, term, &stride).counts;
    for (size_t s = 0; s < f->network->sizes[node]; s++) {
        counts[s * stride] += fg_numbers_at(f, node)[s];
    }
}

fg_status fg_forest_give_marginals(const fg_forest *f) {
    const bool counts = fg_any_wants_adjoints(f->component);
    if (!counts && f->component->problem->query->belief_count == 0) {
        return FG_OK;
    }
    fg_tree_branch b;
    for (uint32_t turn = f->peeling->count; turn-- > 0;) {
        FG_TRY(fg_spend_on_terms(f, turn, f->peeling->count));
        fg_look_ahead(f, turn, -1);
        FG_AT_TURN(reply, f, turn, &b);
    }
    for (uint32_t term = 0; counts && term < f->network->term_count; term++) {
        FG_TRY(fg_spend_on_terms(f, term, f->network->term_count));
        if (fg_arity(f->network, term) == 1 && fg_plate_of(f->component, term)->form.counts.data) {
            count_unary(f, term);
        }
    }
    fg_products_give(&f->products);
    return FG_OK;
}
