/* What a graph holds for each variable: its data, its soft evidence and its parameter. */
#include <assert.h>

#include "base/memory.h"
#include "graph/draft.h"
#include "math/dense.h"

static void finish_holdings(void *object) {
    fg_holdings *holdings = object;
    fg_column_release(&holdings->data);
    fg_column_release(&holdings->likelihood);
    fg_release(holdings->parameter);
}

const fg_holdings *fg_holdings_of(const fg_graph *graph, size_t id) {
    static const fg_holdings none = {0};
    const fg_holdings *holdings = fg_column_get(&graph->holdings, id).object;
    return holdings ? holdings : &none;
}

fg_holdings *fg_holdings_to_change(fg_draft *draft, size_t id) {
    size_t length = 1;
    fg_cell *cell = fg_column_edit(draft->context, &draft->graph->holdings, id, &length);
    if (!cell) {
        return NULL;
    }
    fg_holdings *old = cell->object;
    if (old && fg_is_sole(old)) {
        return old;
    }
    fg_holdings *copy = fg_shared_new(draft->context, sizeof *copy, finish_holdings);
    if (!copy) {
        return NULL;
    }
    if (old) {
        *copy = (fg_holdings){fg_column_share(old->data), fg_column_share(old->likelihood),
                              fg_retain(old->parameter)};
        fg_release(old);
    }
    cell->object = copy;
    return copy;
}

fg_status fg_share_holdings(fg_draft *draft, size_t id, const fg_holdings *other) {
    fg_holdings *holdings = fg_holdings_to_change(draft, id);
    if (!holdings) {
        return draft->context->error.status;
    }
    assert(!holdings->data.root && !holdings->likelihood.root);
    holdings->data = fg_column_share(other->data);
    holdings->likelihood = fg_column_share(other->likelihood);
    fg_release(holdings->parameter);
    holdings->parameter = fg_retain(other->parameter);
    return FG_OK;
}

bool fg_has_data(const fg_graph *graph, size_t variable) {
    return fg_holdings_of(graph, variable)->data.root != NULL;
}

bool fg_has_likelihood(const fg_graph *graph, size_t variable) {
    return fg_holdings_of(graph, variable)->likelihood.root != NULL;
}

void fg_read_data(const fg_graph *graph, size_t variable, size_t first, size_t count, double *out) {
    const fg_holdings *holdings = fg_holdings_of(graph, variable);
    const size_t size = fg_variable_at(graph, variable)->size;
    fg_column_read(&holdings->data, first * size, count * size, out);
}

bool fg_has_gaps(const fg_graph *graph, size_t variable, fg_extent span) {
    const fg_holdings *holdings = fg_holdings_of(graph, variable);
    const size_t size = fg_variable_at(graph, variable)->size;
    for (size_t at = span.first * size, length; at < span.end * size; at += length) {
        length = span.end * size - at;
        const fg_cell *cells = fg_column_view(&holdings->data, at, &length);
        if (!cells || fg_count_nan(length, &cells->number) > 0) {
            return true;
        }
    }
    return false;
}

void fg_read_likelihood(const fg_graph *graph, size_t variable, size_t first, size_t count,
                        double *out) {
    const fg_holdings *holdings = fg_holdings_of(graph, variable);
    const size_t states = fg_variable_at(graph, variable)->states;
    fg_column_read(&holdings->likelihood, first * states, count * states, out);
}

const fg_parameter *fg_parameter_of(const fg_graph *graph, size_t variable) {
    return fg_holdings_of(graph, variable)->parameter;
}
