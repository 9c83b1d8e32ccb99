#include "graph/crop.h"

#include "base/memory.h"
#include "graph/draft.h"
#include "graph/resize.h"

static fg_status fold_array(fg_draft *draft, const fg_value *elements, const char *name) {
    fg_error *error = &draft->context->error;
    const fg_variable *variable = fg_variable_named(draft->graph, name);
    if (!variable || !variable->is_array || fg_parameter_of(draft->graph, variable->id)) {
        fg_error_set(error, FG_INVALID, "\"%.300s\" is no array that can be folded", name);
        return fg_in_field(error, name, FG_INVALID);
    }
    size_t first = variable->folded;
    FG_TRY(fg_read_count(error, elements, name, first, first + variable->count, &first));
    return fg_crop_variable(draft, variable, first - variable->folded, variable->count);
}

static bool can_gain_rows(const fg_factor *factor) {
    bool along = false;
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (fg_runs_along(argument) && !fg_is_spelled_out(argument) &&
            !argument->reference.open_ended) {
            return false;
        }
        along |= fg_runs_along(argument);
    }
    return along;
}

/* The elements that an argument's variable has lost since the graph was `before`. */
static size_t lost_by(const fg_graph *before, const fg_graph *graph, const fg_argument *argument) {
    const size_t id = argument->reference.variable;
    return argument->source != FG_FROM_VARIABLE
               ? 0
               : fg_variable_at(graph, id)->folded - fg_variable_at(before, id)->folded;
}

static fg_status shift_and_put(fg_draft *draft, const fg_graph *before, size_t id,
                               fg_resized *copy) {
    const fg_factor *factor = &copy->factor;
    bool fits = true;
    for (int i = 0; fits && i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        const size_t lost = lost_by(before, draft->graph, argument);
        if (lost > 0) {
            FG_TRY(fg_resize_shift(draft->context, copy, i, lost, &fits));
        }
    }
    if (factor->count == 0 && !(fits && can_gain_rows(factor))) {
        return fg_put_factor(draft, id, NULL);
    }
    if (!fits) {
        return FG_FAIL(&draft->context->error, FG_INVALID,
                       "factor \"%.80s\" needs elements that would be folded away", factor->name);
    }
    FG_TRY(fg_resize_finish(draft->context, draft->graph, copy));
    return fg_put_factor(draft, id, factor);
}

static fg_status fold_factor(fg_draft *draft, const fg_graph *before, size_t id,
                             const fg_value *rows) {
    const fg_factor *factor = fg_factor_at(draft->graph, id);
    size_t folded = factor->folded;
    FG_TRY(rows ? fg_read_count(&draft->context->error, rows, factor->name, folded,
                                folded + factor->count, &folded)
                : FG_OK);
    bool affected = folded > factor->folded;
    for (int i = 0; i < factor->argument_count; i++) {
        affected |= lost_by(before, draft->graph, &factor->arguments[i]) > 0;
    }
    if (!affected) {
        return FG_OK;
    }
    fg_resized *copy;
    fg_status status =
        fg_resize_start(draft->context, factor, folded - factor->folded, factor->count, &copy);
    status = status == FG_OK ? shift_and_put(draft, before, id, copy) : status;
    fg_release(copy);
    return status;
}

static fg_status fold_from(fg_draft *draft, const fg_graph *before, const fg_value *fold) {
    fg_error *error = &draft->context->error;
    const fg_value *elements, *rows;
    FG_TRY(fg_read_by_name(error, fold, "elements", &elements));
    FG_TRY(fg_read_by_name(error, fold, "rows", &rows));
    for (size_t i = 0; elements && i < elements->length; i++) {
        FG_TRY(fg_in_field(error, "elements", fold_array(draft, elements, elements->keys[i])));
    }
    const double work = 50 + 5 * (double)(rows ? rows->length : 0);
    for (size_t id = 0; id < before->factor_slots; id++) {
        if (fg_factor_at(before, id)) {
            FG_TRY(fg_spend(draft->context, work));
            FG_TRY(fg_in_field(error, "rows", fold_factor(draft, before, id, rows)));
        }
    }
    return FG_OK;
}

fg_status fg_fold(fg_draft *draft, const fg_value *fold) {
    static const char *const fields[] = {"elements", "rows", "factors", NULL};
    FG_TRY(fg_check_fields(&draft->context->error, fold, fields));
    const fg_graph *before = fg_graph_branch(draft->context, draft->graph);
    const fg_status status = before ? fold_from(draft, before, fold) : draft->context->error.status;
    fg_graph_release(before);
    return status;
}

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
