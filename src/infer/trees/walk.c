/* The two passes over a clique tree.
 *
 * For threads, the tree is cut from the leaves up into connected parts of about one grain of work.
 * A part's level is above those of the parts beneath it, so tasks that are started level by level
 * only ever wait for earlier ones. They run in rounds, between which the work is spent. */
#include "infer/trees/clique_tree.h"

#include <math.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/buckets.h"
#include "base/parallel.h"

/* In fg_spend's units. */
static const double least_shared_work = 3e5;
static const double least_grain = 2e4;
static const double most_grain = 1e6;
static const double slice = 2e6; /* for each thread, between two calls of fg_spend */

enum { GRAINS_PER_WALK = 64, LEAST_TASKS_PER_LANE = 4 };

/* Threads pay if the heaviest path from a leaf to a root is under this share of all the work. */
static const double most_serial_share = 0.85;

typedef struct {
    const fg_clique_tree *tree;
    fg_pass pass;
    const float *work;
    fg_visit *visit;
    void *user;
    _Atomic uint32_t stopped_at;

    /* Only with threads. */
    const uint32_t *sequence; /* the cliques, by level */
    uint32_t *first_turn;     /* by task */
    double *task_work;
    size_t task_count, first_task; /* the second, of the current round */
    atomic_bool *done;             /* by clique */
} walker;

/* The place in an inward sequence that has this turn in the pass. */
static uint32_t place_at(const walker *w, uint32_t turn) {
    return w->pass == FG_INWARD ? turn : w->tree->clique_count - 1 - turn;
}

static bool has_stopped(const walker *w) {
    return atomic_load_explicit(&w->stopped_at, memory_order_relaxed) != FG_NO_CLIQUE;
}

static fg_status walk_alone(fg_context *context, walker *w) {
    for (uint32_t turn = 0; turn < w->tree->clique_count;) {
        double work = 0;
        uint32_t end = turn;
        while (end < w->tree->clique_count && work < slice) {
            work += w->work[place_at(w, end++)];
        }
        FG_TRY(fg_spend(context, work));
        for (; turn < end; turn++) {
            if (!w->visit(w->user, place_at(w, turn), 0)) {
                w->stopped_at = place_at(w, turn);
                return FG_OK;
            }
        }
    }
    return FG_OK;
}

/* False if the pass ends first. */
static bool await_clique(const walker *w, uint32_t clique) {
    while (!atomic_load_explicit(&w->done[clique], memory_order_acquire)) {
        if (has_stopped(w)) {
            return false;
        }
        sched_yield();
    }
    return true;
}

static bool await_inputs(const walker *w, uint32_t clique) {
    const fg_clique_tree *tree = w->tree;
    if (w->pass == FG_OUTWARD) {
        return tree->parent[clique] == FG_NO_CLIQUE || await_clique(w, tree->parent[clique]);
    }
    for (uint32_t i = tree->first_child[clique]; i < tree->first_child[clique + 1]; i++) {
        if (!await_clique(w, tree->children[i])) {
            return false;
        }
    }
    return true;
}

static void run_task(void *user, size_t index, int lane) {
    walker *w = user;
    const uint32_t *turns = &w->first_turn[w->first_task + index];
    for (uint32_t turn = turns[0]; turn < turns[1]; turn++) {
        const uint32_t clique = w->sequence[place_at(w, turn)];
        if (has_stopped(w) || !await_inputs(w, clique)) {
            return;
        }
        if (!w->visit(w->user, clique, lane)) {
            w->stopped_at = clique;
            return;
        }
        atomic_store_explicit(&w->done[clique], true, memory_order_release);
    }
}

/* A clique joins the parts of its highest children, or starts a level if that would pass the grain.
 * `load` is the work of each clique's part up to that clique. */
static void find_levels(const walker *w, double grain, uint32_t *level, double *load) {
    const fg_clique_tree *tree = w->tree;
    for (uint32_t clique = 0; clique < tree->clique_count; clique++) {
        uint32_t highest = 0;
        double below = 0;
        for (uint32_t i = tree->first_child[clique]; i < tree->first_child[clique + 1]; i++) {
            const uint32_t child = tree->children[i];
            if (level[child] > highest) {
                highest = level[child];
                below = 0;
            }
            below += level[child] == highest ? load[child] : 0;
        }
        const bool full = below > 0 && below + w->work[clique] > grain;
        level[clique] = highest + full;
        load[clique] = w->work[clique] + (full ? 0 : below);
    }
}

/* A task is whole parts of one level, which lie together in the sequence with their tops last. */
static void cut_tasks(walker *w, double grain, const uint32_t *level) {
    w->task_count = 0;
    for (uint32_t turn = 0; turn < w->tree->clique_count; turn++) {
        const uint32_t clique = w->sequence[place_at(w, turn)];
        bool starts = turn == 0;
        if (!starts) {
            const uint32_t previous = w->sequence[place_at(w, turn - 1)];
            const uint32_t lower = w->pass == FG_INWARD ? previous : clique;
            const uint32_t parent = w->tree->parent[lower];
            const bool between_parts = parent == FG_NO_CLIQUE || level[parent] != level[lower];
            starts = level[previous] != level[clique] ||
                     (between_parts && w->task_work[w->task_count - 1] >= grain / 2);
        }
        if (starts) {
            w->first_turn[w->task_count] = turn;
            w->task_work[w->task_count++] = 0;
        }
        w->task_work[w->task_count - 1] += w->work[clique];
    }
    w->first_turn[w->task_count] = w->tree->clique_count;
}

static fg_status run_rounds(fg_context *context, walker *w) {
    const size_t lanes = (size_t)fg_lanes(context);
    while (w->first_task < w->task_count && !has_stopped(w)) {
        double work = 0;
        size_t count = 0;
        while (w->first_task + count < w->task_count &&
               (work < slice * (double)lanes || count < LEAST_TASKS_PER_LANE * lanes)) {
            work += w->task_work[w->first_task + count++];
        }
        FG_TRY(fg_spend(context, work));
        fg_parallel(context, count, run_task, w);
        w->first_task += count;
    }
    return FG_OK;
}

/* `below` starts as zeros. */
static double heaviest_path(const walker *w, double *below) {
    double heaviest = 0;
    for (uint32_t clique = 0; clique < w->tree->clique_count; clique++) {
        const uint32_t parent = w->tree->parent[clique];
        double *above = parent == FG_NO_CLIQUE ? &heaviest : &below[parent];
        const double path = below[clique] + w->work[clique];
        *above = path > *above ? path : *above;
    }
    return heaviest;
}

static fg_status walk_shared(fg_context *context, walker *w, double total, fg_arena *scratch) {
    const uint32_t count = w->tree->clique_count;
    double *sums = FG_ZEROS(scratch, double, count); /* of paths, then parts, then tasks */
    FG_TRY(scratch->status);
    if (heaviest_path(w, sums) > most_serial_share * total) {
        return walk_alone(context, w);
    }
    uint32_t *level = FG_TAKE(scratch, uint32_t, count);
    w->first_turn = FG_TAKE(scratch, uint32_t, (size_t)count + 1);
    w->done = FG_ZEROS(scratch, atomic_bool, count);
    FG_TRY(scratch->status);

    const double grain = fmin(fmax(total / GRAINS_PER_WALK, least_grain), most_grain);
    find_levels(w, grain, level, sums);
    fg_buckets by_level;
    FG_TRY(fg_buckets_fill(scratch, level, count, count, &by_level));
    w->sequence = by_level.items;
    w->task_work = sums;
    cut_tasks(w, grain, level);
    return run_rounds(context, w);
}

fg_status fg_clique_tree_walk(fg_context *context, const fg_clique_tree *tree, fg_pass pass,
                              const float *work, fg_visit *visit, void *user,
                              uint32_t *stopped_at) {
    walker w = {.tree = tree,
                .pass = pass,
                .work = work,
                .visit = visit,
                .user = user,
                .stopped_at = FG_NO_CLIQUE};
    double total = 0;
    for (uint32_t clique = 0; clique < tree->clique_count; clique++) {
        total += work[clique];
    }
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = total >= least_shared_work && fg_lanes(context) > 1
                                 ? walk_shared(context, &w, total, &scratch)
                                 : walk_alone(context, &w);
    fg_arena_free(&scratch);
    *stopped_at = w.stopped_at;
    return status;
}
