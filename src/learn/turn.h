/* Turning the lenses once: every parameter whose rule has a rate moves, through the attached
 * Optimizer if there is one.
 *
 * The default rule of a parameter that the Optimizer ties is descent at a rate that is found as it
 * goes: one that overshoots the curvature along the step is halved, and the turn is taken again. */
#ifndef FG_LEARN_TURN_H
#define FG_LEARN_TURN_H

#include "learn/lens.h"
#include "learn/objective.h"

/* A block's slots are its rule's and then, if it is tied, its last step. */
enum { FG_MOST_SLOTS = FG_MOST_LENS_SLOTS + 1 };

static inline size_t fg_slots_of(const fg_parameter_block *block, fg_rule rule) {
    return fg_lens_slots(rule) + block->is_tied;
}

/* What the lenses hold between steps. A block's slots lie together, from FG_MOST_SLOTS times its
 * `first` on. */
typedef struct {
    double *stored;
    double *slots;
} fg_lens_state;

typedef struct {
    fg_objective *objective;
    const fg_rule *rules; /* by block */
    const size_t *steps;  /* by block: how many it has taken */
    double found_rate;    /* in units of the squared scales */
    double pace;          /* multiplies the default rule's steps on batches */
    double *start, *slopes, *last_step, *rates, *coordinates, *new_slopes;
} fg_turner;

/* A failure shows in the objective's arena. */
fg_turner fg_turner_new(fg_objective *objective, const fg_rule *rules, const size_t *steps);

/* Overwrites `next` with the state after the turn, and `seen` with the lenses' gets and the point's
 * other values. The point has its gradient. */
fg_status fg_turn_lenses(const fg_turner *turner, const fg_point *point, const fg_lens_state *state,
                         const fg_lens_state *next, double *seen);

/* Whether any rate is found as it goes, for which the point after a turn needs its gradient. */
bool fg_finds_rate(const fg_turner *turner);

/* Adjusts that rate, given the point after the turn. Returns whether to take the turn again. */
bool fg_has_overshot(fg_turner *turner, const fg_point *after);

#endif
