/* Inference on graphs that have been appended to. */
#ifndef FG_INFER_LIVE_RECENT_H
#define FG_INFER_LIVE_RECENT_H

#include "factord/infer.h"

/* Infers the densities. If only the newest elements are asked about, it does so on a short window,
 * with a checkpoint in place of the older ones; the revisions that follow inherit the checkpoint.
 */
fg_status fg_infer_recent(fg_context *context, const fg_graph *graph, const fg_query *query,
                          fg_arena *arena, fg_answer *answer);

/* Any work on the elements that a query names, given the same query on a graph that may be the
 * window. It may be run twice, and then the second run counts. It leaves its report in *report. */
typedef struct {
    fg_status (*run)(void *user, const fg_graph *graph, const fg_query *query);
    void *user;
    fg_report *report;
} fg_recent_job;

/* The arena takes the report's texts. */
fg_status fg_run_on_recent(fg_context *context, const fg_graph *graph, const fg_query *query,
                           const fg_recent_job *job, fg_arena *arena);

#endif
