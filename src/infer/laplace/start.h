/* The search for a mode, and the ways of starting it. */
#ifndef FG_INFER_LAPLACE_START_H
#define FG_INFER_LAPLACE_START_H

#include "infer/laplace/parts.h"

/* mode.c: starts, descends, and restarts if need be. The fit is of the whole component, and has to
 * be closed even after a failure. */
fg_status fg_find_mode(fg_estimate *estimate, fg_arena *arena, fg_fit *fit, fg_descent *descent);

/* Whether the component is just poses that are measured from each other, and so could lie anywhere.
 * That is a common slip, and takes far longer to find by elimination. */
bool fg_is_adrift(const fg_component *component);

/* onward.c: starts the nodes that are not `settled` from those that are, which stay where they are.
 * Those that are `guessed` are fitted from where they are. It changes both lists. */
fg_status fg_start_onward(fg_estimate *estimate, bool *settled, bool *guessed, fg_arena *scratch);

/* start.c: sets the estimate from the variables' own starts, and elsewhere from their priors and
 * the data. Opens the fit of the whole component there, which has to be closed even after a
 * failure. */
fg_status fg_open_at_start(fg_estimate *estimate, fg_selection whole, fg_arena *scratch,
                           fg_fit *fit);

/* restart.c: if a small fit has ended badly, tries it from starts of every size, and descends again
 * from the best. The variables' own starts are respected. */
fg_status fg_restart_if_poor(fg_fit *fit, fg_descent *descent);

/* priors.c: whether the variable's start has given the node its value. */
bool fg_take_start(const fg_estimate *estimate, uint32_t node);

/* Fits the nodes that are not `held` to their priors, and nudges them. Unless it is NULL, `centre`
 * becomes what they lie around, laid out as the estimate's numbers: the values before the nudge,
 * with zeros for the reals that have no prior. */
fg_status fg_start_from_priors(fg_estimate *estimate, const bool *held, double *centre);

/* sequence.c: whether the nodes that are not `started` include a long sequence. */
bool fg_has_sequence(const fg_estimate *estimate, const bool *started);

/* If the component is a long sequence, fits it in order of time, as a filter would.
 * `held` may be NULL. */
fg_status fg_start_sequence(fg_estimate *estimate, const bool *started, const bool *held,
                            fg_arena *scratch);

/* chordal.c: moves the free poses to an estimate that needs no start, if that has a lower energy.
 */
fg_status fg_start_poses(fg_fit *fit);

#endif
