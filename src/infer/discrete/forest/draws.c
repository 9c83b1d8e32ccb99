/* From the roots to the leaves, choosing the best joint state, or several draws at a time. */
#include "base/random.h"
#include "infer/discrete/choice.h"
#include "infer/discrete/forest/forest.h"

typedef struct {
    fg_random random;
    size_t count;     /* of the draws that are made together */
    uint32_t *states; /* by node, then draw */
} draws;

static uint32_t *states_of(const draws *made, uint32_t node) {
    return made->states + node * made->count;
}

/* Makes weights fit to choose by. */
FG_INLINE void prepare_choice(const fg_forest *f, size_t count, double *weights) {
    if (!f->maximises) {
        fg_accumulate(count, weights);
    }
}

FG_INLINE uint32_t choose(const fg_forest *f, draws *made, size_t count, const double *prepared) {
    return (uint32_t)(f->maximises
                          ? fg_heaviest(count, prepared)
                          : fg_state_at_share(count, prepared, fg_random_uniform(&made->random)));
}

FG_INLINE void choose_leaves(size_t states, bool pair, const fg_forest *f, uint32_t turn,
                             fg_tree_branch *b, draws *made) {
    fg_open_branch(states, pair, f, turn, b);
    const size_t rows = pair ? states : b->rows;
    double columns[FG_BRANCH_ENTRIES];
    fg_weigh_rows(f, b);
    FG_EACH_STATE(p, states) {
        FG_EACH_STATE(row, rows) {
            columns[p * rows + row] = b->weights[row] * b->entries[row * states + p];
        }
        prepare_choice(f, rows, columns + p * rows);
    }
    for (size_t draw = 0; draw < made->count; draw++) {
        uint32_t row = choose(f, made, rows, columns + states_of(made, b->parent)[draw] * rows);
        for (size_t i = b->leaf_count; i-- > 1; row /= f->network->sizes[b->leaves[i]]) {
            states_of(made, b->leaves[i])[draw] = row % f->network->sizes[b->leaves[i]];
        }
        states_of(made, b->leaves[0])[draw] = row;
    }
}

static fg_status draw_together(const fg_forest *f, draws *made, size_t first_draw) {
    const fg_network *network = f->network;
    FG_TRY(fg_spend(f->context,
                    (FG_FOREST_WORK_PER_TERM + 10.0 * (double)made->count) * network->node_count));
    for (uint32_t node = 0; node < network->node_count; node++) {
        for (size_t draw = 0; !f->is_leaf[node] && draw < made->count; draw++) {
            states_of(made, node)[draw] =
                choose(f, made, network->sizes[node], fg_numbers_at(f, node));
        }
    }
    fg_tree_branch b;
    for (uint32_t turn = f->peeling->count; turn-- > 0;) {
        FG_AT_TURN(choose_leaves, f, turn, &b, made);
    }
    for (uint32_t node = 0; node < network->node_count; node++) {
        for (size_t draw = 0; draw < made->count; draw++) {
            fg_give_draw(f->component, node, first_draw + draw,
                         &(double){states_of(made, node)[draw]});
        }
    }
    return FG_OK;
}

fg_status fg_forest_give_draws(const fg_forest *f, uint64_t seed, fg_arena *scratch) {
    const size_t nodes = f->network->node_count;
    const size_t total = fg_draw_count(f->component->problem->query);
    const size_t most = fg_draws_at_once(total, nodes);
    draws made = {fg_random_seeded(seed), 0, FG_TAKE(scratch, uint32_t, nodes * most)};
    FG_TRY(scratch->status);
    for (uint32_t node = 0; node < nodes; node++) {
        if (!f->is_leaf[node]) {
            prepare_choice(f, f->network->sizes[node], fg_numbers_at(f, node));
        }
    }
    for (size_t done = 0; done < total; done += made.count) {
        made.count = fg_min_size(most, total - done);
        FG_TRY(draw_together(f, &made, done));
    }
    return FG_OK;
}
