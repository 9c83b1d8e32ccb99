/* What a shaper (shaper.h) makes of one network: the controls of every edge. The general path
 * (general.h) and the vector path (pairwise.h) both obey them, and both keep the live
 * features up to date. */
#ifndef FG_INFER_BP_SHAPING_CONTROLS_H
#define FG_INFER_BP_SHAPING_CONTROLS_H

#include "infer/bp/passing.h"
#include "infer/bp/shaping/shaper.h"

typedef struct {
    const fg_component *component;
    const fg_shaper *shaper;
    void *state;               /* the shaper's */
    const uint32_t *edge_term; /* by edge */
    bool *on_loop;             /* by term */

    /* By edge, or NULL if the shaper has no use for them. Values are within their limits, and plain
     * off the loops. Of the features only the live ones are here, and they start at zero. */
    double *values[FG_CONTROL_COUNT];
    double *features[FG_FEATURE_COUNT];

    /* By term, or NULL if all would be 1. */
    double *fractions; /* one over its counting number */
    double *exponents; /* that times its emphasis */

    double fresh_residual; /* of the sweep after the last refresh */
} fg_controls;

/* Whether the query has a shaper, or the graph an Inferencer. */
bool fg_is_shaped(const fg_problem *problem);

/* As a query's shaper, it switches off the graph's Inferencer. */
extern const fg_shaper fg_no_shaper;

/* For a run that has not converged: whether it had its full chance, under an attached Inferencer
 * whose correction follows the messages. That can chase them round for ever. */
fg_status fg_may_be_chasing(const fg_problem *problem, fg_arena *scratch, bool *may);

/* For a problem that is shaped: sets the controls that are not live. `passing` is needed only if
 * the network is Gaussian. */
fg_status fg_controls_open(const fg_component *component, const fg_passing *passing,
                           fg_arena *arena, fg_controls *controls);

/* Whether any control that a schedule heeds is live. */
bool fg_has_live_controls(const fg_controls *controls, fg_schedule schedule);

/* Sets the live controls, from the features as they are. */
fg_status fg_controls_refresh(const fg_controls *controls, size_t sweeps_done);

/* The sweeps from one extrapolation to the next, and from one refresh: a multiple of that. */
typedef struct {
    size_t leap, refresh;
} fg_rhythm;
fg_rhythm fg_rhythm_of(const fg_controls *controls, fg_schedule schedule);

/* Whether a refresh does. */
static inline bool fg_moves_fixed_points(const fg_controls *controls) {
    return controls->shaper->live[FG_CORRECTION];
}

/* The residual to report, given that of a sweep and whether it was the first since a refresh.
 * Messages that have settled under a correction that lags behind them are not yet where they will
 * end: only the first sweep's residual shows that they are. */
double fg_heed_lag(fg_controls *controls, bool refreshed, double residual);

/* The damping of a whole sweep, given the run's. A shaper's own takes the place of "as needed". */
double fg_sweep_damping(const fg_controls *controls, double asked);

static inline double fg_control_at(const fg_controls *controls, fg_control control, size_t edge) {
    const double *values = controls->values[control];
    return values ? values[edge] : fg_limits_of[control].plain;
}

static inline double fg_fraction_of(const fg_controls *controls, uint32_t term) {
    return controls->fractions ? controls->fractions[term] : 1;
}

/* To which an edge's message is raised as it leaves its tempered term. */
static inline double fg_power_at(const fg_controls *controls, size_t edge) {
    const double correction = fg_control_at(controls, FG_CORRECTION, edge);
    return controls->fractions ? correction / controls->fractions[controls->edge_term[edge]]
                               : correction;
}

#endif
