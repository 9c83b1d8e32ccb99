/* What the approximate solvers ask about a component's nodes, beyond component.h. */
#ifndef FG_INFER_TERMS_NODES_H
#define FG_INFER_TERMS_NODES_H

#include "infer/gaussian/system.h"
#include "math/counts.h"

/* Whether the factor's `of` holds whole numbers. */
static inline bool fg_counts_outcomes(const fg_factor *factor) {
    return factor->type->channels->flags & FG_CHANNEL_COUNTS;
}

/* Whether a port's values are whole numbers, although its variable is real. */
static inline bool fg_holds_counts(const fg_plate *plate, uint32_t port) {
    const fg_factor *factor = plate->batch.factor;
    const fg_argument *argument = &factor->arguments[plate->form.ports[port].argument];
    return !argument->in_formula &&
           (factor->type->channels[argument->channel].flags & FG_CHANNEL_COUNTS);
}

/* Gives the quantiles, if any are wanted, of a node's i-th unknown number: a count, whose
 * distribution is a mixture of these laws. */
fg_status fg_give_count_quantiles(const fg_component *component, uint32_t node, size_t i,
                                  size_t count, const fg_count_law *laws, const double *weights);

/* FG_NOTHING if the element is known, or in another component. */
uint32_t fg_node_of_element(const fg_component *component, fg_node element);

/* How many terms each node is in. A failure shows in the arena's status. */
const uint32_t *fg_node_degrees(const fg_network *network, fg_arena *arena);

static inline const fg_state *fg_state_of_node(const fg_component *component, uint32_t node) {
    return &component->problem->states[fg_network_node(component->network, node).variable];
}

#endif
