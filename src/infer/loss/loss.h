/* Expected losses, and their gradients through inference. */
#ifndef FG_INFER_LOSS_LOSS_H
#define FG_INFER_LOSS_LOSS_H

#include "factord/infer.h"

/* fg_infer for a graph that has losses. It infers the densities alone, and adds the losses to that
 * answer's free energy, shares and gradients. */
fg_status fg_infer_losses(fg_context *context, const fg_graph *graph, const fg_query *query,
                          fg_arena *arena, fg_answer *answer);

#endif
