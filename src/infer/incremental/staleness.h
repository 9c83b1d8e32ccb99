/* How far the statements of a sweep's suspects are out, where the estimates now are.
 *
 * Each is stated afresh and compared. So there is no threshold in the units of a variable. */
#ifndef FG_INFER_INCREMENTAL_STALENESS_H
#define FG_INFER_INCREMENTAL_STALENESS_H

#include "infer/incremental/sweep.h"

/* A residual may be out by this many standard deviations of its noise. */
#define FG_RESIDUAL_TOLERANCE 0.02

/* In tolerances, so that a term is stale past 1. */
typedef struct {
    double of_rows, of_weight;
} fg_staleness;

/* By suspect, in the sweep's arena. */
fg_status fg_judge_suspects(fg_sweep *sweep, const fg_staleness **staleness);

/* Lowers these terms, and lists them as stated about their nodes' estimates, or else anchors. */
fg_status fg_state_anew(fg_sweep *sweep, const fg_numbering *terms, bool at_estimates,
                        fg_term_list *list);

#endif
