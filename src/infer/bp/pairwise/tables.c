/* Reading the numbers of a pairwise network's terms into its layout. */

#include <float.h>
#include <math.h>

#include "infer/bp/pairwise/builder.h"
#include "infer/bp/passing.h"
#include "math/dense.h"
#include "math/vector.h"

static bool has_an_edge_at_each_port(const fg_component *component, uint32_t term) {
    return (uint32_t)fg_plate_of(component, term)->form.port_count ==
           fg_arity(component->network, term);
}

static const double *whole_table(const fg_component *component, uint32_t term) {
    return fg_row(fg_plate_of(component, term)->form.table,
                  fg_network_term(component->network, term).row);
}

fg_status fg_link_table(const fg_component *component, uint32_t term, fg_arena *arena,
                        const double **table) {
    if (has_an_edge_at_each_port(component, term)) {
        *table = whole_table(component, term);
        return FG_OK;
    }
    const fg_network *network = component->network;
    const uint32_t *nodes = network->edge_node + network->first_edge[term];
    const size_t rows = network->sizes[nodes[0]];
    const size_t columns = network->sizes[nodes[1]];
    size_t strides[2];
    *table = fg_term_table(component, term, strides).values;
    if (strides[0] == columns && strides[1] == 1) {
        return FG_OK;
    }
    double *slice = FG_TAKE(arena, double, rows *columns);
    FG_TRY(arena->status);
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < columns; j++) {
            slice[i * columns + j] = (*table)[i * strides[0] + j * strides[1]];
        }
    }
    *table = slice;
    return FG_OK;
}

fg_status fg_scale_shared(fg_isa isa, const fg_form *form, fg_arena *arena,
                          fg_scaled_table *table) {
    double *values = fg_arena_copy(arena, form->table.data, form->size, sizeof *values);
    FG_TRY(arena->status);
    const double high =
        fmax(fg_largest(isa, form->size, values), form->in_logs ? -DBL_MAX : DBL_MIN);
    if (form->in_logs) {
        fg_exp_all(isa, form->size, values, -high, values);
    } else {
        fg_scale(form->size, 1 / high, values);
    }
    *table = (fg_scaled_table){values, form->in_logs ? high : log(high)};
    return FG_OK;
}

/* Logarithms add up in `logs`. The first table of plain values waits in `values`, to have its
 * logarithms taken in bulk. */
static void add_unary(const fg_component *component, uint32_t term, size_t states, size_t step,
                      double *logs, double *values, bool *waiting) {
    const bool in_logs = fg_plate_of(component, term)->form.in_logs;
    size_t stride = 1;
    const double *table = has_an_edge_at_each_port(component, term)
                              ? whole_table(component, term)
                              : fg_term_table(component, term, &stride).values;
    for (size_t s = 0; s < states; s++) {
        if (in_logs || *waiting) {
            logs[s * step] += in_logs ? table[s * stride] : log(table[s * stride]);
        } else {
            values[s * step] = table[s * stride];
        }
    }
    *waiting |= !in_logs;
}

/* Adds `more` to `logs`, takes off the largest sum, and returns that. */
static double add_and_level(size_t states, size_t step, const double *more, double *logs) {
    double high = -INFINITY;
    for (size_t at = 0; at < states * step; at += step) {
        logs[at] += more[at];
        high = logs[at] > high ? logs[at] : high;
    }
    for (size_t at = 0; at < states * step; at += step) {
        logs[at] -= high;
    }
    return high;
}

fg_status fg_multiply_unary(const fg_component *component, fg_arena *arena, fg_pairwise *net) {
    const uint32_t *belief_of = net->belief_of;
    const fg_network *network = component->network;
    fg_context *context = component->problem->context;
    const size_t numbers = net->belief_numbers;
    bool *waiting = FG_ZEROS(arena, bool, network->node_count);
    FG_TRY(arena->status);
    FG_TRY(fg_spend(context, 5 * (double)numbers + 5.0 * network->term_count));
    fg_fill(numbers, 0, net->local);
    fg_fill(numbers, 1, net->beliefs);
    for (uint32_t term = 0; term < network->term_count; term++) {
        if (fg_arity(network, term) == 1) {
            const uint32_t node = network->edge_node[network->first_edge[term]];
            add_unary(component, term, network->sizes[node], net->belief_stride,
                      net->local + belief_of[node], net->beliefs + belief_of[node], &waiting[node]);
        }
    }
    fg_log_all(context->isa, numbers, net->beliefs, net->beliefs);
    for (uint32_t node = 0; node < network->node_count; node++) {
        net->log_scale +=
            add_and_level(network->sizes[node], net->belief_stride, net->beliefs + belief_of[node],
                          net->local + belief_of[node]);
    }
    fg_exp_all(context->isa, numbers, net->local, 0, net->local);
    return isfinite(net->log_scale) ? FG_OK : FG_DECLINED;
}
