/* Sequences of a hidden Markov model, laid end to end as one set of data.
 *
 * The arrays take the length of them all. The prior on the first state then holds at the start of
 * each, and the transition at every other step, which is still a chain (infer/component.h). Past
 * the last of its data a sequence sums to one, so it ends there. */
#ifndef FG_LEARN_JOIN_H
#define FG_LEARN_JOIN_H

#include "graph/revision.h"

/* Whether a graph is such a model, and has no data of its own. */
bool fg_can_join(const fg_graph *graph);

/* Sets *joined, to be released, unless the cases are better left apart. */
fg_status fg_join_cases(fg_context *context, const fg_graph *graph, const fg_value *list,
                        fg_arena *arena, const fg_graph **joined);

#endif
