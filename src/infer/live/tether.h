/* A tether holds a group near a point, so that a nonlinear older part is linearised where all the
 * data puts it, and not where its own data would. It is a narrow Gaussian factor, which is then
 * divided out of the group's belief again. */
#ifndef FG_INFER_LIVE_TETHER_H
#define FG_INFER_LIVE_TETHER_H

#include "factord/infer.h"

/* The tether at `point`, for a group of real numbers whose own belief is this. */
fg_status fg_make_tether(const fg_belief *own, const double *point, fg_arena *arena,
                         fg_belief *tether);

/* Takes the tether out of a belief and its log Z. FG_DECLINED if what is left is improper. */
fg_status fg_cut_tether(const fg_belief *tether, fg_arena *arena, fg_belief *belief, double *log_z);

#endif
