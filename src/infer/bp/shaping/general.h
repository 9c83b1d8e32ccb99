/* The general path (passing.h) under a shaper's controls (controls.h). */
#ifndef FG_INFER_BP_SHAPING_GENERAL_H
#define FG_INFER_BP_SHAPING_GENERAL_H

#include "infer/bp/iterate.h"
#include "infer/bp/shaping/algebra.h"
#include "infer/bp/shaping/controls.h"
#include "infer/bp/shaping/extrapolation.h"

/* A term sends those of its messages whose priorities are within a range. */
typedef struct {
    uint32_t term;
    double lowest, highest;
} fg_turn;

typedef struct fg_shaping {
    fg_controls controls;
    const fg_shaping_algebra *algebra;
    void *tempered; /* the algebra's `self` for the terms raised to their exponents */
    size_t sweeps;  /* done */
    double *room;   /* for one term's cavities, or for two points and the scratch to move one */

    /* Messages as points, end to end. */
    size_t *first_coordinate; /* by edge, and then the end; NULL if no control takes steps */
    double *last_steps;       /* for momentum and straightness, or NULL */
    double *points;           /* for extrapolation, or NULL; and likewise the next two */
    float *shares;
    fg_extrapolator extrapolator;

    fg_turn *turns; /* of the sequential schedule, if there are priorities; highest first */
    size_t turn_count;
    double *sorted_by;   /* the priorities, by edge, that they were listed for */
    const fg_turn *turn; /* under way, or NULL */
} fg_shaping;

/* general.c */

/* If the problem is shaped and there are loops, sets passing->shaping, which lives in the arena. */
fg_status fg_passing_shape(fg_passing *passing, fg_arena *arena);

static inline bool fg_is_shaped_term(const fg_passing *passing, uint32_t term) {
    return passing->shaping && passing->shaping->controls.on_loop[term];
}

static inline double fg_priority_at(const fg_passing *passing, uint32_t edge) {
    return passing->shaping ? fg_control_at(&passing->shaping->controls, FG_PRIORITY, edge) : 1;
}

/* The cavities that a tempered term sees: each times a power of the message on its own edge. */
const double *fg_shaping_reflect(const fg_passing *passing, uint32_t term, const double *cavities);

/* In place of the algebra's `send`. */
bool fg_shaping_send(const fg_passing *passing, uint32_t term, const double *cavities,
                     double *messages);

/* Applies damping and momentum to what is about to replace an edge's message, and notes the step.
 */
void fg_shaping_steer(const fg_passing *passing, uint32_t edge, double change, double *message);

/* To be called around each sweep. Between rounds the first extrapolates, and sets the live
 * controls. It may lower the damping, and the second may raise the residual. */
fg_status fg_shaping_begin_sweep(fg_passing *passing, fg_schedule schedule, fg_sweeps *sweeps);
void fg_shaping_end_sweep(const fg_passing *passing, fg_schedule schedule, fg_sweeps *sweeps);

/* turns.c */

/* Whether the sequential schedule is to be fg_take_turns. */
static inline bool fg_has_turns(const fg_passing *passing) {
    return passing->shaping && passing->shaping->turns;
}

/* One sweep, which replaces each message once, in order of falling priority. */
fg_status fg_take_turns(fg_passing *passing, double damping, double *residual);

/* Whether an edge of a shaped term is to keep its message, as it has another turn. */
static inline bool fg_awaits_its_turn(const fg_passing *passing, uint32_t edge) {
    const fg_turn *turn = passing->shaping->turn;
    return turn && (fg_priority_at(passing, edge) < turn->lowest ||
                    fg_priority_at(passing, edge) > turn->highest);
}

/* slopes.c */

/* For discrete messages at a fixed point, under controls that are not live. Given the slopes of
 * some function in the logarithm of each node's belief, laid end to end, finds its slopes in the
 * controls that move the fixed point, by edge. They start at zero, and are left so where it is
 * unstable. */
fg_status fg_shaping_slopes(fg_passing *passing, const double *by_node,
                            double *const by_control[FG_CONTROL_COUNT]);

#endif
