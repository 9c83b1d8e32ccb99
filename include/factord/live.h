/* Graphs that grow. An edit's `append` lengthens arrays and their plates (graph.h), and fg_infer
 * then answers questions about the newest elements at a cost that does not follow the arrays'
 * lengths, from a checkpoint or a clique tree that each revision hands on to the next. These calls
 * change nothing. */
#ifndef FACTORD_LIVE_H
#define FACTORD_LIVE_H

#include "factord/infer.h"

/* fg_infer on `graph`, which an edit with an `append`, and no `variables`, made from `before`.
 * *log_evidence is the log probability of the data that the edit brought, given the rest; if it
 * brought none, it is the rise in log Z. NaN where that does not exist. */
fg_status fg_infer_appended(fg_context *context, const fg_graph *before, const fg_graph *graph,
                            const fg_query *query, fg_arena *arena, fg_answer *answer,
                            double *log_evidence);

/* Adds to an edit the fields that replace all but the newest `keep` elements of the arrays that
 * `counts` names by a prior on what remains. Beliefs and the free energy stay as they are, and the
 * factors that go keep the parameters that they have now.
 *
 * Adds nothing while there is less than an eighth of `keep` to drop, so the cost per appended
 * element is constant. Fails with FG_INVALID, saying why, if there is no such prior. */
fg_status fg_fold_plan(fg_context *context, const fg_graph *graph, const fg_value *counts,
                       size_t keep, fg_builder *edit);

#endif
