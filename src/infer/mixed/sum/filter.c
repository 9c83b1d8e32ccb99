/* The filter checks itself. It runs with few hypotheses and then with more, and compares what each
 * stage adds to log Z. Where the two differ, an explanation was lost in the stages before, so it
 * runs again with still more there. That is rare while the data is such as the model expects. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/mixed/sum/passes.h"
#include "math/dense.h"

static const fg_effort efforts[] = {{6, 0.25}, {14, 0.5}, {48, 0.15}, {144, 0.1}};
static const double agreement = 0.05;

enum {
    MEMORY = 64,             /* stages, over which a lost explanation is sought */
    GROUPS_TO_DOUBLE = 7,    /* an effort is for few joint states of the open switches */
    USUAL_BRANCHES = 8192,   /* fewer hypotheses are kept, rather than have a stage pass this */
    MOST_BRANCHES = 1 << 15, /* hypotheses that are flat cannot merge, and so may come to this */

    /* Of the hypotheses in a trail: so many for each stage, and so many more in all. */
    BEARABLE_EACH = 48,
    BEARABLE_MORE = 1 << 18,
};

typedef struct {
    fg_window *window;
    fg_context *context;
    fg_arena *trail_arena, *scratch;
    fg_trail *trail;
    bool at_peak;
    uint8_t *levels; /* by stage: its effort */
    double *gains,
        *gaps; /* by stage: what it adds to log Z, and how much the last run changed that */
} filter;

/* Of those that would have merged, drops all but the highest. */
static fg_status keep_highest(const fg_hypotheses *children, uint32_t left, fg_arena *scratch,
                              fg_fate *fates) {
    const fg_hypothesis **highest = FG_ZEROS(scratch, const fg_hypothesis *, left);
    FG_TRY(scratch->status);
    for (uint32_t branch = 0; branch < children->count; branch++) {
        const fg_hypothesis *child = &children->items[branch];
        if (fates[branch] == FG_NO_FATE) {
            continue;
        }
        const fg_hypothesis *rival = highest[fates[branch]];
        if (rival && rival->log_weight >= child->log_weight) {
            fates[branch] = FG_NO_FATE;
            continue;
        }
        highest[fates[branch]] = child;
        if (rival) {
            fates[rival - children->items] = FG_NO_FATE;
        }
    }
    return FG_OK;
}

/* Makes the sum of the weights 1, or the highest peak, and returns the logarithm of what it was. */
static double rescale(const filter *f, const fg_hypotheses *list) {
    double most = -INFINITY;
    for (size_t i = 0; i < list->count; i++) {
        most = fmax(most, list->items[i].log_weight);
    }
    double sum = 0;
    for (size_t i = 0; i < list->count; i++) {
        sum += exp(list->items[i].log_weight - most);
    }
    const double log_total = f->at_peak ? most : most + log(sum);
    for (size_t i = 0; i < list->count; i++) {
        list->items[i].log_weight -= log_total;
    }
    return log_total;
}

static fg_effort effort_in_hand(const filter *f) {
    const fg_window *w = f->window;
    fg_effort effort = efforts[f->levels[w->stage]];
    effort.most = fg_min_size(effort.most + effort.most * w->group_count / GROUPS_TO_DOUBLE,
                              USUAL_BRANCHES / w->branches_each);
    return effort;
}

static fg_status advance(const filter *f) {
    fg_window *w = f->window;
    if (w->branch_count > MOST_BRANCHES) {
        return FG_FAIL(&f->context->error, FG_DECLINED,
                       "the real variables stay undetermined for too many steps");
    }
    fg_hypotheses children =
        fg_hypotheses_new(w->branch_count, w->kept_size, w->kept_size, f->scratch);
    fg_fate *fates = f->trail->fates[w->stage] = FG_TAKE(f->trail_arena, fg_fate, w->branch_count);
    FG_TRY(f->scratch->status);
    FG_TRY(f->trail_arena->status);
    for (; children.count < w->branch_count; children.count++) {
        FG_TRY(fg_window_branch(w, children.count, &children));
    }
    uint32_t left;
    FG_TRY(fg_choose_merges(f->context, &children, w->group_count, effort_in_hand(f), f->scratch,
                            fates, &left));
    if (left == 0) {
        return FG_FAIL(&f->context->error, FG_DECLINED, "no state of the switches fits the data");
    }
    FG_TRY(f->at_peak ? keep_highest(&children, left, f->scratch, fates) : FG_OK);
    return fg_merge(&children, fates, left, f->trail_arena, &f->trail->entering[w->stage + 1]);
}

static fg_status run_once(const filter *f) {
    fg_arena_free(f->trail_arena);
    for (uint32_t stage = 0; stage < f->window->plan->count; stage++) {
        fg_arena_free(f->scratch);
        FG_TRY(fg_window_enter(f->window, stage, &f->trail->entering[stage], f->scratch));
        FG_TRY(advance(f));
        const double gain = rescale(f, &f->trail->entering[stage + 1]);
        f->gaps[stage] = fabs(gain - f->gains[stage]);
        f->gains[stage] = gain;
    }
    return FG_OK;
}

/* Goes up to this level before each stage that disagreed. False if that cannot be afforded. */
static bool raise_efforts(const filter *f, uint8_t level) {
    const size_t count = f->window->plan->count;
    size_t hypotheses = 0;
    size_t to_raise = 0;
    for (size_t stage = count; stage-- > 0;) {
        to_raise = f->gaps[stage] > agreement ? MEMORY : to_raise - (to_raise > 0);
        f->levels[stage] = to_raise > 0 ? level : f->levels[stage];
        hypotheses += efforts[f->levels[stage]].most;
    }
    return hypotheses <= BEARABLE_EACH * count + BEARABLE_MORE;
}

static fg_status run_until_agreed(const filter *f, fg_outcome *outcome) {
    const size_t count = f->window->plan->count;
    FG_TRY(run_once(f));
    memset(f->levels, 1, count);
    do {
        FG_TRY(run_once(f));
        outcome->sweeps++;
        outcome->log_z = fg_sum(count, f->gains);
        outcome->residual = fg_largest_magnitude(count, f->gaps);
        outcome->converged = outcome->residual <= agreement;
    } while (!outcome->converged && outcome->sweeps < FG_LENGTH(efforts) &&
             !fg_out_of_time(f->context) && raise_efforts(f, (uint8_t)outcome->sweeps));
    return FG_OK;
}

fg_status fg_sum_filter(fg_window *window, fg_arena *arena, fg_arena *trail_arena,
                        fg_arena *scratch, fg_trail *trail, fg_outcome *outcome) {
    const size_t count = window->plan->count;
    *trail = (fg_trail){.entering = FG_TAKE(arena, fg_hypotheses, count + 1),
                        .fates = FG_TAKE(arena, fg_fate *, count)};
    const filter f = {.window = window,
                      .context = window->model->lowered.context,
                      .trail_arena = trail_arena,
                      .scratch = scratch,
                      .trail = trail,
                      .at_peak = window->model->lowered.query->goal == FG_FIND_BEST,
                      .levels = FG_ZEROS(arena, uint8_t, count),
                      .gains = FG_ZEROS(arena, double, count),
                      .gaps = FG_TAKE(arena, double, count)};
    fg_hypotheses nothing = fg_hypotheses_new(1, 0, 0, arena);
    FG_TRY(arena->status);
    nothing.items[nothing.count++] = (fg_hypothesis){0};
    trail->entering[0] = nothing;
    return run_until_agreed(&f, outcome);
}
