/* Beliefs as weighted samples: draws of the graph without its `ratio` factors, each weighted by the
 * product of those. Z is that graph's, times the mean weight.
 *
 * It gives moments and F, in any dimension. Other queries, losses on what is inferred, and graphs
 * that cannot be drawn from without their ratios are left to the solvers for general models. */
#ifndef FG_INFER_NEURAL_REWEIGHT_H
#define FG_INFER_NEURAL_REWEIGHT_H

#include "factord/infer.h"

/* fg_infer_unstaged, but for that. */
fg_status fg_infer_reweighted(fg_context *context, const fg_graph *graph, const fg_query *query,
                              fg_arena *arena, fg_answer *answer);

#endif
