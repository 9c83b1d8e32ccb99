#include "infer/mixed/relations.h"

#include <string.h>

#include "infer/lower.h"

typedef struct {
    const fg_mixed *model;
    const fg_network *network;
    const fg_run_of_terms *run;
    uint32_t *nodes, *ports; /* the free parts of the relation's lists */
} reader;

static const fg_run_of_terms *run_of(const fg_mixed *model, uint32_t term) {
    const fg_run_of_terms *run = model->runs;
    for (size_t count = model->run_count; count > 1; count -= count / 2) {
        run += run[count / 2].first_term <= term ? count / 2 : 0;
    }
    return run;
}

/* The node of a term that is at a port of any form of its factor, or FG_NOTHING. */
static uint32_t node_at(const reader *r, uint32_t term, const fg_plate *plate, int port) {
    const fg_network *network = r->network;
    const fg_reference *reference = fg_port_reference(plate, port);
    if (!reference || fg_port_operand(plate, port)->known) {
        return FG_NOTHING;
    }
    const fg_node element = {reference->variable,
                             (uint32_t)fg_element(reference, fg_network_term(network, term).row)};
    const fg_node sought = fg_representative(r->model->component.problem, element);
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        const fg_node node = fg_network_node(network, network->edge_node[edge]);
        if (node.variable == sought.variable && node.element == sought.element) {
            return network->edge_node[edge];
        }
    }
    return FG_NOTHING;
}

static void list_switches(reader *r, fg_relation *relation) {
    const fg_network *network = r->network;
    relation->switches.nodes = r->nodes;
    relation->case_count = 1;
    for (uint32_t edge = network->first_edge[relation->term];
         edge < network->first_edge[relation->term + 1]; edge++) {
        const uint32_t node = network->edge_node[edge];
        if (fg_is_switch(r->model, node)) {
            *r->nodes++ = node;
            relation->switches.count++;
            relation->case_count *= network->sizes[node];
        }
    }
}

/* In the order of the linear form's ports, as fg_term_rows needs them. */
static void list_reals(reader *r, fg_relation *relation) {
    const fg_plate *linear = &r->model->lowered.plates[r->run->first_variant];
    relation->reals.nodes = r->nodes;
    relation->ports = r->ports;
    relation->child = linear->form.child < 0
                          ? FG_NOTHING
                          : node_at(r, relation->term, linear, linear->form.child);
    for (int port = 0; port < linear->form.port_count; port++) {
        const uint32_t node = node_at(r, relation->term, linear, port);
        if (node == FG_NOTHING) {
            continue;
        }
        if (node == relation->child &&
            (port != linear->form.child || r->network->sizes[node] != linear->form.height)) {
            relation->child = FG_NOTHING;
        }
        if (fg_place_in(relation->reals, node) == relation->reals.count) {
            *r->nodes++ = node;
            *r->ports++ = (uint32_t)port;
            relation->reals.count++;
            relation->width += r->network->sizes[node];
        }
    }
}

static size_t variant_of(const reader *r, const fg_relation *relation, size_t index) {
    const fg_plate *plate = fg_plate_of(&r->model->component, relation->term);
    size_t variant = 0;
    for (int port = 0; port < plate->form.port_count; port++) {
        if (!fg_is_switch_port(plate, port)) {
            continue;
        }
        const size_t states = plate->form.ports[port].size;
        const uint32_t place =
            fg_place_in(relation->switches, node_at(r, relation->term, plate, port));
        size_t state = index;
        for (uint32_t later = place + 1; later < relation->switches.count; later++) {
            state /= r->network->sizes[relation->switches.nodes[later]];
        }
        if (place == relation->switches.count) {
            state = (size_t)*fg_row(fg_port_operand(plate, port)->values,
                                    fg_network_term(r->network, relation->term).row);
        }
        variant = variant * states + state % states;
    }
    return variant;
}

fg_status fg_read_relation(const fg_mixed *model, uint32_t term, fg_arena *arena,
                           fg_relation *relation) {
    const fg_network *network = model->component.network;
    const size_t arity = fg_arity(network, term);
    reader r = {model, network, run_of(model, term), FG_TAKE(arena, uint32_t, 2 * arity), NULL};
    FG_TRY(arena->status);
    r.ports = r.nodes + arity;
    *relation = (fg_relation){.term = term};
    list_switches(&r, relation);
    list_reals(&r, relation);
    relation->cases = FG_TAKE(arena, fg_switch_case, relation->case_count);
    FG_TRY(arena->status);
    for (size_t i = 0; i < relation->case_count; i++) {
        relation->cases[i].term =
            (fg_term){r.run->first_variant + (uint32_t)variant_of(&r, relation, i),
                      fg_network_term(network, term).row - r.run->first_row};
        FG_TRY(fg_read_case(model, relation, arena, &relation->cases[i]));
    }
    return FG_OK;
}

fg_status fg_read_relations(fg_mixed *model) {
    const fg_network *network = model->component.network;
    model->relations = FG_TAKE(&model->arena, fg_relation, network->term_count);
    model->numbers = FG_TAKE(&model->arena, uint32_t, network->node_count);
    FG_TRY(model->arena.status);
    memset(model->numbers, 0xff, network->node_count * sizeof *model->numbers);
    for (uint32_t term = 0; term < network->term_count; term++) {
        FG_TRY(fg_is_table(model, term)
                   ? FG_OK
                   : fg_read_relation(model, term, &model->arena,
                                      &model->relations[model->relation_count++]));
    }
    return FG_OK;
}
