/* An edit's `fold` (crop.h): arrays lose their oldest elements, and plates their oldest rows. */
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
