/* One component by importance sampling: from its hills to its marginals, draws or best values. */
#ifndef FG_INFER_COLLAPSED_ANSWER_H
#define FG_INFER_COLLAPSED_ANSWER_H

#include "infer/grid/layout.h"
#include "infer/solver.h"

/* What that usually takes, and the most points that it holds. `work` is that of one point. */
double fg_sampling_work(int dimension, double work, const fg_query *query);
size_t fg_most_points(double work, const fg_query *query);

/* One that `may_decline` does so rather than give an answer that has not converged. */
fg_status fg_answer_by_sampling(const fg_component *component, fg_grid_choice choice,
                                bool may_decline, fg_arena *scratch, fg_outcome *outcome);

#endif
