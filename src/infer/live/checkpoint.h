/* A checkpoint: a fold that is applied in private, for as long as what it sums up has not changed.
 * An immutable shared object, which holds no graph that could hold it. */
#ifndef FG_INFER_LIVE_CHECKPOINT_H
#define FG_INFER_LIVE_CHECKPOINT_H

#include "infer/live/live.h"

/* In elements that are older than the window, or 0 for neither. */
typedef struct {
    size_t retry_at;   /* after a failure to fold */
    size_t expires_at; /* if the fold has a surface */
} live_dates;

typedef struct live_checkpoint {
    const fg_graph *witness; /* the graph as it was then; NULL if there is no fold */
    size_t *reached;         /* by variable of the witness */
    fg_value fold;
    live_dates dates;

    /* An earlier one, or NULL. The gaps between fallbacks widen with their age, as the digits of a
     * binary counter do, so a checkpoint holds on to about log n others. */
    const struct live_checkpoint *fallback;
    size_t dropped; /* elements, in all */

    fg_arena arena;
} live_checkpoint;

/* The checkpoint for `graph` that follows `earlier`, unless that is NULL, with the summary of the
 * `window` that it left. With no summary, the fold stays as it was. */
fg_status fg_checkpoint_new(fg_context *context, const fg_graph *graph,
                            const live_checkpoint *earlier, const fg_graph *window,
                            const live_summary *summary, live_dates dates,
                            const live_checkpoint **made);

#endif
