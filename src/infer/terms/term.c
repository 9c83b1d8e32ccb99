/* A solver's view of one term or node: substituting what is known on the way in, and putting it
 * back on the way out. */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "infer/lower.h"
#include "infer/terms/nodes.h"
#include "math/dense.h"

/* Walks a term's ports in order, matching each with its edge. */
typedef struct {
    const fg_component *component;
    const fg_plate *plate;
    size_t row;
    uint32_t first_edge, next_edge, end_edge;
    size_t next_column;
} cursor;

/* Where a port's unknowns are: its edge, counted from the term's first, and its first column. */
typedef struct {
    ptrdiff_t edge; /* -1 if it has none */
    size_t column;
    const double *values;
} place;

static cursor start(const fg_component *component, uint32_t term) {
    const fg_network *network = component->network;
    return (cursor){component,
                    fg_plate_of(component, term),
                    fg_network_term(network, term).row,
                    network->first_edge[term],
                    network->first_edge[term],
                    network->first_edge[term + 1],
                    0};
}

/* For a port that is the same node as an earlier one. */
static void find_twin(const cursor *at, int port, place *found) {
    const fg_network *network = at->component->network;
    const fg_reference *reference = fg_port_reference(at->plate, port);
    const fg_node element = {reference->variable, (uint32_t)fg_element(reference, at->row)};
    const fg_node sought = fg_representative(at->component->problem, element);
    for (uint32_t edge = at->first_edge; edge < at->next_edge; edge++) {
        const uint32_t node = network->edge_node[edge];
        if (fg_network_node(network, node).variable == sought.variable &&
            fg_network_node(network, node).element == sought.element) {
            found->edge = edge - at->first_edge;
            return;
        }
        found->column += network->sizes[node];
    }
    assert(false);
}

static inline bool is_next_edge(const cursor *at, int port) {
    if (at->next_edge == at->end_edge) {
        return false;
    }
    const uint32_t *ports = at->component->network->edge_port;
    return ports ? ports[at->next_edge] == (uint32_t)port
                 : !fg_port_operand(at->plate, port)->known;
}

static inline place advance(cursor *at, int port, size_t components) {
    const fg_operand *operand = fg_port_operand(at->plate, port);
    place found = {.edge = -1, .values = fg_row(operand->values, at->row)};
    if (is_next_edge(at, port)) {
        const fg_network *network = at->component->network;
        found.edge = at->next_edge - at->first_edge;
        found.column = at->next_column;
        at->next_column += network->sizes[network->edge_node[at->next_edge++]];
    } else if (at->component && !operand->known && fg_count_nan(components, found.values) > 0) {
        find_twin(at, port, &found);
    }
    return found;
}

/* Where ports and edges do not simply go together: some of the plate's rows know more than others,
 * or have a node at several ports. Returns the offset of the entries that the known ports leave. */
static size_t slice_unevenly(const fg_component *component, uint32_t term, size_t *strides) {
    cursor at = start(component, term);
    const fg_form *form = &at.plate->form;
    size_t offset = 0;
    for (int port = 0; port < form->port_count; port++) {
        /* By Horner's rule: a later port makes every earlier stride that much longer. */
        const size_t states = form->ports[port].size;
        const uint32_t earlier = at.next_edge - at.first_edge;
        for (uint32_t edge = 0; edge < earlier; edge++) {
            strides[edge] *= states;
        }
        const place found = advance(&at, port, 1);
        offset = offset * states + (found.edge < 0 ? (size_t)*found.values : 0);
        if (found.edge >= 0) {
            strides[found.edge] = 1 + (found.edge < earlier ? strides[found.edge] : 0);
        }
    }
    return offset;
}

/* Likewise where each port is an edge, or is known in every row. */
static inline size_t slice_evenly(const fg_plate *plate, size_t row, size_t edges,
                                  size_t *strides) {
    const fg_form *form = &plate->form;
    size_t offset = 0;
    size_t stride = 1;
    for (int port = form->port_count; port-- > 0; stride *= form->ports[port].size) {
        const fg_operand *operand = fg_port_operand(plate, port);
        if (operand->known) {
            offset += stride * (uint32_t)*fg_row(operand->values, row);
        } else {
            strides[--edges] = stride;
        }
    }
    return offset;
}

fg_table_view fg_term_table(const fg_component *component, uint32_t term, size_t *strides) {
    const fg_network *network = component->network;
    const fg_plate *plate = fg_plate_of(component, term);
    const fg_form *form = &plate->form;
    const size_t row = fg_network_term(network, term).row;
    const size_t offset = network->edge_port
                              ? slice_unevenly(component, term, strides)
                              : slice_evenly(plate, row, fg_arity(network, term), strides);
    return (fg_table_view){fg_row(form->table, row) + offset,
                           form->counts.data ? fg_sum_row(form->counts, row) + offset : NULL,
                           form->in_logs};
}

static size_t width_of(const cursor *at) {
    size_t width = 0;
    for (uint32_t edge = at->first_edge; edge < at->end_edge; edge++) {
        width += at->component->network->sizes[at->component->network->edge_node[edge]];
    }
    return width;
}

/* The commonest term by far: one row over scalars. False if it is not, or has a node twice. */
static bool scalar_row(const fg_component *component, uint32_t term, double *matrix,
                       double *offset) {
    const fg_plate *plate = fg_plate_of(component, term);
    const size_t row = fg_network_term(component->network, term).row;
    const uint32_t *edges = &component->network->first_edge[term];
    const double *end = matrix + (edges[1] - edges[0]);
    double rest = *fg_row(plate->form.offset, row);
    for (int i = 0; i < plate->form.port_count; i++) {
        const fg_port *port = &plate->form.ports[i];
        const double value = *fg_row(fg_port_operand(plate, i)->values, row);
        if (port->size > 1 || (isnan(value) && matrix == end)) {
            return false;
        }
        if (isnan(value)) {
            *matrix++ = *fg_row(port->matrix, row);
        } else {
            rest -= *fg_row(port->matrix, row) * value;
        }
    }
    *offset = rest;
    return true;
}

void fg_term_rows(const fg_component *component, uint32_t term, double *matrix, double *offset) {
    if (fg_plate_of(component, term)->form.height == 1 &&
        scalar_row(component, term, matrix, offset)) {
        return;
    }
    cursor at = start(component, term);
    const fg_form *form = &at.plate->form;
    const size_t height = form->height;
    const size_t width = width_of(&at);
    memset(matrix, 0, height * width * sizeof *matrix);
    memcpy(offset, fg_row(form->offset, at.row), height * sizeof *offset);
    for (int port = 0; port < form->port_count; port++) {
        const size_t size = form->ports[port].size;
        const place found = advance(&at, port, size);
        const double *coefficients = fg_row(form->ports[port].matrix, at.row);
        for (size_t i = 0; i < height; i++, coefficients += size) {
            double *unknown = matrix + i * width + found.column;
            for (size_t j = 0; j < size; j++) {
                if (isnan(found.values[j])) {
                    *unknown++ += coefficients[j];
                } else {
                    offset[i] -= coefficients[j] * found.values[j];
                }
            }
        }
    }
}

static void add_adjoints(cursor *at, const fg_linear_posterior *posterior) {
    const fg_form *form = &at->plate->form;
    const size_t height = form->height;
    const size_t width = width_of(at);
    const double *u = posterior->multiplier;
    double *d_offset = fg_sum_row(form->d_offset, at->row);
    double *d_cov = fg_sum_row(form->d_cov, at->row);
    for (size_t i = 0; i < height; i++) {
        d_offset[i] -= u[i];
        for (size_t j = 0; j < height; j++) {
            d_cov[i * height + j] += 0.5 * (posterior->complement[i * height + j] - u[i] * u[j]);
        }
    }
    for (int port = 0; port < form->port_count; port++) {
        const size_t size = form->ports[port].size;
        const place found = advance(at, port, size);
        for (size_t i = 0; form->ports[port].d_matrix.data && i < height; i++) {
            double *d_matrix = fg_sum_row(form->ports[port].d_matrix, at->row) + i * size;
            for (size_t j = 0, column = found.column; j < size; j++) {
                if (found.edge >= 0 && isnan(found.values[j])) {
                    d_matrix[j] +=
                        u[i] * posterior->mean[column] + posterior->cross[i * width + column];
                    column++;
                } else {
                    d_matrix[j] += u[i] * found.values[j];
                }
            }
        }
    }
}

bool fg_any_wants_adjoints(const fg_component *component) {
    const fg_network *network = component->network;
    for (uint32_t term = 0; term < network->term_count; term = fg_end_of_plate(network, term)) {
        if (fg_wants_adjoints(&fg_plate_of(component, term)->form)) {
            return true;
        }
    }
    return false;
}

void fg_term_adjoints(const fg_component *component, uint32_t term,
                      const fg_linear_posterior *posterior) {
    cursor at = start(component, term);
    add_adjoints(&at, posterior);
}

void fg_known_row_adjoints(const fg_plate *plate, size_t row,
                           const fg_linear_posterior *posterior) {
    cursor at = {.plate = plate, .row = row};
    add_adjoints(&at, posterior);
}

bool fg_node_wanted(const fg_component *component, uint32_t node) {
    return fg_is_wanted(&fg_state_of_node(component, node)->marginals,
                        fg_network_node(component->network, node).element);
}

double *fg_room_for_probs(const fg_component *component, uint32_t node) {
    const fg_state *state = fg_state_of_node(component, node);
    const size_t at = fg_network_node(component->network, node).element - state->marginals.first;
    return at < state->marginals.count && state->marginals.probs
               ? state->marginals.probs + at * state->variable->states
               : NULL;
}

void fg_give_probs(const fg_component *component, uint32_t node, const double *probs) {
    double *room = fg_room_for_probs(component, node);
    if (room) {
        memcpy(room, probs, fg_state_of_node(component, node)->variable->states * sizeof *probs);
    }
}

void fg_give_moments(const fg_component *component, uint32_t node, const double *mean,
                     const double *cov, size_t stride) {
    const fg_state *state = fg_state_of_node(component, node);
    const size_t element = fg_network_node(component->network, node).element;
    const size_t at = element - state->marginals.first;
    const size_t size = state->variable->size;
    if (at >= state->marginals.count) {
        return;
    }
    if (size == 1) {
        state->marginals.mean[at] = *mean;
        state->marginals.cov[at] = *cov;
        return;
    }
    const size_t dimension = state->variable->dimension;
    const double *known = state->values ? state->values + element * size : NULL;
    if (!known || component->network->sizes[node] == size) {
        memcpy(state->marginals.mean + at * size, mean, size * sizeof *mean);
        for (size_t i = 0; i < dimension; i++) {
            memcpy(state->marginals.cov + (at * dimension + i) * dimension, cov + i * stride,
                   dimension * sizeof *cov);
        }
        return;
    }
    for (size_t i = 0, row = 0; i < size; i++) {
        const bool inferred = isnan(known[i]);
        double *out = state->marginals.cov + (at * size + i) * size;
        for (size_t j = 0, column = 0; j < size; j++) {
            out[j] = inferred && isnan(known[j]) ? cov[row * stride + column++] : 0;
        }
        state->marginals.mean[at * size + i] = inferred ? mean[row++] : known[i];
    }
}

void fg_give_draw(const fg_component *component, uint32_t node, size_t draw, const double *values) {
    const fg_state *state = fg_state_of_node(component, node);
    const size_t element = fg_network_node(component->network, node).element;
    const size_t at = element - state->marginals.first;
    const size_t size = state->variable->size;
    for (size_t i = 0; at < state->marginals.count && i < size; i++) {
        const double known = state->values ? state->values[element * size + i] : NAN;
        state->marginals.draws[(draw * state->marginals.count + at) * size + i] =
            isnan(known) ? *values++ : known;
    }
}

fg_element_name fg_name_node(const fg_component *component, uint32_t node) {
    return fg_name_element(fg_state_of_node(component, node)->variable,
                           fg_network_node(component->network, node).element);
}
