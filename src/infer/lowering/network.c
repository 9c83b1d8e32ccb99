/* Expanding plates into a network, element by element: nodes in the order of their elements, and
 * terms in the order of their plates. */
#include <math.h>

#include "base/memory.h"
#include "infer/lower.h"
#include "math/dense.h"

#define KNOWN UINT32_MAX

enum { MOST_UNLISTED_PORTS = 8 }; /* as fg_edge_port counts along them */

typedef struct {
    fg_problem *problem;
    fg_arena *scratch;     /* for the next three, which the network does not keep */
    size_t *first_element; /* by variable, into node_of */
    uint32_t *node_of;     /* or KNOWN */
    uint32_t *last_edge;   /* by node: the last that went to it, if any has */
    fg_network network;
    fg_pair_writer terms;
    uint32_t *first_edge, *edge_node, *edge_port;
    uint32_t edge_count, most_edges;
} expansion;

/* A port that has unknowns, with what the loop over rows needs of it. */
typedef struct {
    fg_reference reference;
    const uint32_t *node_of;
    uint32_t port;
    size_t span; /* elements in each row: more than one for a whole array under by_state */
} open_port;

static bool is_open(const fg_state *state) {
    return !state->known && !state->settled;
}

static uint32_t unknowns_in(const fg_state *state, size_t element) {
    const fg_variable *variable = state->variable;
    size_t gaps = variable->size;
    if (state->values) {
        const double *values = state->values + element * variable->size;
        gaps = variable->size == 1 ? isnan(*values) != 0 : fg_count_nan(variable->size, values);
    }
    return (uint32_t)(variable->domain == FG_DISCRETE ? gaps * variable->states : gaps);
}

static bool is_representative(const fg_problem *problem, fg_node element) {
    const fg_node root = fg_representative(problem, element);
    return root.variable == element.variable && root.element == element.element;
}

static void link_aliases(expansion *to) {
    const fg_problem *problem = to->problem;
    for (uint32_t id = 0; problem->aliases && id < problem->state_count; id++) {
        const fg_state *state = &problem->states[id];
        for (uint32_t i = 0;
             is_open(state) && fg_is_relayed(problem, id) && i < state->variable->count; i++) {
            const fg_node root = fg_representative(problem, (fg_node){id, i});
            if (unknowns_in(state, i) > 0) {
                to->node_of[to->first_element[id] + i] =
                    to->node_of[to->first_element[root.variable] + root.element];
            }
        }
    }
}

static fg_status refuse_size(const fg_problem *problem) {
    return FG_FAIL(&problem->context->error, FG_TOO_EXPENSIVE,
                   "the graph expands to over 4e9 elements or edges");
}

static fg_status number_nodes(expansion *to) {
    fg_problem *problem = to->problem;
    to->first_element = FG_TAKE(to->scratch, size_t, problem->state_count);
    FG_TRY(to->scratch->status);
    size_t elements = 0;
    for (size_t id = 0; id < problem->state_count; id++) {
        to->first_element[id] = elements;
        elements += is_open(&problem->states[id]) ? problem->states[id].variable->count : 0;
    }
    FG_TRY(elements < KNOWN ? fg_spend(problem->context, 5 * (double)elements)
                            : refuse_size(problem));
    to->node_of = FG_TAKE(to->scratch, uint32_t, elements);
    to->last_edge = FG_ZEROS(to->scratch, uint32_t, elements);
    FG_TRY(to->scratch->status);
    fg_pair_writer nodes = fg_pairs_begin(problem->arena, (uint32_t)elements, &to->network.nodes);
    uint32_t *sizes = FG_TAKE(problem->arena, uint32_t, elements);
    FG_TRY(problem->arena->status);

    for (uint32_t id = 0; id < problem->state_count; id++) {
        const fg_state *state = &problem->states[id];
        uint32_t *node_of = to->node_of + to->first_element[id];
        for (uint32_t i = 0; is_open(state) && i < state->variable->count; i++) {
            sizes[nodes.count] = unknowns_in(state, i);
            const bool is_node =
                sizes[nodes.count] > 0 &&
                (!problem->aliases || is_representative(problem, (fg_node){id, i}));
            node_of[i] = is_node ? nodes.count : KNOWN;
            FG_TRY(is_node ? fg_pairs_add(&nodes, id, i) : FG_OK);
        }
    }
    link_aliases(to);
    to->network.node_count = nodes.count;
    to->network.sizes = sizes;
    return FG_OK;
}

static size_t span_of(const fg_plate *plate, int port) {
    const fg_argument *argument = &plate->batch.factor->arguments[plate->form.ports[port].argument];
    return argument->by_state ? argument->reference.count : 1;
}

/* The most edges that one row of the plate has. */
static size_t edges_per_row(const fg_plate *plate) {
    size_t edges = 0;
    for (int port = 0; !plate->settled && port < plate->form.port_count; port++) {
        edges += fg_port_operand(plate, port)->known ? 0 : span_of(plate, port);
    }
    return edges;
}

static fg_status make_room(expansion *to, open_port **ports) {
    const fg_problem *problem = to->problem;
    size_t terms = 0;
    size_t edges = 0;
    size_t widest = 0;
    for (size_t i = 0; i < problem->plate_count; i++) {
        const size_t each = edges_per_row(&problem->plates[i]);
        terms += each > 0 ? problem->plates[i].batch.count : 0;
        edges = fg_add_sizes(edges, fg_multiply_sizes(each, problem->plates[i].batch.count));
        widest = fg_max_size(widest, (size_t)problem->plates[i].form.port_count);
    }
    FG_TRY(edges < KNOWN ? FG_OK : refuse_size(problem));
    *ports = FG_TAKE(problem->arena, open_port, widest);
    to->terms = fg_pairs_begin(problem->arena, (uint32_t)terms, &to->network.terms);
    to->network.first_edge = to->first_edge = FG_ZEROS(problem->arena, uint32_t, terms + 1);
    to->network.edge_node = to->edge_node = FG_TAKE(problem->arena, uint32_t, edges);
    to->most_edges = (uint32_t)edges;
    return problem->arena->status;
}

/* Starts to list the edges' ports, which until now have gone without saying. */
static fg_status list_ports(expansion *to) {
    to->edge_port = FG_TAKE(to->problem->arena, uint32_t, to->most_edges);
    FG_TRY(to->problem->arena->status);
    const fg_component so_far = {.problem = to->problem, .network = &to->network};
    for (uint32_t term = 0; term < to->network.term_count; term++) {
        for (uint32_t edge = to->first_edge[term]; edge < to->first_edge[term + 1]; edge++) {
            to->edge_port[edge] = fg_edge_port(&so_far, term, edge);
        }
    }
    to->network.edge_port = to->edge_port;
    return FG_OK;
}

/* Puts a row's edges after the others, and returns how many it has. It may be asked twice. */
static inline uint32_t find_edges(expansion *to, const open_port *ports, size_t port_count,
                                  uint32_t row) {
    uint32_t edge = to->edge_count;
    for (const open_port *open = ports; open < ports + port_count; open++) {
        const uint32_t *nodes = open->node_of + fg_element(&open->reference, row);
        for (size_t i = 0; i < open->span; i++) {
            if (nodes[i] == KNOWN) {
                continue;
            }
            const uint32_t last = to->last_edge[nodes[i]];
            if (last >= to->edge_count && last < edge && to->edge_node[last] == nodes[i]) {
                continue;
            }
            if (to->edge_port) {
                to->edge_port[edge] = open->port;
            }
            to->last_edge[nodes[i]] = edge;
            to->edge_node[edge++] = nodes[i];
        }
    }
    return edge - to->edge_count;
}

/* The row must have edges, which find_edges has found. */
static inline fg_status add_term(expansion *to, const open_port *ports, size_t port_count,
                                 fg_term term, uint32_t edges) {
    if (!to->edge_port && edges < port_count) {
        FG_TRY(list_ports(to));
        find_edges(to, ports, port_count, term.row);
    }
    to->first_edge[++to->network.term_count] = to->edge_count += edges;
    return fg_pairs_add(&to->terms, term.plate, term.row);
}

static fg_status add_plate(expansion *to, uint32_t index, open_port *ports, fg_outcome *outcome) {
    const fg_problem *problem = to->problem;
    fg_plate *plate = &problem->plates[index];
    const size_t count = plate->batch.count;
    size_t port_count = 0;
    for (int port = 0; port < plate->form.port_count; port++) {
        if (!fg_port_operand(plate, port)->known) {
            open_port *open = &ports[port_count++];
            open->reference = *fg_port_reference(plate, port);
            open->node_of = to->node_of + to->first_element[open->reference.variable];
            open->port = (uint32_t)port;
            open->span = span_of(plate, port);
            if (plate->batch.factor->arguments[plate->form.ports[port].argument].by_state) {
                open->reference.step = 0;
            }
        }
    }
    FG_TRY(fg_spend(problem->context, 5 * (double)count * (double)port_count));
    if (!to->edge_port && port_count > 0 &&
        (plate->form.port_count > MOST_UNLISTED_PORTS || edges_per_row(plate) > port_count)) {
        FG_TRY(list_ports(to));
    }
    size_t known_from = 0; /* the start of a run of rows without unknowns */
    for (uint32_t row = 0; port_count > 0 && row < count; row++) {
        const uint32_t edges = find_edges(to, ports, port_count, row);
        if (edges > 0) {
            FG_TRY(add_term(to, ports, port_count, (fg_term){index, row}, edges));
            FG_TRY(row > known_from
                       ? fg_score_rows(problem, plate, known_from, row - known_from, outcome)
                       : FG_OK);
            known_from = row + 1;
        }
    }
    return count > known_from
               ? fg_score_rows(problem, plate, known_from, count - known_from, outcome)
               : FG_OK;
}

static fg_status expand_in(fg_arena *scratch, fg_problem *problem, fg_network *network,
                           fg_outcome *outcome) {
    expansion to = {.problem = problem, .scratch = scratch};
    open_port *ports;
    FG_TRY(number_nodes(&to));
    FG_TRY(make_room(&to, &ports));
    for (uint32_t plate = 0; plate < problem->plate_count; plate++) {
        FG_TRY(problem->plates[plate].settled ? FG_OK : add_plate(&to, plate, ports, outcome));
    }
    *network = to.network;
    return FG_OK;
}

fg_status fg_expand(fg_problem *problem, fg_network *network, fg_outcome *outcome) {
    fg_arena scratch;
    fg_arena_init(&scratch, problem->context);
    const fg_status status = expand_in(&scratch, problem, network, outcome);
    fg_arena_free(&scratch);
    return status;
}

const uint32_t *fg_edge_terms(const fg_network *network, fg_arena *arena) {
    uint32_t *terms = FG_TAKE(arena, uint32_t, network->first_edge[network->term_count]);
    for (uint32_t term = 0; terms && term < network->term_count; term++) {
        for (uint32_t i = network->first_edge[term]; i < network->first_edge[term + 1]; i++) {
            terms[i] = term;
        }
    }
    return terms;
}
