/* What the solvers that put a component to system.h have in common. */
#ifndef FG_INFER_GAUSSIAN_VERDICT_H
#define FG_INFER_GAUSSIAN_VERDICT_H

#include "infer/gaussian/system.h"
#include "infer/solver.h"

bool fg_any_node_wanted(const fg_component *component);

/* The room for an array's marginals, if that is large enough, and the component has all the wanted
 * elements: so that nothing is there yet. */
fg_loan fg_results_as_scratch(const fg_component *component);

/* Fails if the data is impossible. If Z does not exist, says why in the model's own names. */
fg_status fg_judge_solution(const fg_component *component, const fg_solution *solution,
                            fg_outcome *outcome);

#endif
