/* The best assignment, from max-product messages.
 *
 * Nodes are decided one at a time, each next to one that has been, and each given the decisions so
 * far, so that ties are broken consistently. On a forest that gives the best assignment. On loops
 * it gives a good one, which is then improved until no change to a single node helps. */
#include "infer/bp/discrete/weights.h"
#include "infer/bp/passing.h"
#include "math/dense.h"

enum { MOST_IMPROVING_PASSES = 20 };

typedef struct {
    fg_passing *passing;
    double *cavities; /* of every edge; one state is certain where its node has been decided */
    uint32_t *order;
    double *states; /* by node */
    bool *settled;  /* likewise: no neighbour has changed since it was last decided */
} decoder;

static fg_status list_nodes(decoder *self) {
    const fg_network *network = self->passing->network;
    uint32_t *terms;
    uint32_t term_count;
    bool *listed = FG_ZEROS(self->passing->arena, bool, network->node_count);
    FG_TRY(fg_list_outward(self->passing, self->passing->arena, &terms, &term_count));
    uint32_t count = 0;
    for (uint32_t i = 0; i < term_count; i++) {
        const uint32_t *edges = &network->first_edge[terms[i]];
        for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
            const uint32_t node = network->edge_node[edge];
            if (!listed[node]) {
                listed[node] = true;
                self->order[count++] = node;
            }
        }
    }
    for (uint32_t node = 0; node < network->node_count; node++) {
        if (!listed[node]) {
            self->order[count++] = node;
        }
    }
    return FG_OK;
}

static double *cavities_of(const decoder *self, uint32_t term) {
    return self->cavities + fg_offset_at(self->passing, self->passing->network->first_edge[term]);
}

/* Scores each state by the log of what the node's terms say of it. A term that rules a state out
 * costs it a fixed sum, so that where all are ruled out, the least contradicted one wins. */
static fg_status score_states(const decoder *self, uint32_t node, double *scores) {
    static const double ruled_out = -1e9;
    const fg_passing *passing = self->passing;
    const size_t size = passing->network->sizes[node];
    fg_fill(size, 0, scores);
    for (uint32_t i = passing->edges_at.first[node]; i < passing->edges_at.first[node + 1]; i++) {
        const uint32_t edge = passing->edges_at.items[i];
        const uint32_t term = fg_term_at(passing, edge);
        FG_TRY(fg_spend(passing->context, fg_work_of(passing, term)));
        passing->algebra->send(passing->self, term, cavities_of(self, term), passing->proposals);
        const double *message = passing->proposals + (self->cavities + fg_offset_at(passing, edge) -
                                                      cavities_of(self, term));
        for (size_t s = 0; s < size; s++) {
            scores[s] += message[s] == 0 ? ruled_out : fg_log_of_weight(message[s]);
        }
    }
    return FG_OK;
}

static void unsettle_neighbours(decoder *self, uint32_t edge) {
    const fg_network *network = self->passing->network;
    const uint32_t *edges = &network->first_edge[fg_term_at(self->passing, edge)];
    for (uint32_t other = edges[0]; other < edges[1]; other++) {
        self->settled[network->edge_node[other]] = false;
    }
}

static fg_status decide(decoder *self, uint32_t node, bool first_time, bool *any_changed) {
    const fg_passing *passing = self->passing;
    const size_t size = passing->network->sizes[node];
    double *scores = passing->cavities;
    FG_TRY(score_states(self, node, scores));
    size_t best = (size_t)self->states[node];
    for (size_t s = 0; s < size; s++) {
        best = scores[s] > scores[best] ? s : best;
    }
    const bool changed = first_time || (double)best != self->states[node];
    *any_changed |= changed;
    self->states[node] = (double)best;
    const uint32_t *edges = &passing->edges_at.first[node];
    for (uint32_t i = edges[0]; changed && i < edges[1]; i++) {
        double *cavity = self->cavities + fg_offset_at(passing, passing->edges_at.items[i]);
        fg_fill(size, 0, cavity);
        cavity[best] = 1;
        unsettle_neighbours(self, passing->edges_at.items[i]);
    }
    self->settled[node] = true;
    return FG_OK;
}

fg_status fg_passing_decode(fg_passing *passing, fg_outcome *outcome) {
    const fg_network *network = passing->network;
    decoder self = {passing,
                    FG_TAKE(passing->arena, double, fg_offset_at(passing, passing->edge_count)),
                    FG_TAKE(passing->arena, uint32_t, network->node_count),
                    FG_ZEROS(passing->arena, double, network->node_count),
                    FG_ZEROS(passing->arena, bool, network->node_count)};
    FG_TRY(list_nodes(&self));
    FG_TRY(passing->forest ? FG_OK : passing->algebra->keep(passing->self, passing->arena));
    for (uint32_t term = 0; term < network->term_count; term++) {
        FG_TRY(fg_passing_gather(passing, term, cavities_of(&self, term)));
    }
    bool changed = true;
    for (int pass = 0; changed && pass <= MOST_IMPROVING_PASSES; pass++) {
        changed = false;
        for (uint32_t i = 0; i < network->node_count; i++) {
            const uint32_t node = self.order[i];
            FG_TRY(self.settled[node] ? FG_OK : decide(&self, node, pass == 0, &changed));
        }
    }
    outcome->log_z = 0;
    for (uint32_t term = 0; term < network->term_count; term++) {
        outcome->log_z +=
            passing->algebra->weigh_term(passing->self, term, cavities_of(&self, term));
    }
    if (outcome->log_z == -INFINITY) {
        return FG_FAIL(&passing->context->error, FG_TOO_EXPENSIVE,
                       "belief propagation found no assignment that every factor allows; clamp "
                       "more variables, or ask for `method` \"exact\"");
    }
    for (uint32_t node = 0; node < network->node_count; node++) {
        fg_give_draw(passing->component, node, 0, &self.states[node]);
    }
    return FG_OK;
}
