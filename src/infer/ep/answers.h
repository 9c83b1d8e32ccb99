/* What follows from the sites once they have settled. */
#ifndef FG_INFER_EP_ANSWERS_H
#define FG_INFER_EP_ANSWERS_H

#include "infer/ep/response.h"

/* Of a group of predictions. */
static inline uint32_t fg_outcome_node(const fg_site_group *group, size_t row) {
    return fg_wired_node(&group->projection.slice->wirings[group->projection.outcome], row);
}

static inline size_t fg_outcome_states(const fg_site_group *group) {
    return group->projection.factor.arguments[group->projection.outcome].states;
}

/* The points of a rule, in s, under a prediction's belief. If it has none, *s is NULL, and the
 * outcome has been given NaN. */
fg_status fg_spread_prediction(fg_ep_model *model, const fg_site_group *group, uint32_t row,
                               fg_arena *scratch, const fg_quadrature_rule **rule, double **s);

/* The marginals, predictions, energies and gradients that are wanted. Those of a site are taken
 * under its tilted distribution. */
fg_status fg_ep_give_marginals(fg_ep_model *model, const fg_ep_response *response, fg_arena *arena);

/* draws.c: draws of the real nodes, and of predictions given each. */
fg_status fg_ep_give_draws(const fg_ep_model *model, const fg_ep_response *response, uint64_t seed,
                           fg_arena *arena);

#endif
