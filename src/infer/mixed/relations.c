#include "infer/mixed/relations.h"

#include <string.h>

#include "base/memory.h"
#include "infer/forms/gradient.h"
#include "infer/forms/plate.h"
#include "infer/lower.h"

enum { MOST_CASES = 4096, WORK_PER_LOWERING = 1000 };

typedef struct {
    fg_mixed *model;
    fg_context *context;
    const fg_network *network;
    size_t plate_capacity;
    uint32_t *nodes, *ports; /* the free parts of the relations' lists */

    /* Neighbouring rows of one plate, which are lowered together: once for each joint state of the
     * plate's discrete ports, the last of them fastest. */
    const fg_plate *plate;
    size_t first_row, first_variant;
} reader;

static fg_status decline(fg_context *context) {
    return FG_FAIL(
        &context->error, FG_DECLINED,
        "the model is neither discrete, nor linear and Gaussian, nor a mixture of the two");
}

static const fg_argument *argument_at(const fg_plate *plate, int port) {
    return &plate->batch.factor->arguments[plate->form.ports[port].argument];
}

static bool is_switch_port(const fg_plate *plate, int port) {
    return argument_at(plate, port)->domain == FG_DISCRETE && !fg_port_operand(plate, port)->known;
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

static fg_status add_lowered(reader *r, fg_plate **added) {
    fg_problem *lowered = &r->model->lowered;
    lowered->plates = fg_arena_grow(&r->model->arena, lowered->plates, &r->plate_capacity,
                                    lowered->plate_count + 1, sizeof(fg_plate));
    FG_TRY(r->model->arena.status);
    *added = &lowered->plates[lowered->plate_count++];
    return FG_OK;
}

static fg_status lower_variant(reader *r, size_t rows, size_t variant) {
    fg_arena *arena = &r->model->arena;
    const fg_plate *plate = r->plate;
    const fg_factor *factor = plate->batch.factor;
    const fg_batch batch = {factor, rows,
                            FG_TAKE(arena, fg_operand, (size_t)factor->argument_count)};
    double *states = FG_TAKE(arena, double, (size_t)plate->form.port_count);
    FG_TRY(arena->status);
    for (int i = 0; i < factor->argument_count; i++) {
        fg_operand operand = plate->batch.operands[i];
        operand.values.data = operand.values.data ? fg_row(operand.values, r->first_row) : NULL;
        operand.gradient.data =
            operand.gradient.data ? fg_sum_row(operand.gradient, r->first_row) : NULL;
        batch.operands[i] =
            factor->arguments[i].source == FG_FROM_FORMULA ? (fg_operand){0} : operand;
    }
    for (int port = plate->form.port_count; port-- > 0;) {
        if (is_switch_port(plate, port)) {
            states[port] = (double)(variant % plate->form.ports[port].size);
            variant /= plate->form.ports[port].size;
            batch.operands[plate->form.ports[port].argument] =
                (fg_operand){.values.data = &states[port], .known = true};
        }
    }
    fg_plate *lowered;
    FG_TRY(add_lowered(r, &lowered));
    FG_TRY(fg_lower_batch(r->context, &batch, arena, lowered));
    if (lowered->form.kind != FG_FORM_LINEAR) {
        return decline(r->context);
    }
    return fg_wants_gradient(&batch) ? fg_make_adjoints(arena, lowered) : FG_OK;
}

/* Starts a run at this term, and gives the term after its last. A plate that is linear as it stands
 * is its own one variant. */
static fg_status lower_run(reader *r, uint32_t first, uint32_t *end) {
    const fg_term start = fg_network_term(r->network, first);
    r->plate = fg_plate_of(&r->model->component, first);
    r->first_variant = r->model->lowered.plate_count;
    const bool is_linear = r->plate->form.kind == FG_FORM_LINEAR;
    *end = first + 1;
    while (*end < r->network->term_count &&
           fg_network_term(r->network, *end).plate == start.plate &&
           (is_linear || fg_network_term(r->network, *end).row == start.row + (*end - first))) {
        ++*end;
    }
    r->first_row = is_linear ? 0 : start.row;
    if (is_linear) {
        fg_plate *copy;
        FG_TRY(add_lowered(r, &copy));
        *copy = *r->plate;
        copy->settled = true;
        return FG_OK;
    }
    size_t variants = 1;
    for (int port = 0; port < r->plate->form.port_count; port++) {
        variants = fg_multiply_sizes(
            variants, is_switch_port(r->plate, port) ? r->plate->form.ports[port].size : 1);
    }
    FG_TRY(variants <= MOST_CASES ? fg_spend(r->context, WORK_PER_LOWERING * (double)variants)
                                  : decline(r->context));
    for (size_t variant = 0; variant < variants; variant++) {
        FG_TRY(lower_variant(r, *end - first, variant));
    }
    return FG_OK;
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
    const fg_plate *linear = &r->model->lowered.plates[r->first_variant];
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
    const fg_plate *plate = r->plate;
    size_t variant = 0;
    for (int port = 0; port < plate->form.port_count; port++) {
        if (!is_switch_port(plate, port)) {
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

static fg_status add_relation(reader *r, uint32_t term) {
    fg_mixed *model = r->model;
    const fg_relation *last =
        model->relation_count > 0 ? &model->relations[model->relation_count - 1] : NULL;
    fg_relation *relation = &model->relations[model->relation_count++];
    *relation = (fg_relation){.term = term};
    list_switches(r, relation);
    list_reals(r, relation);
    relation->cases = FG_TAKE(&model->arena, fg_switch_case, relation->case_count);
    FG_TRY(model->arena.status);
    for (size_t i = 0; i < relation->case_count; i++) {
        relation->cases[i].term =
            (fg_term){(uint32_t)(r->first_variant + variant_of(r, relation, i)),
                      (uint32_t)(fg_network_term(r->network, term).row - r->first_row)};
        FG_TRY(fg_read_case(model, relation, last && i < last->case_count ? &last->cases[i] : NULL,
                            &relation->cases[i]));
    }
    return FG_OK;
}

static bool has_switches_and_only_reals(const fg_component *component) {
    bool has_switch = false;
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        const fg_domain domain = fg_state_of_node(component, node)->variable->domain;
        if (domain != FG_DISCRETE && domain != FG_REAL) {
            return false;
        }
        has_switch |= domain == FG_DISCRETE;
    }
    return has_switch;
}

static fg_status read_relations(fg_mixed *model) {
    const fg_network *network = model->component.network;
    const uint32_t edge_count = network->first_edge[network->term_count];
    reader r = {.model = model,
                .context = model->lowered.context,
                .network = network,
                .nodes = FG_TAKE(&model->arena, uint32_t, edge_count),
                .ports = FG_TAKE(&model->arena, uint32_t, edge_count)};
    model->relations = FG_TAKE(&model->arena, fg_relation, network->term_count);
    model->numbers = FG_TAKE(&model->arena, uint32_t, network->node_count);
    FG_TRY(model->arena.status);
    memset(model->numbers, 0xff, network->node_count * sizeof *model->numbers);
    for (uint32_t term = 0, run_end = 0; term < network->term_count; term++) {
        if (fg_plate_of(&model->component, term)->form.kind != FG_FORM_TABLE) {
            FG_TRY(term < run_end ? FG_OK : lower_run(&r, term, &run_end));
            FG_TRY(add_relation(&r, term));
        }
    }
    return FG_OK;
}

static void finish_model(void *model) {
    fg_arena_free(&((fg_mixed *)model)->arena);
}

fg_status fg_mixed_new(const fg_component *component, fg_mixed **made) {
    fg_context *context = component->problem->context;
    if (!has_switches_and_only_reals(component)) {
        return decline(context);
    }
    fg_mixed *model = fg_shared_new(context, sizeof *model, finish_model);
    if (!model) {
        return context->error.status;
    }
    fg_arena_init(&model->arena, context);
    model->component = *component;
    model->lowered = *component->problem;
    model->lowered.plates = NULL;
    model->lowered.plate_count = 0;
    const fg_status status = read_relations(model);
    if (status != FG_OK) {
        fg_release(model);
        return status;
    }
    *made = model;
    return FG_OK;
}
