/* Losses over beliefs that are not Gaussian.
 *
 * Such a belief is that of Q(Phi(z)), where Q is its quantile function and z is standard normal, so
 * the rule that averages over z averages over it too. That serves for a cost of one number, or one
 * that is a sum over components. Any other is averaged over the Gaussian with the same moments, and
 * is of the kind "moments". A squared loss needs no more than those. */
#ifndef FG_INFER_LOSS_QUANTILES_H
#define FG_INFER_LOSS_QUANTILES_H

#include "infer/loss/term.h"

/* Gives quantiles, or else that kind, to the terms that need them. They have their beliefs, from
 * the inference with this query and report. */
fg_status fg_find_loss_quantiles(fg_context *context, const fg_graph *graph, const fg_query *query,
                                 const fg_report *report, fg_loss_term *terms, size_t count,
                                 fg_arena *arena);

#endif
