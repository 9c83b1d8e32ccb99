/* Inference on graphs that grow, at a cost that follows the edits and not the graph. */
#ifndef FG_INFER_INCREMENTAL_TRACKER_H
#define FG_INFER_INCREMENTAL_TRACKER_H

#include "factord/infer.h"

/* Infers the densities from what earlier revisions have handed on: a checkpoint (live/recent.h) for
 * chains that it sums up exactly, or else a mirror (mirror.h). Makes one if the graph is growing.
 * FG_DECLINED leaves the answer to a batch solve. */
fg_status fg_infer_incrementally(fg_context *context, const fg_graph *graph, const fg_query *query,
                                 fg_arena *arena, fg_answer *answer);

#endif
