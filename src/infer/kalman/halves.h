/* Both passes over a schedule, on two threads where the chain is long and forgets.
 *
 * Most chains forget: past some number of steps, nothing before matters to any digit. A filter
 * shows that by dropping its origin (origin.h). So a second filter starts from a flat origin near
 * the middle, and from the `seam`, the step at which it drops that, it is as right as the first
 * would be. Nor does anything far after the seam matter before it. So the early half filters on
 * over a `halo`, which reaches as far as a third filter takes to forget the seam, and smooths back
 * from there. The halves then have nothing to tell each other.
 *
 * Whether a chain is cut, and where, does not depend on how many threads there are. */
#ifndef FG_INFER_KALMAN_HALVES_H
#define FG_INFER_KALMAN_HALVES_H

#include "infer/kalman/schedule.h"

/* Gives all that is wanted of the chain. */
fg_status fg_kalman_run_passes(const kalman_schedule *schedule, fg_arena *scratch, double *log_z);

#endif
