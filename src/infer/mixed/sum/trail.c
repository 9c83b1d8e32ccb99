#include "infer/mixed/sum/trail.h"

#include <float.h>
#include <math.h>

#include "base/memory.h"

static const float remembrance = 0.99F; /* the share of a depth that is left after a stage */

enum {
    /* Walks are kept in what the plan's stages leave of this room. */
    ROOM = 8 << 20,
    BYTES_PER_STAGE = 100,

    GROUPS_TO_DOUBLE = 7,    /* an effort is for few joint states of the open switches */
    USUAL_BRANCHES = 8192,   /* fewer hypotheses are kept, rather than have a stage pass this */
    MOST_BRANCHES = 1 << 15, /* hypotheses that are flat cannot merge, and so may come to this */
};

fg_status fg_trail_open(const fg_mixed *model, fg_arena *arena, fg_trail *trail) {
    const fg_filter_plan *plan = model->plan;
    const uint32_t leg_count = (plan->count + FG_LEG_LENGTH - 1) / FG_LEG_LENGTH;
    *trail = (fg_trail){.leg_count = leg_count, .legs = FG_ZEROS(arena, fg_leg, leg_count + 1)};
    fg_arena_init(&trail->kept, model->lowered.context);
    fg_arena_init(&trail->scratch, model->lowered.context);
    fg_arena_init(&trail->passing, model->lowered.context);
    fg_hypotheses nothing = fg_hypotheses_new(1, 0, 0, arena);
    FG_TRY(arena->status);
    nothing.items[nothing.count++] = (fg_hypothesis){0};
    trail->legs->start = nothing;
    return fg_window_init(model, plan, arena, &trail->window);
}

void fg_trail_close(fg_trail *trail) {
    fg_arena_free(&trail->kept);
    fg_arena_free(&trail->scratch);
    fg_arena_free(&trail->passing);
}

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
static double rescale(const fg_hypotheses *list, bool at_peak) {
    double most = -INFINITY;
    for (size_t i = 0; i < list->count; i++) {
        most = fmax(most, list->items[i].log_weight);
    }
    double sum = 0;
    for (size_t i = 0; i < list->count; i++) {
        sum += exp(list->items[i].log_weight - most);
    }
    const double log_total = at_peak ? most : most + log(sum);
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

/* Takes the stage that the window has entered, as the walk's next. */
static fg_status advance(fg_window *w, fg_effort effort, fg_arena *arena, fg_arena *scratch,
                         fg_walk *walk) {
    fg_context *context = w->model->lowered.context;
    const bool at_peak = w->model->lowered.query->goal == FG_FIND_BEST;
    if (w->branch_count > MOST_BRANCHES) {
        return FG_FAIL(&context->error, FG_DECLINED,
                       "the real variables stay undetermined for too many steps");
    }
    fg_hypotheses children =
        fg_hypotheses_new(w->branch_count, w->kept_size, w->kept_size, scratch);
    fg_fate *fates = walk->fates[walk->count] = FG_TAKE(arena, fg_fate, w->branch_count);
    FG_TRY(scratch->status);
    FG_TRY(arena->status);
    for (; children.count < w->branch_count; children.count++) {
        FG_TRY(fg_window_branch(w, children.count, &children));
    }
    effort.most = fg_min_size(effort.most + effort.most * w->group_count / GROUPS_TO_DOUBLE,
                              USUAL_BRANCHES / w->branches_each);
    uint32_t left;
    FG_TRY(fg_choose_merges(context, &children, w->group_count, effort, scratch, fates, &left));
    if (left == 0) {
        return FG_FAIL(&context->error, FG_DECLINED, "no state of the switches fits the data");
    }
    fg_hypotheses *leaving = &walk->entering[walk->count + 1];
    FG_TRY(at_peak ? keep_highest(&children, left, scratch, fates) : FG_OK);
    FG_TRY(fg_merge(&children, fates, left, arena, leaving));
    walk->gains[walk->count] = rescale(leaving, at_peak);
    walk->depths[walk->count++] = deepen(leaving);
    return FG_OK;
}

fg_status fg_trail_try(fg_trail *trail, uint32_t leg, const fg_hypotheses *start, fg_arena *arena,
                       const fg_walk **walk) {
    fg_window *w = &trail->window;
    fg_walk *made = FG_TAKE(arena, fg_walk, 1);
    FG_TRY(arena->status);
    made->count = 0;
    made->entering[0] = *start;
    for (uint32_t stage = leg * FG_LEG_LENGTH;
         stage < w->plan->count && made->count < FG_LEG_LENGTH; stage++) {
        fg_arena_free(&trail->scratch);
        FG_TRY(fg_window_enter(w, stage, &made->entering[made->count], &trail->scratch));
        FG_TRY(advance(w, trail->legs[leg].effort, arena, &trail->scratch, made));
        trail->largest_size = fg_max_size(trail->largest_size, made->entering[made->count].size);
    }
    *walk = made;
    return FG_OK;
}

static void forget_passing(fg_trail *trail) {
    if (trail->passing_leg) {
        trail->passing_leg->walk = NULL;
    }
    trail->passing_leg = NULL;
    fg_arena_free(&trail->passing);
}

fg_status fg_trail_recall(fg_trail *trail, uint32_t leg, const fg_walk **walk) {
    fg_leg *here = &trail->legs[leg];
    if (!here->walk) {
        forget_passing(trail);
        const bool keeps =
            trail->kept.bytes + (size_t)BYTES_PER_STAGE * trail->window.plan->count < ROOM;
        trail->passing_leg = keeps ? NULL : here;
        FG_TRY(fg_trail_try(trail, leg, &here->start, keeps ? &trail->kept : &trail->passing,
                            &here->walk));
    }
    *walk = here->walk;
    return FG_OK;
}

fg_status fg_trail_extend(fg_trail *trail, uint32_t leg, const fg_walk **walk) {
    if (leg == 0) {
        forget_passing(trail);
        fg_arena_free(&trail->kept);
    }
    trail->legs[leg].walk = NULL;
    FG_TRY(fg_trail_recall(trail, leg, walk));
    trail->legs[leg + 1].start =
        fg_hypotheses_copy(&(*walk)->entering[(*walk)->count], &trail->kept);
    return trail->kept.status;
}
