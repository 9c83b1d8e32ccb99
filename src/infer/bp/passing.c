/* The messages of a network, and the update of one term. */
#include "infer/bp/passing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "infer/bp/shaping/general.h"

static fg_status place_messages(fg_passing *passing) {
    const fg_network *network = passing->network;
    size_t most = network->sizes[0];
    bool alike = true;
    for (uint32_t node = 1; node < network->node_count; node++) {
        alike &= network->sizes[node] == network->sizes[0];
        most = fg_max_size(most, network->sizes[node]);
    }
    passing->widest = passing->width = passing->algebra->width(most);
    if (alike && passing->width <= UINT32_MAX) {
        return FG_OK;
    }
    size_t *offset = FG_TAKE(passing->arena, size_t, (size_t)passing->edge_count + 1);
    FG_TRY(passing->arena->status);
    offset[0] = 0;
    for (uint32_t edge = 0; edge < passing->edge_count; edge++) {
        offset[edge + 1] =
            fg_add_sizes(offset[edge], passing->algebra->width(fg_size_at(passing, edge)));
    }
    passing->offset = offset;
    return FG_OK;
}

static fg_status survey_terms(fg_passing *passing) {
    const fg_network *network = passing->network;
    fg_arena *arena = passing->arena;
    uint32_t *term_near = FG_TAKE(arena, uint32_t, passing->edge_count / FG_EDGES_PER_MARK + 1);
    FG_TRY(arena->status);
    passing->term_near = term_near;
    size_t most_edges = 0;
    size_t mark = 0;
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t *edges = &network->first_edge[term];
        for (; mark * FG_EDGES_PER_MARK < edges[1]; mark++) {
            term_near[mark] = term;
        }
        passing->widest = fg_max_size(passing->widest, fg_offset_at(passing, edges[1]) -
                                                           fg_offset_at(passing, edges[0]));
        most_edges = fg_max_size(most_edges, edges[1] - edges[0]);
    }
    passing->cavities = FG_TAKE(arena, double, passing->widest);
    passing->proposals = FG_TAKE(arena, double, passing->widest);
    passing->changes = FG_TAKE(arena, double, most_edges);
    return arena->status;
}

static bool is_scattered(const fg_network *network) {
    enum { FAR_APART = 4096, TERMS_PER_LEAP = 16 };
    uint32_t leaps = 0;
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t *nodes = network->edge_node + network->first_edge[term];
        leaps += llabs((long long)nodes[0] - nodes[fg_arity(network, term) - 1]) > FAR_APART;
    }
    return leaps > network->term_count / TERMS_PER_LEAP;
}

fg_status fg_passing_open_in(const fg_component *component, fg_arena *arena, fg_arena *for_messages,
                             fg_passing *passing) {
    const fg_network *network = component->network;
    *passing = (fg_passing){
        .component = component,
        .network = network,
        .context = component->problem->context,
        .arena = arena,
        .algebra = fg_algebra_of(component),
        .scattered = is_scattered(network),
        .edge_count = network->first_edge[network->term_count],
    };
    FG_TRY(fg_spend(passing->context, 30.0 * passing->edge_count));
    FG_TRY(passing->algebra->open(component, NULL, arena, &passing->self));
    FG_TRY(fg_is_forest(passing->context, network, &passing->forest));
    FG_TRY(place_messages(passing));
    FG_TRY(survey_terms(passing));
    FG_TRY(fg_buckets_fill(arena, network->edge_node, passing->edge_count, network->node_count,
                           &passing->edges_at));
    FG_TRY(fg_cavities_open(passing));
    passing->messages = FG_TAKE(for_messages, double, fg_offset_at(passing, passing->edge_count));
    FG_TRY(for_messages->status);
    fg_passing_flatten(passing);
    return FG_OK;
}

fg_status fg_passing_open(const fg_component *component, fg_arena *arena, fg_passing *passing) {
    return fg_passing_open_in(component, arena, arena, passing);
}

void fg_passing_flatten(fg_passing *passing) {
    for (uint32_t edge = 0; edge < passing->edge_count; edge++) {
        passing->algebra->flatten(fg_size_at(passing, edge), fg_message_on(passing, edge));
    }
    passing->held = NULL;
    passing->resumed = false;
    fg_cavities_forget(passing);
}

fg_status fg_passing_contradiction(const fg_passing *passing, uint32_t term) {
    return fg_impossible(passing->component->problem, fg_plate_of(passing->component, term),
                         fg_network_term(passing->network, term).row);
}

fg_status fg_passing_gather(fg_passing *passing, uint32_t term, double *cavities) {
    const uint32_t *first_edge = passing->network->first_edge;
    for (uint32_t edge = first_edge[term]; edge < first_edge[term + 1]; edge++) {
        const size_t width = fg_width_at(passing, edge);
        const bool possible = fg_cavity(passing, edge, cavities);
        if (passing->held && passing->held[edge]) {
            memcpy(cavities, passing->held[edge], width * sizeof(double));
        } else if (!possible) {
            return fg_passing_contradiction(passing, term);
        }
        cavities += width;
    }
    return FG_OK;
}

fg_status fg_passing_send(fg_passing *passing, uint32_t term, const double *cavities,
                          double damping, double *residual) {
    const fg_message_algebra *algebra = passing->algebra;
    FG_TRY(fg_spend(passing->context, fg_work_of(passing, term)));
    const bool shaped = fg_is_shaped_term(passing, term);
    if (!(shaped ? fg_shaping_send(passing, term, cavities, passing->proposals)
                 : algebra->send(passing->self, term, cavities, passing->proposals))) {
        return fg_passing_contradiction(passing, term);
    }
    const uint32_t first = passing->network->first_edge[term];
    for (uint32_t edge = first; edge < passing->network->first_edge[term + 1]; edge++) {
        if (shaped && fg_awaits_its_turn(passing, edge)) {
            continue;
        }
        const size_t size = fg_size_at(passing, edge);
        const size_t at = fg_offset_at(passing, edge) - fg_offset_at(passing, first);
        double *old = fg_message_on(passing, edge);
        double *proposal = passing->proposals + at;

        /* On a forest, converging is a claim to be exact, so there every digit counts. */
        const double *beside = passing->forest ? NULL : cavities + at;
        const double change = algebra->distance(passing->self, size, beside, old, proposal);
        passing->changes[edge - first] = change;
        *residual = change > *residual ? change : *residual;
        if (damping == 1 || isinf(change)) {
            continue;
        }
        if (damping > 0) {
            algebra->damp(passing->self, size, damping, old, proposal);
        }
        if (shaped) {
            fg_shaping_steer(passing, edge, change, proposal);
        }
        memcpy(old, proposal, fg_width_at(passing, edge) * sizeof *old);
    }
    return FG_OK;
}

fg_status fg_passing_update(fg_passing *passing, uint32_t term, double damping, double *residual) {
    FG_TRY(fg_passing_gather(passing, term, passing->cavities));
    return fg_passing_send(passing, term, passing->cavities, damping, residual);
}

fg_status fg_passing_send_unary(fg_passing *passing) {
    const fg_network *network = passing->network;
    for (uint32_t term = 0; term < network->term_count; term++) {
        if (fg_arity(network, term) > 1) {
            continue;
        }
        const uint32_t edge = network->first_edge[term];
        FG_TRY(fg_spend(passing->context, fg_work_of(passing, term)));
        passing->algebra->flatten(fg_size_at(passing, edge), passing->cavities);
        if (!passing->algebra->send(passing->self, term, passing->cavities,
                                    fg_message_on(passing, edge))) {
            return fg_passing_contradiction(passing, term);
        }
    }
    fg_cavities_forget(passing);
    return FG_OK;
}
