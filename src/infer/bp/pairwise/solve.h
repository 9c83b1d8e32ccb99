/* The vector path: flooding on a loopy discrete network whose terms have one edge or two.
 *
 * It gives the same messages as the general path, but works on eight links at a time, on every
 * thread, and finds a cavity by dividing the belief by a message. That is only right while messages
 * stay well clear of zero, so every sweep checks that they do. */
#ifndef FG_INFER_BP_PAIRWISE_SOLVE_H
#define FG_INFER_BP_PAIRWISE_SOLVE_H

#include "infer/bp/pairwise/stages.h"
#include "infer/bp/passing.h"

/* Sends the messages otherwise than plain belief propagation does. Beliefs and log Z come from them
 * as usual. Any call may decline. */
typedef struct fg_steering {
    void *user;
    fg_pairwise_kernel *send; /* made from crossing.h */
    bool tempers;             /* it raises tables to powers, so links share none */

    /* Called once the messages are in the net. If it tempers, it gives the exponents, by link. */
    fg_status (*start)(void *user, const fg_pairwise *net, fg_arena *arena,
                       const double **exponents);

    /* In place of fg_stages_sweep, which it calls. It may then move the messages, if it also brings
     * the beliefs up to date. */
    fg_status (*sweep)(void *user, fg_sweep_stages *stages, fg_sweeps *sweeps);
} fg_steering;

/* Whether the network and the query are ones for the vector path, their numbers aside. */
bool fg_pairwise_suits(const fg_component *component);

/* Gives the outcome, and the marginals if they are the goal. Unless `passing` is NULL, the links'
 * messages in it are started from and, on success, replaced. `steering` may be NULL. FG_DECLINED,
 * with nothing changed, if the network, its numbers or the query do not suit. */
fg_status fg_pairwise_solve(const fg_component *component, fg_passing *passing,
                            const fg_steering *steering, fg_outcome *outcome);

#endif
