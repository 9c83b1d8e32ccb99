/* Joint states are traced backwards, all of them a stage at a time. Each path picks one of the
 * branches that were merged, by the value that it has drawn for the kept nodes, and then draws the
 * rest from that branch. The best state has no choices, and takes each mean. */
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "infer/mixed/sum/passes.h"

typedef struct {
    fg_window *window;
    fg_random random;
    uint32_t count;
    uint32_t *through; /* by path: the hypothesis that it has come back to, and then its branch */
    double *values;    /* by path, `stride` apart: the open components */
    size_t stride;
    uint32_t *noted; /* by path, then node; or NULL, if the paths are to be given */
} tracer;

static fg_status pick_branches(tracer *t, fg_origins *origins, fg_arena *scratch) {
    const fg_window *w = t->window;
    double *probs = FG_TAKE(scratch, double, w->branch_count);
    FG_TRY(scratch->status);
    for (size_t path = 0; path < t->count; path++) {
        const fg_branch_list branches = fg_origins_of(origins, t->through[path]);
        FG_TRY(fg_spend(w->model->lowered.context,
                        (double)((branches.count + 2) * (20 + w->size * w->size))));
        FG_TRY(fg_origins_weigh(origins, t->through[path], t->values + path * t->stride, probs));
        double rest = fg_random_uniform(&t->random);
        uint32_t pick = 0;
        for (; pick + 1 < branches.count && rest > probs[pick]; pick++) {
            rest -= probs[pick];
        }
        t->through[path] = branches.items[pick];
    }
    return FG_OK;
}

static void add_noise(tracer *t, double *x) {
    const fg_rooted *belief = &t->window->belief;
    for (size_t c = 0; c < belief->count; c++) {
        const double z = fg_random_normal(&t->random);
        for (size_t i = 0; i < belief->size; i++) {
            x[i] += z * belief->columns[c * belief->size + i];
        }
    }
}

/* Along the branch in hand. */
static void extend_path(tracer *t, size_t path) {
    const fg_window *w = t->window;
    double x[FG_MOST_OPEN_NUMBERS];
    fg_window_predict(w, t->values + path * t->stride, x);
    if (w->model->lowered.query->goal != FG_FIND_BEST) {
        add_noise(t, x);
    }
    for (const uint32_t *node = w->nodes.nodes; node < w->nodes.nodes + w->nodes.count; node++) {
        if (t->noted) {
            t->noted[path * w->model->component.network->node_count + *node] =
                fg_is_switch(w->model, *node) ? w->states[*node] : 0;
        } else if (fg_window_closes(w, *node)) {
            fg_give_draw(&w->model->component, *node, path,
                         fg_is_switch(w->model, *node) ? &(double){w->states[*node]}
                                                       : x + w->places[*node]);
        }
    }
    memcpy(t->values + path * t->stride, x, w->parents->size * sizeof *x);
    t->through[path] = fg_parent_of(w, t->through[path]);
}

static fg_status step_back(tracer *t, fg_origins *origins, fg_arena *scratch) {
    fg_window *w = t->window;
    fg_buckets paths;
    FG_TRY(pick_branches(t, origins, scratch));
    FG_TRY(fg_buckets_fill(scratch, t->through, t->count, w->branch_count, &paths));
    for (uint32_t branch = 0; branch < w->branch_count; branch++) {
        if (paths.first[branch] < paths.first[branch + 1]) {
            FG_TRY(fg_spend(w->model->lowered.context, 2 * w->work_per_branch));
            fg_window_regress(w, branch);
        }
        for (uint32_t i = paths.first[branch]; i < paths.first[branch + 1]; i++) {
            extend_path(t, paths.items[i]);
        }
    }
    return FG_OK;
}

fg_status fg_sum_draw(fg_trail *trail, size_t count, uint64_t seed, uint32_t *noted,
                      fg_arena *arena, fg_arena *scratch) {
    fg_window *window = &trail->window;
    tracer t = {.window = window,
                .random = fg_random_seeded(seed),
                .count = (uint32_t)count,
                .noted = noted,
                .stride = trail->largest_size};
    t.through = FG_ZEROS(arena, uint32_t, t.count);
    t.values = FG_TAKE(arena, double, fg_multiply_sizes(t.count, t.stride));
    FG_TRY(arena->status);
    for (uint32_t stage = window->plan->count; stage-- > 0;) {
        fg_origins origins;
        fg_arena_free(scratch);
        FG_TRY(fg_origins_open(trail, stage, scratch, &origins));
        FG_TRY(step_back(&t, &origins, scratch));
    }
    return FG_OK;
}
