/* The filter checks itself. It runs with few hypotheses and then with more, and compares what each
 * stage adds to log Z. Where the two differ, an explanation was lost in the stages before. Both may
 * have lost one where the leading hypothesis has come back from a very low weight, since its rivals
 * were as low. In either place it runs again with still more. That is rare while the data is such
 * as the model expects. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/mixed/sum/passes.h"
#include "math/dense.h"

static const struct {
    fg_effort effort;
    float reach; /* the depth to which it keeps rivals apart */
} levels[] = {{{6, 0.1}, 0}, {{14, 0.5}, 9}, {{48, 0.15}, 25}, {{144, 0.1}, 60}};

static const double agreement = 0.05;
static const float remembrance = 0.99F; /* the share of a depth that is left after a stage */

enum {
    /* Around a stage that is in doubt: those that are given more effort. */
    STAGES_BEFORE = 64,
    STAGES_AFTER = 16,

    GROUPS_TO_DOUBLE = 7,    /* an effort is for few joint states of the open switches */
    USUAL_BRANCHES = 8192,   /* fewer hypotheses are kept, rather than have a stage pass this */
    MOST_BRANCHES = 1 << 15, /* hypotheses that are flat cannot merge, and so may come to this */

    /* A trail may have so many hypotheses for each stage, and so many more numbers in all. */
    BEARABLE_EACH = 48,
    BEARABLE_MORE = 1 << 20,
    HYPOTHESIS_OVERHEAD = 2,
};

typedef struct {
    fg_window *window;
    fg_context *context;
    fg_arena *trail_arena, *scratch;
    fg_trail *trail;
    bool at_peak;
    uint8_t *levels; /* by stage: its effort */
    double *gains,
        *gaps;     /* by stage: what it adds to log Z, and how much the last run changed that */
    float *depths; /* by stage: of the leading hypothesis */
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

/* Brings the depths up to date with the weights, and returns the leading hypothesis's. */
static float deepen(const fg_hypotheses *list) {
    const fg_hypothesis *leader = list->items;
    for (fg_hypothesis *item = list->items; item < list->items + list->count; item++) {
        item->depth = fmaxf(remembrance * item->depth, (float)fmin(-item->log_weight, FLT_MAX));
        leader = item->log_weight > leader->log_weight ? item : leader;
    }
    return leader->depth;
}

static fg_effort effort_in_hand(const filter *f) {
    const fg_window *w = f->window;
    fg_effort effort = levels[fg_out_of_time(f->context) ? 0 : f->levels[w->stage]].effort;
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
        f->depths[stage] = deepen(&f->trail->entering[stage + 1]);
    }
    return FG_OK;
}

/* A depth counts where it comes to the lead, and not while it fades. */
static bool is_in_doubt(const filter *f, size_t stage) {
    const float depth = f->depths[stage];
    return f->gaps[stage] > agreement || (depth > levels[f->levels[stage]].reach && stage > 0 &&
                                          depth > f->depths[stage - 1] + 1);
}

/* Goes up to this level around each stage that is in doubt. False if that cannot be afforded. */
static bool raise_efforts(const filter *f, uint8_t level) {
    const size_t count = f->window->plan->count;
    for (size_t stage = 0, raised = 0; stage < count; stage++) {
        if (is_in_doubt(f, stage)) {
            raised = fg_max_size(raised, stage - fg_min_size(stage, STAGES_BEFORE));
            for (; raised < fg_min_size(stage + STAGES_AFTER, count); raised++) {
                f->levels[raised] = level;
            }
        }
    }
    double excess = 0;
    for (size_t stage = 0; stage < count; stage++) {
        const double numbers = HYPOTHESIS_OVERHEAD + f->trail->entering[stage + 1].stride;
        excess += numbers * ((double)levels[f->levels[stage]].effort.most - BEARABLE_EACH);
    }
    return excess <= BEARABLE_MORE;
}

static bool is_any_in_doubt(const filter *f) {
    bool any = false;
    for (size_t stage = 0; stage < f->window->plan->count; stage++) {
        any |= is_in_doubt(f, stage);
    }
    return any;
}

static fg_status run_until_agreed(const filter *f, fg_outcome *outcome) {
    const size_t count = f->window->plan->count;
    FG_TRY(run_once(f));
    outcome->converged = false;
    memset(f->levels, 1, count);
    for (bool goes_on = true; goes_on && !fg_out_of_time(f->context);) {
        FG_TRY(run_once(f));
        outcome->sweeps++;
        outcome->residual = fg_largest_magnitude(count, f->gaps);
        outcome->converged = !is_any_in_doubt(f) && !fg_out_of_time(f->context);
        goes_on = !outcome->converged && outcome->sweeps < FG_LENGTH(levels) &&
                  raise_efforts(f, (uint8_t)outcome->sweeps);
    }
    outcome->log_z = fg_sum(count, f->gains);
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
                      .gaps = FG_TAKE(arena, double, count),
                      .depths = FG_TAKE(arena, float, count)};
    fg_hypotheses nothing = fg_hypotheses_new(1, 0, 0, arena);
    FG_TRY(arena->status);
    nothing.items[nothing.count++] = (fg_hypothesis){0};
    trail->entering[0] = nothing;
    return run_until_agreed(&f, outcome);
}
