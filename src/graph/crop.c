#include "graph/crop.h"

#include "base/memory.h"
#include "graph/draft.h"
#include "graph/resize.h"

static fg_status keep_older_elements(fg_draft *draft, const fg_cut *cut, size_t id) {
    const fg_variable *variable = fg_variable_at(draft->base, id);
    if (fg_parameter_of(draft->graph, id)) {
        return FG_OK;
    }
    FG_TRY(fg_crop_variable(draft, variable, 0, cut->reached[id]));
    fg_holdings *holdings = fg_holdings_to_change(draft, id);
    if (!holdings) {
        return draft->context->error.status;
    }
    const size_t states = variable->states;
    return fg_column_clear(draft->context, &holdings->likelihood, cut->dropped[id] * states,
                           (cut->reached[id] - cut->dropped[id]) * states, &draft->changed);
}

static fg_status keep_older_rows(fg_draft *draft, const fg_cut *cut, size_t id) {
    const fg_factor *factor = fg_factor_at(draft->graph, id);
    if (!factor || factor->type->role == FG_ROLE_OPTIMISER) {
        return FG_OK;
    }
    if (cut->rows[id] == 0 || factor->type->role == FG_ROLE_DATA) {
        return fg_put_factor(draft, id, NULL);
    }
    fg_resized *copy;
    fg_status status = fg_resize_start(draft->context, factor, 0, cut->rows[id], &copy);
    status = status == FG_OK ? fg_put_factor(draft, id, &copy->factor) : status;
    fg_release(copy);
    return status;
}

fg_status fg_older_part(fg_context *context, const fg_graph *graph, const fg_cut *cut,
                        const fg_graph **older) {
    fg_graph *made = fg_graph_branch(context, graph);
    if (!made) {
        return context->error.status;
    }
    fg_release(made->interface);
    made->interface = NULL;
    fg_draft draft = {.context = context, .base = graph, .graph = made};
    fg_status status = FG_OK;
    for (size_t id = 0; id < graph->variable_count && status == FG_OK; id++) {
        status = keep_older_elements(&draft, cut, id);
    }
    for (size_t id = 0; id < graph->factor_slots && status == FG_OK; id++) {
        status = keep_older_rows(&draft, cut, id);
    }
    status = status == FG_OK ? fg_renew_structure_memo(&draft) : status;
    *older = status == FG_OK ? fg_graph_retain(made) : NULL;
    fg_graph_release(made);
    return status;
}

static bool same_beginning(const fg_graph *witness, const fg_graph *graph, size_t id,
                           size_t count) {
    if (id >= graph->variable_count) {
        return false;
    }
    const fg_variable *variable = fg_variable_at(witness, id);
    const fg_variable *now = fg_variable_at(graph, id);
    const fg_holdings *was = fg_holdings_of(witness, id);
    const fg_holdings *is = fg_holdings_of(graph, id);
    const size_t numbers = count * variable->size;
    const size_t weights = count * variable->states;
    return fg_variable_origin(variable) == fg_variable_origin(now) &&
           variable->folded == now->folded && was->parameter == is->parameter &&
           fg_column_next_difference(&was->data, &is->data, 0, numbers) == numbers &&
           fg_column_next_difference(&was->likelihood, &is->likelihood, 0, weights) == weights;
}

bool fg_still_holds(const fg_graph *witness, const size_t *reached, const fg_graph *graph) {
    for (size_t id = 0; id < witness->variable_count; id++) {
        if (reached[id] > 0 && !same_beginning(witness, graph, id, reached[id])) {
            return false;
        }
    }
    for (size_t id = 0; id < witness->factor_slots; id++) {
        const fg_factor *was = fg_factor_at(witness, id);
        const fg_factor *is = fg_factor_at(graph, id);
        if (was &&
            !(is && fg_factor_origin(is) == fg_factor_origin(was) && is->folded == was->folded)) {
            return false;
        }
    }
    return true;
}

const fg_graph *fg_witness_of(fg_context *context, const fg_graph *graph) {
    fg_graph *witness = fg_graph_branch(context, graph);
    if (witness) {
        fg_disinherit(witness);
        fg_release(witness->structure);
        witness->structure = NULL;
    }
    return witness;
}
