/* Message passing backwards, for a discrete element. */
#ifndef FG_INFER_BP_STORE_EXPLAIN_H
#define FG_INFER_BP_STORE_EXPLAIN_H

#include "factord/infer.h"

/* Finds the soft evidence on the one element that the query wants, under which that query gives it
 * the `target` probabilities. It sums to one. The report borrows from the arena. */
fg_status fg_explain_discrete(fg_context *context, const fg_graph *graph, const fg_query *query,
                              const double *target, fg_arena *arena, double *likelihood,
                              fg_report *report);

/* Fails with FG_IMPOSSIBLE_DATA. */
fg_status fg_refuse_marginal(fg_error *error, const fg_graph *graph, const fg_reference *element,
                             const char *reason);

#endif
