/* Gradients of losses over beliefs that are not Gaussian.
 *
 * A tilt (tilt.c) follows a belief's mean and covariance, and such a loss moves with its whole
 * shape. So its gradient is taken by central differences, at two inferences for each number. */
#ifndef FG_INFER_LOSS_DIFFERENCES_H
#define FG_INFER_LOSS_DIFFERENCES_H

#include "factord/infer.h"

/* Adds the losses' gradients to those of the answer, which are the densities'. That of a simplex is
 * right along the simplex. */
fg_status fg_add_loss_differences(fg_context *context, const fg_graph *graph, const fg_query *query,
                                  const fg_answer *answer, fg_arena *scratch);

#endif
