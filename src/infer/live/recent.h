/* Inference on graphs that have been appended to. */
#ifndef FG_INFER_LIVE_RECENT_H
#define FG_INFER_LIVE_RECENT_H

#include "factord/infer.h"

/* Infers the densities on a short window, with a checkpoint in place of the older elements; the
 * revisions that follow inherit the checkpoint. FG_DECLINED if there is no such window: the query
 * is about older elements, say, or no fold states them exactly. */
fg_status fg_infer_recent(fg_context *context, const fg_graph *graph, const fg_query *query,
                          fg_arena *arena, fg_answer *answer);

bool fg_has_checkpoint(const fg_graph *graph);

/* Any work on the elements that a query names, given the same query on a graph that may be the
 * window. It may be run twice, and then the second run counts. It leaves its report in *report. */
typedef struct {
    fg_status (*run)(void *user, const fg_graph *graph, const fg_query *query);
    void *user;
    fg_report *report;
} fg_recent_job;

fg_status fg_run_on_recent(fg_context *context, const fg_graph *graph, const fg_query *query,
                           const fg_recent_job *job);

#endif
