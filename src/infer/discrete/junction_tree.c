/* Exact inference on a discrete network, by two passes over a junction tree.
 *
 * Inward, a clique sums its potential over its own nodes, and sends that to its parent, scaled to
 * about 1. The scales and the roots' messages make up Z. Outward, its belief is its potential times
 * the parent's reply, which is the separator's belief over what was sent.
 *
 * The inward pass runs on probabilities, and is done again in logarithms if the processor flags any
 * underflow or overflow, since a later factor could make the lost entry the one that matters. The
 * outward pass needs no such care: a belief too small to hold is truly negligible. */
#include "infer/discrete/junction_tree.h"

#include <math.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "infer/discrete/junction/clique.h"
#include "infer/discrete/junction/draws.h"
#include "infer/discrete/range_flags.h"
#include "math/dense.h"
#include "math/vector.h"

/* A message is divided by, so its entries stay within this factor of 1, scaled or not. */
static const double widest_range = 0x1p900;

/* A message whose largest entry is within this factor of 1 is left as it is. */
static const double tolerated_drift = 0x1p20;

/* False if the message cannot be used. Its shift is then minus infinity if it is all zeros. */
static bool scale_message(const fg_calibration *run, size_t size, double *message, double *shift) {
    const fg_table_range range = run->kernels->range(size, message);
    *shift = 0;
    if (fg_has_left_range() || range.most > widest_range ||
        range.least < fmax(range.most, 1) / widest_range) {
        return false;
    }
    if (range.most < 1 / tolerated_drift || range.most > tolerated_drift) {
        *shift = logb(range.most);
        if (range.most == 0) {
            return false;
        }
        run->kernels->rescale(size, exp2(-*shift), 0, message);
    }
    return true;
}

/* Logarithms that overflow go on to make NaN, which is flagged as invalid. */
static bool shift_message(const fg_calibration *run, size_t size, double *message, double *shift) {
    *shift = fetestexcept(FE_INVALID) ? INFINITY : fg_largest(run->isa, size, message);
    run->kernels->rescale(size, 1, -*shift, message);
    return isfinite(*shift);
}

static bool send_message(void *user, uint32_t index, int lane) {
    const fg_calibration *run = user;
    const size_t size = run->plan->layouts[index].message_size;
    double *message = fg_message_of(run, index);
    fg_fill(size, run->in_logs ? -INFINITY : 0, message);
    fg_clear_range_flags();
    fg_tiled_clique clique;
    fg_clique_open(&clique, run, index, lane);
    do {
        fg_clique_form_potential(&clique);
        fg_clique_take_separator(&clique);
        if (run->in_logs) {
            (run->maximises ? run->kernels->fold_best : run->kernels->fold_logs)(
                &clique.tile, fg_min_size(size, clique.tile.size),
                message + fg_clique_operand_start(&clique));
        } else {
            fg_clique_project(&clique, message);
        }
    } while (fg_clique_next_tile(&clique));
    return (run->in_logs ? shift_message : scale_message)(run, size, message, &run->shifts[index]);
}

/* Puts the reply in the place of a clique's message. */
static void reply_to(const fg_calibration *run, uint32_t index, const double *separator_belief) {
    const size_t size = run->plan->layouts[index].message_size;
    const double shift = run->shifts[index];
    double *message = fg_message_of(run, index);
    if (run->in_logs) {
        run->kernels->divide_logs(size, separator_belief, -shift, message);
    } else {
        run->kernels->divide(size, separator_belief, shift == 0 ? 1 : exp2(-shift), message);
    }
}

static void form_belief(fg_tiled_clique *clique) {
    const fg_calibration *run = clique->run;
    if (clique->layout->kept_at == FG_NOT_KEPT) {
        fg_clique_form_potential(clique);
    }
    fg_clique_take_separator(clique);
    fg_clique_combine(clique, fg_product_in(run), fg_message_of(run, clique->index));
    if (run->in_logs) {
        fg_exp_all(run->isa, clique->tile.size, clique->tile.entries, 0, clique->tile.entries);
    }
}

static bool wants_counts(const fg_calibration *run, uint32_t term) {
    return run->task->source->wants_counts(run->task->user, term);
}

static void add_counts(fg_tiled_clique *clique) {
    const fg_clique_tree *tree = &clique->run->plan->tree;
    for (uint32_t i = tree->first_term[clique->index]; i < tree->first_term[clique->index + 1];
         i++) {
        if (wants_counts(clique->run, tree->terms[i])) {
            fg_clique_project(clique, fg_clique_take_term(clique, tree->terms[i]).counts);
        }
    }
}

static void give_marginal(const fg_calibration *run, uint32_t node, double *probs) {
    const size_t states = run->network->sizes[node];
    double total = 0;
    for (size_t state = 0; state < states; state++) {
        total += probs[state];
    }
    for (size_t state = 0; state < states; state++) {
        probs[state] /= total;
    }
    run->task->source->give_probs(run->task->user, node, probs);
}

/* Sums the tile into the beliefs of the children's separators and of the clique's own nodes, which
 * start at the first tile and are handed on at the last. */
static void yield_beliefs(fg_tiled_clique *clique, bool is_first, bool is_last) {
    const fg_calibration *run = clique->run;
    const fg_clique_tree *tree = &run->plan->tree;
    const uint32_t index = clique->index;
    double *belief = clique->lane->yield;
    for (uint32_t i = tree->first_child[index]; i < tree->first_child[index + 1]; i++) {
        const uint32_t child = tree->children[i];
        const size_t size = run->plan->layouts[child].message_size;
        if (run->needed[child]) {
            memset(belief, 0, is_first ? size * sizeof(double) : 0);
            fg_clique_take_child(clique, child);
            fg_clique_project(clique, belief);
            if (is_last) {
                reply_to(run, child, belief);
            }
            belief += is_first && is_last ? 0 : size;
        }
    }
    for (uint32_t axis = 0; axis < tree->own_count[index]; axis++) {
        const uint32_t node = tree->members[tree->first_member[index] + axis];
        if (fg_is_node_wanted(run, node)) {
            memset(belief, 0, is_first ? clique->axes[axis] * sizeof(double) : 0);
            fg_clique_take_axis(clique, axis);
            fg_clique_project(clique, belief);
            if (is_last) {
                give_marginal(run, node, belief);
            }
            belief += clique->axes[axis];
        }
    }
}

static bool share_belief(void *user, uint32_t index, int lane) {
    const fg_calibration *run = user;
    if (!run->needed[index]) {
        return true;
    }
    if (run->plan->tree.parent[index] == FG_NO_CLIQUE) {
        reply_to(run, index, &(double){1});
    }
    fg_tiled_clique clique;
    fg_clique_open(&clique, run, index, lane);
    for (uint32_t tile = 0; tile < clique.layout->tile_count; tile++) {
        form_belief(&clique);
        if (run->counts_wanted) {
            add_counts(&clique);
        }
        yield_beliefs(&clique, tile == 0, tile + 1 == clique.layout->tile_count);
        fg_clique_next_tile(&clique);
    }
    return true;
}

/* Marks the cliques that hold something wanted, and those above them. False if there are none. */
static bool mark_needed(fg_calibration *run) {
    const fg_clique_tree *tree = &run->plan->tree;
    bool any = false;
    for (uint32_t index = 0; index < tree->clique_count; index++) {
        bool needed = run->needed[index];
        for (uint32_t i = tree->first_term[index]; i < tree->first_term[index + 1]; i++) {
            if (wants_counts(run, tree->terms[i])) {
                needed = run->counts_wanted = true;
            }
        }
        for (uint32_t axis = 0; axis < tree->own_count[index] && !needed; axis++) {
            needed = fg_is_node_wanted(run, tree->members[tree->first_member[index] + axis]);
        }
        run->needed[index] = needed;
        if (needed && tree->parent[index] != FG_NO_CLIQUE) {
            run->needed[tree->parent[index]] = true;
        }
        any |= needed;
    }
    return any;
}

static fg_status prepare(fg_context *context, fg_arena *scratch, fg_calibration *run) {
    const fg_junction_plan *plan = run->plan;
    const int lane_count = fg_lanes(context);
    run->messages = FG_TAKE(scratch, double, plan->message_total);
    run->shifts = FG_TAKE(scratch, double, plan->tree.clique_count);
    run->needed = FG_ZEROS(scratch, bool, plan->tree.clique_count);
    run->lanes = FG_TAKE(scratch, fg_lane, (size_t)lane_count);
    FG_TRY(scratch->status);
    for (int lane = 0; lane < lane_count; lane++) {
        run->lanes[lane] =
            (fg_lane){.tile = FG_TAKE(scratch, double, plan->largest_tile),
                      .converted = FG_TAKE(scratch, double, plan->largest_tile),
                      .yield = FG_TAKE(scratch, double, plan->largest_yield),
                      .offsets = FG_TAKE(scratch, size_t, fg_offset_room(plan->largest_tile)),
                      .edge_strides = FG_TAKE(scratch, size_t, plan->largest_arity)};
    }
    const bool gives_marginals = run->task->goal == FG_FIND_MARGINALS;
    run->kept =
        mark_needed(run) && gives_marginals ? FG_TAKE(scratch, double, plan->kept_total) : NULL;
    return scratch->status;
}

/* Blames the last term of the clique, or of the nearest one beneath it that has terms. */
static fg_status refuse(const fg_calibration *run, uint32_t index) {
    const fg_clique_tree *tree = &run->plan->tree;
    const uint32_t term = tree->terms[tree->first_term[index + 1] - 1];
    return run->task->source->refuse(run->task->user, term, run->shifts[index] > 0);
}

static fg_status pass_inward(fg_context *context, fg_calibration *run) {
    const fg_junction_plan *plan = run->plan;
    uint32_t stopped_at;
    FG_TRY(fg_clique_tree_walk(context, &plan->tree, FG_INWARD, plan->work, send_message, run,
                               &stopped_at));
    if (stopped_at != FG_NO_CLIQUE && isfinite(run->shifts[stopped_at])) {
        run->in_logs = true;
        FG_TRY(fg_clique_tree_walk(context, &plan->tree, FG_INWARD, plan->work, send_message, run,
                                   &stopped_at));
    }
    return stopped_at == FG_NO_CLIQUE ? FG_OK : refuse(run, stopped_at);
}

static double log_z_of(const fg_calibration *run) {
    const fg_clique_tree *tree = &run->plan->tree;
    long double log_z = 0;
    for (uint32_t index = 0; index < tree->clique_count; index++) {
        log_z += run->shifts[index] * (run->in_logs ? 1 : M_LN2);
        if (!run->in_logs && tree->parent[index] == FG_NO_CLIQUE) {
            log_z += log(*fg_message_of(run, index));
        }
    }
    return (double)log_z;
}

static fg_status pass_outward(fg_context *context, fg_calibration *run) {
    fg_pool *pool = context->pool;
    if (run->counts_wanted) {
        context->pool = NULL; /* terms in different cliques may share their counts */
    }
    uint32_t stopped_at;
    const fg_status status = fg_clique_tree_walk(context, &run->plan->tree, FG_OUTWARD,
                                                 run->plan->work, share_belief, run, &stopped_at);
    context->pool = pool;
    return status;
}

fg_status fg_junction_solve(fg_context *context, const fg_junction_task *task, fg_arena *scratch,
                            double *log_z) {
    fg_calibration run = {.task = task,
                          .network = task->network,
                          .plan = task->plan,
                          .kernels = FG_KERNELS_FOR(fg_tables, context->isa),
                          .isa = context->isa,
                          .in_logs = task->goal == FG_FIND_BEST,
                          .maximises = task->goal == FG_FIND_BEST};
    FG_TRY(prepare(context, scratch, &run));
    FG_TRY(pass_inward(context, &run));
    *log_z = log_z_of(&run);
    if (task->goal != FG_FIND_MARGINALS) {
        return fg_junction_draw(context, &run, scratch);
    }
    return run.kept ? pass_outward(context, &run) : FG_OK;
}
