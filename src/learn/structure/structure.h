/* Whether a graph is safe to train on its free energy, and if not, what to set against that.
 *
 * Lowering the energy of the data teaches nothing if it can be lowered everywhere. It cannot be
 * when the graph is directed and acyclic, element by element, with at most one normalised factor
 * over each, and all its continuous roots clamped: then Z without the data depends on no parameter.
 * A factor is directed if its first channel is `of`. One that reads only parameters and constants
 * is a penalty, and takes no part. */
#ifndef FG_LEARN_STRUCTURE_STRUCTURE_H
#define FG_LEARN_STRUCTURE_STRUCTURE_H

#include "graph/revision.h"

typedef struct fg_structure fg_structure;

fg_status fg_structure_new(fg_context *context, const fg_graph *graph, fg_arena *arena,
                           fg_structure **structure);

/* Takes note of one set of data to be trained on: the graph's own, or a revision with a case. */
fg_status fg_structure_observe(fg_structure *structure, const fg_graph *revision);

/* Why the graph is not safe, as a clause; or NULL. */
const char *fg_structure_fault(const fg_structure *structure);

/* Over all that was observed: whether any of a variable had data, and whether any had none. */
bool fg_ever_observed(const fg_structure *structure, size_t variable);
bool fg_ever_hidden(const fg_structure *structure, size_t variable);

bool fg_is_directed(const fg_factor *factor);

/* Whether a density is over this argument, and does not just read it. */
bool fg_is_scored(const fg_factor *factor, const fg_argument *argument);

/* Lists of factors' names. The free graph leaves out all that score no random variable. */
fg_value fg_penalties(const fg_structure *structure);
fg_value fg_absent_when_free(const fg_structure *structure);

/* The references whose data the free graph lacks. *has_inputs is whether it keeps any. */
fg_value fg_released_when_free(const fg_structure *structure, bool *has_inputs);

#endif
