/* The switches' joint states are traced backwards, all of them a stage at a time. Each path carries
 * the posterior of the open real nodes, given the switches that it has chosen, and picks one of the
 * branches that were merged by that. The best state has no choices, and takes each mean. */
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "infer/mixed/sum/origins.h"
#include "infer/mixed/sum/passes.h"

typedef struct {
    fg_window *window;
    const fg_switches *noted; /* or NULL, to give the best state */
    fg_random random;
    uint32_t count;
    uint32_t *through;  /* by path: the hypothesis that it has come back to, and then its branch */
    double *posteriors; /* by path, `stride` apart: a mean and a covariance */
    size_t stride;
} tracer;

static fg_status pick_branch(tracer *t, fg_origins *origins, size_t path) {
    const size_t size = t->window->kept_size;
    const fg_branch_list branches = fg_origins_of(origins, t->through[path]);
    double *posterior = t->posteriors + path * t->stride;
    FG_TRY(fg_origins_share_out(origins, t->through[path], posterior));
    const uint32_t pick =
        (uint32_t)fg_random_outcome(&t->random, branches.count, origins->probs, 1, false);
    t->through[path] = branches.items[pick];
    memcpy(posterior, fg_share_of(origins, pick), size * (size + 1) * sizeof *posterior);
    return FG_OK;
}

static void give_closed_nodes(const fg_window *w) {
    for (const uint32_t *node = w->nodes.nodes; node < w->nodes.nodes + w->nodes.count; node++) {
        if (fg_window_closes(w, *node)) {
            fg_give_draw(&w->model->component, *node, 0,
                         fg_is_switch(w->model, *node) ? &(double){w->states[*node]}
                                                       : w->smoothed + w->places[*node]);
        }
    }
}

/* Along the branch in hand. */
static void extend_path(const tracer *t, size_t path) {
    const fg_window *w = t->window;
    double *posterior = t->posteriors + path * t->stride;
    fg_window_carry_back(w, posterior, posterior);
    if (t->noted) {
        fg_switches_note(t->noted, path, w->switches, w->states);
    } else {
        give_closed_nodes(w);
    }
    t->through[path] = fg_parent_of(w, t->through[path]);
}

static fg_status step_back(tracer *t, fg_origins *origins, fg_arena *scratch) {
    fg_window *w = t->window;
    for (size_t path = 0; path < t->count; path++) {
        FG_TRY(pick_branch(t, origins, path));
    }
    fg_buckets paths;
    FG_TRY(fg_buckets_fill(scratch, t->through, t->count, w->branch_count, &paths));
    for (uint32_t branch = 0; branch < w->branch_count; branch++) {
        const uint32_t count = paths.first[branch + 1] - paths.first[branch];
        if (count > 0) {
            FG_TRY(fg_spend(w->model->lowered.context, (2 + count / 4.0) * w->work_per_branch));
            fg_window_regress(w, branch);
        }
        for (uint32_t i = 0; i < count; i++) {
            extend_path(t, paths.items[paths.first[branch] + i]);
        }
    }
    return FG_OK;
}

static fg_status trace(fg_trail *trail, tracer t, fg_arena *arena, fg_arena *scratch) {
    t.window = &trail->window;
    t.stride = trail->largest_size * (trail->largest_size + 1);
    t.through = FG_ZEROS(arena, uint32_t, t.count);
    t.posteriors = FG_TAKE(arena, double, fg_multiply_sizes(t.count, t.stride));
    FG_TRY(arena->status);
    for (uint32_t stage = t.window->plan->count; stage-- > 0;) {
        fg_origins origins;
        fg_arena_free(scratch);
        FG_TRY(fg_origins_open(trail, stage, scratch, &origins));
        FG_TRY(step_back(&t, &origins, scratch));
    }
    return FG_OK;
}

fg_status fg_sum_give_best(fg_trail *trail, fg_arena *arena, fg_arena *scratch) {
    return trace(trail, (tracer){.count = 1}, arena, scratch);
}

fg_status fg_sum_draw_switches(fg_trail *trail, size_t count, uint64_t seed, fg_arena *arena,
                               fg_arena *scratch, fg_switches *drawn) {
    FG_TRY(fg_switches_open(trail->window.model, NULL, 0, arena, drawn));
    FG_TRY(fg_switches_make_room(drawn, count, arena));
    const tracer t = {.noted = drawn, .random = fg_random_seeded(seed), .count = (uint32_t)count};
    return trace(trail, t, arena, scratch);
}
