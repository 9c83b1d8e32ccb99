/* From the leaves to the roots. */
#include "infer/discrete/forest/forest.h"
#include "infer/discrete/range_flags.h"

/* A weight that is possible is raised to at least exp(least_log). No message may notice that: the
 * sum of all the table's entries that it draws on is at most widest_spread times as large. */
static const double least_log = -200;
static const double widest_spread = 1e60;

static bool ignores_raised_weights(size_t states, const fg_tree_branch *b, const double *message) {
    bool sound = true;
    for (size_t p = 0; p < states; p++) {
        double drawn_on = 0;
        for (size_t row = 0; row < b->rows; row++) {
            drawn_on += b->entries[row * states + p];
        }
        sound &= message[p] == 0 || drawn_on <= widest_spread * message[p];
    }
    return sound;
}

/* False if the message cannot be trusted, or is found to rule everything out. */
FG_INLINE bool send(size_t states, bool pair, fg_forest *f, uint32_t turn, fg_tree_branch *b) {
    fg_open_branch(states, pair, f, turn, b);
    const size_t leaf_count = pair ? 1 : b->leaf_count;
    bool spilled = false;
    for (size_t i = 0; i < leaf_count; i++) {
        f->is_leaf[b->leaves[i]] = true;
        spilled |= f->products.spilled[b->leaves[i]];
    }
    for (size_t i = 0; spilled && i < leaf_count; i++) {
        if (!fg_product_level(&f->products, b->leaves[i], least_log)) {
            return false;
        }
    }
    if (b->view.in_logs) {
        f->products.log_scale += b->log_scale;
    }
    double message[FG_BRANCH_ENTRIES];
    fg_weigh_rows(f, b);
    fg_find_message(states, pair ? states : b->rows, f->maximises, b, message);
    return (!spilled || ignores_raised_weights(states, b, message)) &&
           fg_product_take(states, &f->products, b->parent, message, 1);
}

static bool send_unary(fg_forest *f, uint32_t term) {
    const uint32_t node = f->network->edge_node[f->network->first_edge[term]];
    size_t stride;
    const fg_table_view view = fg_term_table(f->component, term, &stride);
    return view.in_logs ? fg_product_take_logs(&f->products, node, view.values, stride)
                        : FG_BY_STATES(fg_product_take, f->network->sizes[node], &f->products, node,
                                       view.values, stride);
}

/* The junction tree, which comes next, works in logarithms or names the culprit. */
static fg_status decline(const fg_forest *f) {
    FG_TRY(f->products.arena->status);
    return FG_FAIL(&f->context->error, FG_DECLINED, "a number is zero or out of range");
}

/* Leaves a root with its belief, or with the weights to choose its best state by. */
static bool finish_root(fg_forest *f, uint32_t node) {
    const bool levels = f->maximises || f->products.spilled[node];
    if (levels && !fg_product_level(&f->products, node, -INFINITY)) {
        return false;
    }
    if (!f->maximises) {
        f->products.log_scale +=
            log(fg_make_belief(f->network->sizes[node], fg_numbers_at(f, node)));
    }
    return true;
}

fg_status fg_forest_pass_inward(fg_forest *f) {
    fg_clear_range_flags();
    for (uint32_t term = 0; term < f->network->term_count; term++) {
        FG_TRY(fg_spend_on_terms(f, term, f->network->term_count));
        FG_TRY(fg_arity(f->network, term) > 1 || send_unary(f, term) ? FG_OK : decline(f));
    }
    fg_tree_branch b;
    for (uint32_t turn = 0; turn < f->peeling->count; turn++) {
        FG_TRY(fg_spend_on_terms(f, turn, f->peeling->count));
        fg_look_ahead(f, turn, 1);
        FG_TRY(FG_AT_TURN(send, f, turn, &b) ? FG_OK : decline(f));
    }
    FG_TRY(fg_has_left_range() ? decline(f) : FG_OK);
    for (uint32_t node = 0; node < f->network->node_count; node++) {
        FG_TRY(f->is_leaf[node] || finish_root(f, node) ? FG_OK : decline(f));
    }
    return isfinite((double)f->products.log_scale) ? FG_OK : decline(f);
}
