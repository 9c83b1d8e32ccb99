/* Between a component's messages and the store. Terms go in blocks, each of which has a strand for
 * each edge of its first term. */
#include <math.h>
#include <string.h>

#include "base/cache.h"
#include "infer/bp/store/store.h"
#include "infer/bp/store/strands.h"

/* Successive rows of a plate whose edges are alike. */
typedef struct {
    uint32_t first_term, count;
    uint32_t first_edge, arity;
} block;

static fg_node node_at(const fg_passing *passing, uint32_t edge) {
    return fg_network_node(passing->network, passing->network->edge_node[edge]);
}

/* NULL if no component of the edge's node is known, as far as its message is concerned. */
static const double *known_at(const fg_passing *passing, uint32_t edge) {
    const fg_node node = node_at(passing, edge);
    const fg_state *state = &passing->component->problem->states[node.variable];
    const size_t size = state->variable->size;
    return fg_size_at(passing, edge) < size ? state->values + node.element * size : NULL;
}

/* Whether two edges of one plate, the first of whose nodes has no known components, differ only in
 * element. */
static bool are_alike(const fg_network *network, uint32_t a, uint32_t b) {
    const uint32_t first = network->edge_node[a];
    const uint32_t second = network->edge_node[b];
    return (!network->edge_port || network->edge_port[a] == network->edge_port[b]) &&
           fg_network_node(network, first).variable == fg_network_node(network, second).variable &&
           network->sizes[first] == network->sizes[second];
}

static bool continues(const fg_passing *passing, block it) {
    const fg_network *network = passing->network;
    const uint32_t next = it.first_term + it.count;
    const fg_term first = fg_network_term(network, it.first_term);
    bool alike = next < network->term_count &&
                 fg_network_term(network, next).plate == first.plate &&
                 fg_network_term(network, next).row == first.row + it.count &&
                 fg_arity(network, next) == it.arity;
    for (uint32_t i = 0; i < it.arity && alike; i++) {
        alike = are_alike(network, it.first_edge + i, network->first_edge[next] + i);
    }
    return alike;
}

static block block_from(const fg_passing *passing, uint32_t term) {
    block it = {term, 1, passing->network->first_edge[term], fg_arity(passing->network, term)};
    bool whole = true;
    for (uint32_t i = 0; i < it.arity; i++) {
        whole &= !known_at(passing, it.first_edge + i);
    }
    while (whole && continues(passing, it)) {
        it.count++;
    }
    return it;
}

/* A message is only of use to a node with the same states, or the same unknown components. */
static uint64_t key_of(const fg_passing *passing, uint32_t term, uint32_t edge) {
    const fg_variable *variable =
        passing->component->problem->states[node_at(passing, edge).variable].variable;
    const uint64_t facts[] = {(uint64_t)fg_argument_at(passing, term, edge),
                              passing->component->kind, fg_size_at(passing, edge)};
    fg_key key = fg_key_start(fg_plate_of(passing->component, term)->batch.factor->name);
    key = fg_key_mix(fg_key_mix(key, facts, sizeof facts), variable->name, strlen(variable->name));
    const double *known = known_at(passing, edge);
    for (uint64_t i = 0; known && i < variable->size; i++) {
        key = isnan(known[i]) ? key : fg_key_mix(key, &i, sizeof i);
    }
    return key.low;
}

/* The strand of a block that starts at this edge, but for its elements. */
static fg_strand strand_from(const fg_passing *passing, block it, uint32_t edge) {
    return (fg_strand){.key = key_of(passing, it.first_term, edge),
                       .first_row = fg_network_term(passing->network, it.first_term).row,
                       .count = it.count,
                       .start = fg_offset_at(passing, edge),
                       .width = fg_width_at(passing, edge),
                       .pitch = fg_offset_at(passing, it.first_edge + it.arity) -
                                fg_offset_at(passing, it.first_edge)};
}

fg_status fg_passing_hold(fg_passing *passing, uint32_t edge, const double *cavity) {
    if (!passing->held) {
        passing->held = FG_ZEROS(passing->arena, const double *, passing->edge_count);
        FG_TRY(passing->arena->status);
    }
    passing->held[edge] = cavity;
    return FG_OK;
}

static fg_status load_strand(const fg_messages *from, fg_passing *passing, block it, uint32_t edge,
                             bool cavities) {
    const fg_strand own = strand_from(passing, it, edge);
    const uint32_t end = own.first_row + own.count;
    const fg_strand *old;
    for (uint32_t row = own.first_row;
         row < end && (old = fg_store_find(from, cavities ? ~own.key : own.key, row));) {
        row = row > old->first_row ? row : old->first_row;
        for (; row < end && row < old->first_row + old->count; row++) {
            const uint32_t at = edge + (row - own.first_row) * it.arity;
            const double *found = fg_strand_message(from, old, row, node_at(passing, at).element);
            if (!found || old->width != own.width) {
                continue;
            }
            if (cavities) {
                FG_TRY(fg_passing_hold(passing, at, found));
            } else {
                memcpy(fg_message_on(passing, at), found, own.width * sizeof *found);
                passing->resumed = true;
            }
        }
    }
    return FG_OK;
}

fg_status fg_passing_load(fg_passing *passing, const fg_messages *from) {
    for (uint32_t term = 0; term < passing->network->term_count;) {
        const block it = block_from(passing, term);
        FG_TRY(fg_spend(passing->context, it.arity * (200 + 10.0 * it.count)));
        for (uint32_t edge = it.first_edge; edge < it.first_edge + it.arity; edge++) {
            FG_TRY(load_strand(from, passing, it, edge, false));
            FG_TRY(from->holds_cavities ? load_strand(from, passing, it, edge, true) : FG_OK);
        }
        term += it.count;
    }
    return FG_OK;
}

static fg_status save_strand(const fg_passing *passing, block it, uint32_t edge, fg_messages *to) {
    fg_strand strand = strand_from(passing, it, edge);
    const uint32_t first = node_at(passing, edge).element;
    const uint32_t step = it.count > 1 ? node_at(passing, edge + it.arity).element - first : 0;
    strand.elements = (fg_strand_elements){first, step};
    for (uint32_t i = 2; i < it.count && !strand.listed; i++) {
        strand.listed = node_at(passing, edge + i * it.arity).element != first + step * i;
    }
    uint32_t *elements;
    FG_TRY(fg_store_add_strand(to, strand, &elements));
    for (uint32_t i = 0; elements && i < it.count; i++) {
        elements[i] = node_at(passing, edge + i * it.arity).element;
    }
    return FG_OK;
}

/* Each is a strand of one, in a part that they all share. */
static fg_status save_cavities(const fg_passing *passing, fg_messages *to) {
    size_t count = 0;
    for (uint32_t edge = 0; edge < passing->edge_count; edge++) {
        count += passing->held[edge] ? fg_width_at(passing, edge) : 0;
    }
    double *numbers = FG_TAKE(&to->arena, double, count);
    FG_TRY(fg_store_add_part(to, numbers, count));
    count = 0;
    for (uint32_t edge = 0; edge < passing->edge_count; edge++) {
        if (passing->held[edge]) {
            fg_strand strand =
                strand_from(passing, (block){fg_term_at(passing, edge), 1, 0, 0}, edge);
            strand.key = ~strand.key;
            strand.elements.first = node_at(passing, edge).element;
            strand.start = count;
            memcpy(numbers + count, passing->held[edge], strand.width * sizeof *numbers);
            count += strand.width;
            uint32_t *none;
            FG_TRY(fg_store_add_strand(to, strand, &none));
        }
    }
    to->holds_cavities = true;
    return FG_OK;
}

fg_status fg_passing_save(const fg_passing *passing, fg_messages *to) {
    FG_TRY(fg_store_add_part(to, passing->messages, fg_offset_at(passing, passing->edge_count)));
    for (uint32_t term = 0; term < passing->network->term_count;) {
        const block it = block_from(passing, term);
        FG_TRY(fg_spend(passing->context, it.arity * (200 + 5.0 * it.count)));
        for (uint32_t edge = it.first_edge; edge < it.first_edge + it.arity; edge++) {
            FG_TRY(save_strand(passing, it, edge, to));
        }
        term += it.count;
    }
    return passing->held ? save_cavities(passing, to) : FG_OK;
}
