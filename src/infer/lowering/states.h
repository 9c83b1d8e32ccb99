/* The first stage of lowering: what is known of each variable, and what is wanted of it. */
#ifndef FG_INFER_LOWERING_STATES_H
#define FG_INFER_LOWERING_STATES_H

#include "infer/problem.h"

/* Each variable's values, and room in `results` for its gradient and its marginals. */
fg_status fg_load_states(fg_problem *problem, fg_arena *results);

/* Loads a graph's data once, for inferences on edits of it to borrow wherever theirs is the same.
 * The graph outlives them. */
fg_status fg_flatten_data(fg_context *context, const fg_graph *graph, fg_arena *arena,
                          const struct fg_flat_data **flat);

/* The last part of fg_load_states: which marginals the query wants, and room for them. */
fg_status fg_expect_beliefs(fg_problem *problem, fg_arena *results);

#endif
