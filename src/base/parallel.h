/* The parallel-for. */
#ifndef FG_BASE_PARALLEL_H
#define FG_BASE_PARALLEL_H

#include "factord/context.h"

/* `lane` is below fg_lanes, and no two tasks that run at once have the same: index scratch by it.
 */
typedef void fg_task(void *user, size_t index, int lane);

/* The most threads that can work on one fg_parallel, the caller included. */
int fg_lanes(const fg_context *context);

/* Runs task for each index below count, starting them in order, and returns when all are done. The
 * caller works too, and alone if the pool is busy, so a task may wait for one with a lower index
 * but never for a later one. Tasks do not touch the context or allocate. Waking a thread takes some
 * 50 microseconds, but a job that closely follows another finds it awake. Split jobs by their size
 * alone, so that results do not depend on the number of threads. */
void fg_parallel(const fg_context *context, size_t count, fg_task *task, void *user);

#endif
