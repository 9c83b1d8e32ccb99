/* The way that the filter has come. It goes through the stages, branching each hypothesis and
 * merging the branches down to a few. For the best state it keeps the highest of those instead.
 *
 * The stages are taken in legs. Past a few megabytes, only the start of each leg is kept, and a
 * pass that goes back along the trail walks the leg again. */
#ifndef FG_INFER_MIXED_SUM_TRAIL_H
#define FG_INFER_MIXED_SUM_TRAIL_H

#include "infer/mixed/sum/window.h"

enum { FG_LEG_LENGTH = 64 };

/* All by stage. */
typedef struct {
    uint32_t count;
    fg_hypotheses entering[FG_LEG_LENGTH + 1];
    fg_fate *fates[FG_LEG_LENGTH]; /* and then by branch */
    double gains[FG_LEG_LENGTH];   /* to log Z */
    float depths[FG_LEG_LENGTH];   /* of the leading hypothesis that leaves */
} fg_walk;

typedef struct {
    fg_effort effort;
    fg_hypotheses start;
    const fg_walk *walk; /* or NULL */
    double gain;         /* to log Z */
    bool is_in_doubt;    /* see filter.c */
    bool is_sampled;     /* see doubts.c */
} fg_leg;

typedef struct {
    fg_window window;
    uint32_t leg_count;
    fg_leg *legs;        /* and one more, which starts with one hypothesis about nothing */
    size_t largest_size; /* of the hypotheses so far */
    fg_arena kept, scratch;
    fg_arena passing; /* of the one walk that is not kept */
    fg_leg *passing_leg;
} fg_trail;

/* The model's plan is an fg_filter_plan. Close it whatever the outcome. */
fg_status fg_trail_open(const fg_mixed *model, fg_arena *arena, fg_trail *trail);
void fg_trail_close(fg_trail *trail);

/* Walks the next leg, or the first again, with the effort that it has been given. The walk lasts
 * until the next call. FG_DECLINED if the states cannot be weighed. */
fg_status fg_trail_extend(fg_trail *trail, uint32_t leg, const fg_walk **walk);

/* The same walk once more, which lasts as long. It leaves the window at any stage. */
fg_status fg_trail_recall(fg_trail *trail, uint32_t leg, const fg_walk **walk);

/* A walk from some other start, which is no part of the trail. */
fg_status fg_trail_try(fg_trail *trail, uint32_t leg, const fg_hypotheses *start, fg_arena *arena,
                       const fg_walk **walk);

#endif
