/* One run of training, from one start.
 *
 * In each step the parameters with a rate or with `em` move together, on the same beliefs, and then
 * those with `lbfgs` search from there. The default rule takes a few EM steps where they exist,
 * since those are sure far from the optimum, and then L-BFGS, since EM crawls near it. On batches
 * it is adam. */
#ifndef FG_LEARN_RUN_H
#define FG_LEARN_RUN_H

#include "learn/search/lbfgs.h"
#include "learn/turn.h"

typedef struct {
    fg_objective *objective;
    const fg_train_options *options;
    fg_rule *rules; /* by block, for the next step; FG_RULE_AUTO for one that stays */
    unsigned used;  /* a bit for each rule that has taken a step */
    bool resumes;   /* the optimisers' state carries over */
    fg_point point; /* what the graph sees */
    fg_lens_state state;
    fg_lbfgs lbfgs;

    size_t steps;
    double *trace;
    fg_stop stopped;

    /* Private */
    size_t trace_capacity;
    double first_objective;
    double measured_at; /* the objective when L-BFGS last measured its scales */
    fg_point trial;
    fg_lens_state trial_state;
    fg_turner turner;
    size_t *steps_taken; /* by block */
} fg_run;

fg_status fg_run_init(fg_objective *objective, const fg_train_options *options, fg_run *run);

/* Places the run at the parameters' own values, with default starts for those that have none; or,
 * for a restart (from 1), at a fresh start for all that move. */
fg_status fg_run_start(fg_run *run, size_t restart);

/* Takes steps until it stops. Fails if the objective does not exist at the start. */
fg_status fg_run_steps(fg_run *run);

/* Whether a block's optimiser carries the state of this run from one call to the next. */
bool fg_keeps_state(const fg_run *run, const fg_parameter_block *block);

/* The steps that a block's optimiser has taken, those of earlier calls included. */
size_t fg_steps_taken(const fg_run *run, const fg_parameter_block *block);

#endif
