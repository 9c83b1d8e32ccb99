/* The passes of a Gaussian-sum smoother.
 *
 * The filter leaves a trail, and the others go back along it. Where branches were merged, what
 * the later stages say of the kept nodes tells how likely each was: see origins.h. */
#ifndef FG_INFER_MIXED_SUM_PASSES_H
#define FG_INFER_MIXED_SUM_PASSES_H

#include "infer/mixed/sum/trail.h"
#include "infer/mixed/switches.h"

/* filter.c. Lays the trail, and fills in the outcome. */
fg_status fg_sum_filter(fg_trail *trail, fg_arena *scratch, fg_outcome *outcome);

/* doubts.c. Gives the marginals around the legs that are in doubt, or else all the draws, by
 * sampling. Marks the legs for which it has done so, and revises the outcome. */
fg_status fg_sum_settle_doubts(fg_trail *trail, fg_arena *arena, fg_arena *scratch,
                               fg_outcome *outcome);

/* smoother.c. Gives the other marginals, and the counts, energies and adjoints. */
fg_status fg_sum_smooth(fg_trail *trail, fg_arena scratch[2]);

/* paths.c. Gives the best state; or draws the switches alone, into `drawn`, which is to be closed
 * whatever the outcome. */
fg_status fg_sum_give_best(fg_trail *trail, fg_arena *arena, fg_arena *scratch);
fg_status fg_sum_draw_switches(fg_trail *trail, size_t count, uint64_t seed, fg_arena *arena,
                               fg_arena *scratch, fg_switches *drawn);

#endif
