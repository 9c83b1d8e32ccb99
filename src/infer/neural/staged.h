/* Inference in graphs with perceptrons.
 *
 * A stage is a factor that gives a whole variable its value from what is already known: a `network`
 * without noise, by evaluating it, or an `inverse`, by a draw from its posterior q. The stages run
 * in order, and the rest of the graph is inferred with their outputs as private parameters. Their
 * gradients then go back through the stages: that is back-propagation, and for an inverse the
 * reparameterisation z = mean + deviation noise.
 *
 * With inverses, F = E_q[F of the rest] - H(q), an upper bound on the model's own, estimated from
 * seeded pairs of opposite draws. They stand aside if the query names a method, or asks for more
 * than moments. A network that is no stage is a density like any other. */
#ifndef FG_INFER_NEURAL_STAGED_H
#define FG_INFER_NEURAL_STAGED_H

#include "factord/infer.h"

/* Whether the graph has a factor that may be a stage, or a `ratio`. */
bool fg_has_stages(const fg_graph *graph);

fg_status fg_infer_staged(fg_context *context, const fg_graph *graph, const fg_query *query,
                          fg_arena *arena, fg_answer *answer);

#endif
