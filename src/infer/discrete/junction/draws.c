/* Draws go through the tree in batches, and those that agree on a separator share the work of
 * forming the slice of the potential that they choose from. */
#include "infer/discrete/junction/draws.h"

#include <float.h>
#include <math.h>

#include "base/memory.h"
#include "base/random.h"
#include "infer/discrete/choice.h"
#include "math/vector.h"

#define NO_DRAW UINT32_MAX

enum { WORK_PER_DRAW = 25, WORK_PER_OPERAND = 40 };

typedef struct {
    const fg_calibration *run;
    fg_context *context;
    fg_random random;
    uint32_t count;    /* of draws in this batch */
    uint32_t *states;  /* by node, then draw */
    uint32_t *keys;    /* by draw: its entry in the separator of the clique in hand */
    uint32_t *next;    /* by draw: another with the same key */
    uint32_t *slots;   /* a hash table of the keys, each holding the first of its draws */
    size_t slot_count; /* a power of two */
} batch;

static uint32_t *states_of(const batch *b, const fg_tiled_clique *clique, uint32_t axis) {
    const fg_clique_tree *tree = &b->run->plan->tree;
    return b->states + (size_t)tree->members[tree->first_member[clique->index] + axis] * b->count;
}

static void group_by_separator(batch *b, const fg_tiled_clique *clique) {
    memset(b->keys, 0, b->count * sizeof *b->keys);
    for (uint32_t axis = clique->tile_end; axis < clique->rank; axis++) {
        const uint32_t *states = states_of(b, clique, axis);
        for (uint32_t draw = 0; draw < b->count; draw++) {
            b->keys[draw] = b->keys[draw] * clique->axes[axis] + states[draw];
        }
    }
    memset(b->slots, 0xff, b->slot_count * sizeof *b->slots);
    for (uint32_t draw = 0; draw < b->count; draw++) {
        size_t slot = (b->keys[draw] * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (b->slot_count - 1);
        while (b->slots[slot] != NO_DRAW && b->keys[b->slots[slot]] != b->keys[draw]) {
            slot = (slot + 1) & (b->slot_count - 1);
        }
        b->next[draw] = b->slots[slot];
        b->slots[slot] = draw;
    }
}

/* Gives a draw the states of one entry of the tile in hand. */
static void settle(const batch *b, const fg_tiled_clique *clique, uint32_t draw, uint32_t entry) {
    for (uint32_t axis = clique->tile_end; axis-- > clique->tile_start;
         entry /= clique->axes[axis]) {
        states_of(b, clique, axis)[draw] = entry % clique->axes[axis];
    }
    for (uint32_t axis = 0; axis < clique->tile_start; axis++) {
        states_of(b, clique, axis)[draw] = clique->states[axis];
    }
}

static void choose_best(const batch *b, fg_tiled_clique *clique) {
    double best = -INFINITY;
    do {
        fg_clique_form_potential(clique);
        const size_t entry = fg_heaviest(clique->tile.size, clique->tile.entries);
        if (clique->tile.entries[entry] > best) {
            best = clique->tile.entries[entry];
            settle(b, clique, 0, (uint32_t)entry);
        }
    } while (fg_clique_next_tile(clique));
}

/* The weight of the tiles so far: `sum` times exp `shift`. */
typedef struct {
    double sum, shift;
} weight;

/* Turns the tile into running sums, and returns its share of all the weight up to and with it. */
static double weigh_tile(const fg_tiled_clique *clique, weight *so_far) {
    const fg_table *tile = &clique->tile;
    if (clique->run->in_logs) {
        const double shift =
            fmax(so_far->shift, fg_largest(clique->run->isa, tile->size, tile->entries));
        fg_exp_all(clique->run->isa, tile->size, tile->entries, -shift, tile->entries);
        *so_far = (weight){so_far->sum * exp(so_far->shift - shift), shift};
    }
    const double sum = fg_accumulate(tile->size, tile->entries);
    so_far->sum += sum;
    return sum > 0 ? sum / so_far->sum : 0;
}

/* A draw moves to each tile in turn with that tile's share as its probability. */
static void choose_at_random(batch *b, fg_tiled_clique *clique, uint32_t first_draw) {
    weight so_far = {0, -DBL_MAX};
    do {
        fg_clique_form_potential(clique);
        const double share = weigh_tile(clique, &so_far);
        for (uint32_t draw = first_draw; draw != NO_DRAW && share > 0; draw = b->next[draw]) {
            const double uniform = fg_random_uniform(&b->random);
            if (uniform < share) {
                const size_t entry =
                    fg_state_at_share(clique->tile.size, clique->tile.entries, uniform / share);
                settle(b, clique, draw, (uint32_t)entry);
            }
        }
    } while (fg_clique_next_tile(clique));
}

static fg_status choose_in_clique(batch *b, uint32_t index) {
    const fg_junction_plan *plan = b->run->plan;
    const fg_clique_layout *layout = &plan->layouts[index];
    const double slices = (double)fg_min_size(b->count, layout->message_size);
    FG_TRY(fg_spend(b->context, WORK_PER_DRAW * (double)b->count +
                                    slices * (WORK_PER_OPERAND +
                                              (double)plan->work[index] / layout->message_size)));
    fg_tiled_clique clique;
    fg_clique_open_slice(&clique, b->run, index);
    group_by_separator(b, &clique);
    for (size_t slot = 0; slot < b->slot_count; slot++) {
        const uint32_t first_draw = b->slots[slot];
        if (first_draw == NO_DRAW) {
            continue;
        }
        for (uint32_t axis = clique.tile_end; axis < clique.rank; axis++) {
            clique.states[axis] = states_of(b, &clique, axis)[first_draw];
        }
        if (b->run->maximises) {
            choose_best(b, &clique);
        } else {
            choose_at_random(b, &clique, first_draw);
        }
    }
    return FG_OK;
}

static fg_status give_batch(const batch *b, size_t first_draw) {
    const fg_junction_task *task = b->run->task;
    FG_TRY(fg_spend(b->context, 5.0 * task->network->node_count * b->count));
    for (uint32_t node = 0; node < task->network->node_count; node++) {
        const uint32_t count = fg_is_node_wanted(b->run, node) ? b->count : 0;
        for (uint32_t draw = 0; draw < count; draw++) {
            task->source->give_draw(task->user, node, first_draw + draw,
                                    b->states[(size_t)node * b->count + draw]);
        }
    }
    return FG_OK;
}

fg_status fg_junction_draw(fg_context *context, const fg_calibration *run, fg_arena *scratch) {
    const fg_clique_tree *tree = &run->plan->tree;
    const size_t node_count = run->network->node_count;
    const size_t total = run->task->draws;
    const size_t most = fg_draws_at_once(total, node_count);
    batch b = {.run = run,
               .context = context,
               .random = fg_random_seeded(run->task->seed),
               .states = FG_TAKE(scratch, uint32_t, node_count * most),
               .keys = FG_TAKE(scratch, uint32_t, most),
               .next = FG_TAKE(scratch, uint32_t, most),
               .slot_count = 1};
    while (2 * b.slot_count < 3 * most) {
        b.slot_count *= 2;
    }
    b.slots = FG_TAKE(scratch, uint32_t, b.slot_count);
    FG_TRY(scratch->status);

    for (size_t done = 0; done < total; done += b.count) {
        b.count = (uint32_t)fg_min_size(most, total - done);
        for (uint32_t index = tree->clique_count; index-- > 0;) {
            FG_TRY(run->needed[index] && tree->own_count[index] > 0 ? choose_in_clique(&b, index)
                                                                    : FG_OK);
        }
        FG_TRY(give_batch(&b, done));
    }
    return FG_OK;
}
