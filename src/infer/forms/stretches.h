/* Working through a long batch a stretch of rows at a time. What is worked out for a stretch stays
 * in the cache until it has been used, and the two halves of the batch go side by side. */
#ifndef FG_INFER_FORMS_STRETCHES_H
#define FG_INFER_FORMS_STRETCHES_H

#include "base/fork.h"
#include "graph/factor.h"

/* Some of a batch's rows, with operands of their own. */
fg_status fg_rows_of(const fg_batch *whole, size_t first, size_t count, fg_arena *arena,
                     fg_batch *rows);

typedef struct {
    fg_context *context;
    size_t branch; /* below FG_BRANCHES; each has its stretches in order, after the last one's */
    size_t first;  /* among the whole batch's rows */
    fg_batch batch;
    fg_arena *scratch;
} fg_stretch;

typedef fg_status fg_stretch_task(void *user, const fg_stretch *stretch);

/* Whether the batch has rows for several stretches. */
bool fg_is_long(const fg_batch *batch);

/* Runs the task on each stretch. It may add to its operands' gradients; whatever else it writes
 * belongs to its rows or to its branch. The rows that an error names are the stretch's. */
fg_status fg_for_stretches(fg_context *context, const fg_batch *whole, fg_stretch_task *task,
                           void *user);

#endif
