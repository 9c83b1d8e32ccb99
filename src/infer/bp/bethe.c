/* What the messages say: beliefs, adjoints, and the Bethe estimate of log Z. With m the message and
 * n the cavity on an edge,
 *
 *     log Z = sum over terms of  log integral of (term x product of its n)
 *           + sum over nodes of  log integral of (product of its m)
 *           - sum over edges of  log integral of (m n).
 *
 * Rescaling a message leaves this unchanged. At a fixed point it is minus the Bethe free energy,
 * and stationary, so its error is of second order in the residual. */
#include <math.h>

#include "infer/bp/passing.h"

enum { WORK_PER_EDGE = 40 };

/* Leaves the product of a node's messages in `cavities`, and gives the log of the scale that it
 * lacks, if that is wanted. Returns an edge at which they contradict each other, or NULL. */
static const uint32_t *multiply_all(fg_passing *passing, uint32_t node, long double *log_scale) {
    const fg_message_algebra *algebra = passing->algebra;
    const size_t size = passing->network->sizes[node];
    const uint32_t *edge = passing->edges_at.items + passing->edges_at.first[node];
    const uint32_t *end = passing->edges_at.items + passing->edges_at.first[node + 1];
    double *belief = passing->cavities;
    fg_passing_start_product(passing, node, belief);
    for (; edge < end; edge++) {
        double step = 0;
        if (!algebra->multiply(passing->self, size, belief, fg_message_on(passing, *edge), belief,
                               log_scale ? &step : NULL)) {
            return edge;
        }
        if (log_scale) {
            *log_scale += step;
        }
    }
    return NULL;
}

const double *fg_passing_belief(fg_passing *passing, uint32_t node) {
    multiply_all(passing, node, NULL);
    return passing->cavities;
}

static fg_status spend_on_node(const fg_passing *passing, uint32_t node) {
    const double degree = fg_degree(passing, node);
    return fg_spend(passing->context, (degree + 1) * WORK_PER_EDGE * passing->network->sizes[node]);
}

static fg_status weigh_node(fg_passing *passing, uint32_t node, long double *log_z,
                            fg_outcome *outcome) {
    FG_TRY(spend_on_node(passing, node));
    const size_t size = passing->network->sizes[node];
    long double log_scale = -passing->algebra->log_of_flat(size);
    const uint32_t *clash = multiply_all(passing, node, &log_scale);
    if (clash) {
        return fg_passing_contradiction(passing, fg_term_at(passing, *clash));
    }
    const double log_mass = passing->algebra->weigh(passing->self, size, passing->cavities);
    *log_z += log_scale + log_mass;
    if (!outcome->undefined && (isinf(log_scale) || isinf(log_mass))) {
        fg_arena *arena = passing->component->problem->arena;
        outcome->undefined =
            fg_arena_printf(arena,
                            isinf(log_mass) ? "the messages leave %s undetermined"
                                            : "the hard constraints on %s are redundant",
                            fg_name_node(passing->component, node).text);
        return arena->status;
    }
    return FG_OK;
}

static fg_status weigh_term(fg_passing *passing, uint32_t term, long double *log_z,
                            fg_outcome *outcome) {
    const fg_message_algebra *algebra = passing->algebra;
    const fg_network *network = passing->network;
    FG_TRY(fg_spend(passing->context, 2 * fg_work_of(passing, term)));
    FG_TRY(fg_passing_gather(passing, term, passing->cavities));
    double log_mass = algebra->weigh_term(passing->self, term, passing->cavities);
    if (log_mass == -INFINITY) {
        return fg_passing_contradiction(passing, term);
    }
    double *cavity = passing->cavities;
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        const size_t size = fg_size_at(passing, edge);
        double log_scale = 0;
        if (!algebra->multiply(passing->self, size, cavity, fg_message_on(passing, edge), cavity,
                               &log_scale)) {
            return fg_passing_contradiction(passing, term);
        }
        log_mass -= log_scale + algebra->weigh(passing->self, size, cavity);
        cavity += algebra->width(size);
    }
    *log_z += log_mass;
    if (!outcome->undefined && !isfinite(log_mass)) {
        fg_arena *arena = passing->component->problem->arena;
        outcome->undefined =
            fg_arena_printf(arena, "factor \"%s\" is redundant, or its belief is improper",
                            fg_plate_of(passing->component, term)->batch.factor->name);
        return arena->status;
    }
    return FG_OK;
}

fg_status fg_passing_weigh(fg_passing *passing, fg_outcome *outcome) {
    long double log_z = 0; /* of millions of parts, whose roundings need not cancel */
    outcome->undefined = NULL;
    for (uint32_t node = 0; node < passing->network->node_count; node++) {
        fg_cavities_fetch_node(passing, node + FG_FETCH_LEAD);
        FG_TRY(weigh_node(passing, node, &log_z, outcome));
    }
    for (uint32_t term = 0; term < passing->network->term_count; term++) {
        if (passing->scattered && passing->network->term_count - term > 3 * FG_FETCH_LEAD) {
            fg_cavities_fetch(passing, term + FG_FETCH_LEAD, term + 2 * FG_FETCH_LEAD,
                              term + 3 * FG_FETCH_LEAD);
        }
        FG_TRY(weigh_term(passing, term, &log_z, outcome));
    }
    outcome->log_z = outcome->undefined ? NAN : (double)log_z;
    return FG_OK;
}

fg_status fg_passing_give_marginals(fg_passing *passing) {
    for (uint32_t node = 0; node < passing->network->node_count; node++) {
        if (fg_node_wanted(passing->component, node)) {
            fg_cavities_fetch_node(passing, node + FG_FETCH_LEAD);
            FG_TRY(spend_on_node(passing, node));
            passing->algebra->give_marginal(passing->self, node, fg_passing_belief(passing, node));
        }
    }
    return FG_OK;
}

fg_status fg_passing_give_adjoints(fg_passing *passing) {
    for (uint32_t term = 0; term < passing->network->term_count; term++) {
        if (fg_wants_adjoints(&fg_plate_of(passing->component, term)->form)) {
            FG_TRY(fg_spend(passing->context, 2 * fg_work_of(passing, term)));
            FG_TRY(fg_passing_gather(passing, term, passing->cavities));
            passing->algebra->give_adjoints(passing->self, term, passing->cavities);
        }
    }
    return FG_OK;
}
