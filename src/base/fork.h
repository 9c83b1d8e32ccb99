/* A few long calls side by side. Unlike the tasks of parallel.h, each has a context of its own, and
 * so may spend, allocate and fail. */
#ifndef FG_BASE_FORK_H
#define FG_BASE_FORK_H

#include "factord/context.h"

/* The context lasts as long as the call. It has the caller's limits, but no pool. */
typedef fg_status fg_branch(void *user, size_t index, fg_context *context);

enum { FG_BRANCHES = 2 };

/* Runs the branch for each index below FG_BRANCHES, on as many threads as are free. Fails as the
 * first of them that fails does. Cancelling the caller cancels them all. */
fg_status fg_fork(fg_context *context, fg_branch *branch, void *user);

#endif
