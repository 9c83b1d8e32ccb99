/* The filter checks itself. It runs with few hypotheses and then with more, and compares what each
 * stage adds to log Z. Where the two differ, an explanation was lost in the stages before. Both may
 * have lost one where the leading hypothesis has come back from a very low weight, since its rivals
 * were as low. In either place it runs again with still more. That is rare while the data is such
 * as the model expects. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/mixed/sum/passes.h"
#include "math/dense.h"

static const struct {
    fg_effort effort;
    float reach;            /* the depth to which it keeps rivals apart */
    uint32_t before, after; /* a leg that is in doubt: those that go up to this level with it */
} levels[] = {{{6, 1e-4, true}, 0, 0, 0},
              {{14, 1e-4, false}, 9, 0, 0},
              {{48, 1e-4, true}, 25, 1, 0},
              {{144, 1e-7, true}, 60, 4, 1}};

static const double agreement = 0.05;

/* A run may follow so many hypotheses for each stage, and so many more numbers in all. */
enum { BEARABLE_EACH = 48, BEARABLE_MORE = 1 << 21, HYPOTHESIS_OVERHEAD = 2 };

/* The best state is lost with any one path, which need not show. So it gets the most effort where
 * that is cheap. */
enum { FEW_LEGS = 4 };

typedef struct {
    fg_trail *trail;
    fg_context *context;
    fg_outcome *outcome;
    uint8_t *levels; /* by leg */
    double *gains;   /* by stage, in the last run */
    float depth;     /* at the last stage */
} filter;

static bool wants_more(const filter *f, uint32_t leg) {
    return f->trail->window.model->lowered.query->goal == FG_FIND_BEST &&
           f->trail->leg_count <= FEW_LEGS && f->levels[leg] + 1U < FG_LENGTH(levels);
}

/* A depth counts where it comes to the lead, and not while it fades. At the last level, a gap that
 * is made good within the leg does not count. */
static void compare(filter *f, uint32_t leg, const fg_walk *walk) {
    double *gains = f->gains + (size_t)leg * FG_LEG_LENGTH;
    double widest = 0;
    double net = 0;
    bool is_deep = false;
    for (uint32_t i = 0; i < walk->count; i++) {
        widest = fmax(widest, fabs(walk->gains[i] - gains[i]));
        net += walk->gains[i] - gains[i];
        is_deep |= walk->depths[i] > fmaxf(levels[f->levels[leg]].reach, f->depth + 1);
        f->depth = walk->depths[i];
        gains[i] = walk->gains[i];
    }
    f->outcome->log_z += f->trail->legs[leg].gain = fg_sum(walk->count, gains);
    const double gap = f->levels[leg] == FG_LENGTH(levels) - 1 ? fabs(net) : widest;
    f->trail->legs[leg].is_in_doubt = gap > agreement || is_deep || wants_more(f, leg);
    f->outcome->converged &= !f->trail->legs[leg].is_in_doubt;
    f->outcome->residual = fmax(f->outcome->residual, gap);
}

static fg_status run_once(filter *f) {
    f->outcome->log_z = f->outcome->residual = 0;
    f->outcome->converged = true;
    f->depth = INFINITY;
    for (uint32_t leg = 0; leg < f->trail->leg_count; leg++) {
        const fg_walk *walk;
        f->trail->legs[leg].effort = levels[fg_out_of_time(f->context) ? 0 : f->levels[leg]].effort;
        FG_TRY(fg_trail_extend(f->trail, leg, &walk));
        compare(f, leg, walk);
    }
    f->outcome->converged &= !fg_out_of_time(f->context);
    return FG_OK;
}

/* Goes up to this level around each leg that is in doubt. False if that cannot be afforded. */
static bool raise_efforts(const filter *f, uint8_t level) {
    const fg_leg *legs = f->trail->legs;
    const size_t count = f->trail->leg_count;
    for (size_t leg = 0; leg < count; leg++) {
        const size_t first = leg - fg_min_size(leg, levels[level].before);
        if (legs[leg].is_in_doubt) {
            memset(f->levels + first, level,
                   fg_min_size(leg + 1 + levels[level].after, count) - first);
        }
    }
    const size_t size = f->trail->largest_size;
    double excess = 0;
    for (size_t leg = 0; leg < count; leg++) {
        excess += FG_LEG_LENGTH * (double)(HYPOTHESIS_OVERHEAD + size * (size + 1)) *
                  ((double)levels[f->levels[leg]].effort.most - BEARABLE_EACH);
    }
    return excess <= BEARABLE_MORE;
}

fg_status fg_sum_filter(fg_trail *trail, fg_arena *scratch, fg_outcome *outcome) {
    filter f = {.trail = trail,
                .context = trail->window.model->lowered.context,
                .outcome = outcome,
                .levels = FG_ZEROS(scratch, uint8_t, trail->leg_count),
                .gains = FG_ZEROS(scratch, double, trail->window.plan->count)};
    FG_TRY(scratch->status);
    FG_TRY(run_once(&f));
    outcome->converged = false;
    memset(f.levels, 1, trail->leg_count);
    for (bool goes_on = true; goes_on && !fg_out_of_time(f.context);) {
        FG_TRY(run_once(&f));
        outcome->sweeps++;
        goes_on = !outcome->converged && outcome->sweeps < FG_LENGTH(levels) &&
                  raise_efforts(&f, (uint8_t)outcome->sweeps);
    }
    return FG_OK;
}
