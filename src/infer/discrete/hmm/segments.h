/* A long chain with few states, as segments that are solved side by side (lanes.h).
 *
 * Where every transition is possible, a message forgets where it started. So each segment starts
 * from a guess outside itself, and the guess is then checked: the message that a segment came in
 * with has to be, to rounding, the one that its neighbour sends on. From the chain's ends inwards,
 * that makes them all as right as one sweep's. A chain that fails is left to the two sweeps. */
#ifndef FG_INFER_DISCRETE_HMM_SEGMENTS_H
#define FG_INFER_DISCRETE_HMM_SEGMENTS_H

#include "infer/discrete/hmm/lanes.h"
#include "infer/discrete/hmm/sweep.h"

/* By its length and shape alone. If so, its blocks are to have FG_LANE_BLOCK steps. */
bool fg_suits_segments(const fg_hmm *hmm);

/* The sweeps do the work, one on each half. FG_DECLINED leaves them and the counts as they were. */
fg_status fg_solve_in_segments(const fg_hmm *hmm, fg_hmm_sweep *sweeps, double *log_z);

#endif
