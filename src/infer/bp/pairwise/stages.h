/* Running the vector kernels over a whole network, on every thread. Each call fails with
 * FG_DECLINED if a kernel finds its numbers unsafe. Results do not depend on the threads.
 *
 * Most tables are packed once. The rest are packed by each task or wave (waves.h) that comes to
 * them, and dropped as it leaves. */
#ifndef FG_INFER_BP_PAIRWISE_STAGES_H
#define FG_INFER_BP_PAIRWISE_STAGES_H

#include "infer/bp/iterate.h"
#include "infer/bp/pairwise/kernels.h"

typedef struct {
    fg_context *context;
    fg_pairwise_kernel *send;
    fg_pairwise_range pattern; /* what all ranges have: the net, and how its links are to send */
    bool keeps_tables;         /* all, as waves are short or packing is costly */

    /* Set by fg_stages_open. */
    size_t depth;   /* sweeps in a wave, or 1 */
    size_t kept;    /* numbers of the first tables, which stay packed */
    size_t slot;    /* numbers for one stripe's or one task's tables, or 0 if all are kept */
    double *packed; /* those that are kept, and then `depth` slots for each thread */
    double *room;   /* for each thread */
} fg_sweep_stages;

fg_status fg_stages_open(fg_sweep_stages *stages, fg_arena *arena);

/* Beliefs from messages. */
fg_status fg_stages_believe(const fg_sweep_stages *stages);

/* As an fg_sweeper does. Beliefs are up to date before and after. If the pattern `measures`, the
 * residual of a wave is its first sweep's too, and not only its last's. */
fg_status fg_stages_sweep(fg_sweep_stages *stages, fg_sweeps *sweeps);

/* The Bethe estimate of log Z, as in bethe.c, with the tables as they were given. */
fg_status fg_stages_weigh(const fg_sweep_stages *stages, double *log_z);

#endif
