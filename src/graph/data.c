/* Clamping and releasing data and soft evidence. */
#include <math.h>

#include "base/memory.h"
#include "graph/draft.h"
#include "math/dense.h"

/* One write to one of a variable's two columns. */
typedef struct {
    fg_draft *draft;
    const fg_variable *variable;
    fg_column *column;
    const fg_column *before; /* the same column as the edit found it, or NULL */
    size_t width;            /* numbers for each element */
    bool may_overwrite;
} writer;

/* Whether the old number in a cell may give way to a different one. */
static fg_status check_change(const writer *to, size_t cell, double old, double number) {
    fg_error *error = &to->draft->context->error;
    const bool is_old = to->before && fg_column_get(to->before, cell).number == old;
    if (to->may_overwrite && is_old && (!isnan(number) || (to->draft->flags & FG_EDIT_WHAT_IF))) {
        return FG_OK;
    }
    const fg_element_name name = fg_name_element(to->variable, cell / to->width);
    if (!to->may_overwrite) {
        return FG_FAIL(error, FG_EXISTS,
                       "%s is already clamped to another value; release it, or use ?replace=true",
                       name.text);
    }
    if (!is_old) {
        return FG_FAIL(error, FG_INVALID, "%s is given two different values", name.text);
    }
    return FG_FAIL(error, FG_INVALID,
                   "null would erase the value of %s; name it under \"release\" if that is meant",
                   name.text);
}

static fg_status check_changes(const writer *to, size_t first, size_t count, const fg_cell *old,
                               const double *numbers) {
    const fg_column *before = to->before;
    size_t length = count;
    const bool as_found = before && fg_column_view(before, first, &length) == old;
    const bool may_hide = to->draft->flags & FG_EDIT_WHAT_IF;
    if (to->may_overwrite && as_found && (may_hide || fg_count_nan(count, numbers) == 0)) {
        return FG_OK;
    }
    for (size_t i = 0; i < count; i++) {
        if (!isnan(old[i].number) && old[i].number != numbers[i]) {
            FG_TRY(check_change(to, first + i, old[i].number, numbers[i]));
        }
    }
    return FG_OK;
}

static fg_status write_run(const writer *to, size_t first, size_t count, const double *numbers) {
    for (size_t done = 0, length; done < count; done += length) {
        length = fg_min_size(count - done, FG_CHUNK - (first + done) % FG_CHUNK);
        const fg_cell *old = fg_column_view(to->column, first + done, &length);
        const bool same =
            old ? fg_numbers_equal(length, &old->number, numbers + done)
                : isnan(numbers[done]) && fg_count_nan(length, numbers + done) == length;
        if (!same) {
            FG_TRY(old ? check_changes(to, first + done, length, old, numbers + done) : FG_OK);
            FG_TRY(fg_column_write(to->draft->context, to->column, first + done, length,
                                   numbers + done));
            to->draft->changed = true;
        }
    }
    return FG_OK;
}

/* An element has a state or soft evidence, so writing one kind ends the other. */
static fg_status clear_other(const writer *to, const fg_reference *reference, const double *numbers,
                             fg_column *other, size_t width) {
    for (size_t i = 0; other->root && i < reference->count; i++) {
        const size_t element = fg_element(reference, i);
        const double old = fg_column_get(other, element * width).number;
        if (isnan(old)) {
            continue;
        }
        if (!to->may_overwrite ||
            (isnan(numbers[i * to->width]) && !(to->draft->flags & FG_EDIT_WHAT_IF))) {
            const writer that = {to->draft, to->variable, other, other, width, to->may_overwrite};
            return check_change(&that, element * width, old, NAN);
        }
        FG_TRY(fg_column_clear(to->draft->context, other, element * width, width,
                               &to->draft->changed));
    }
    return FG_OK;
}

static fg_status write_elements(fg_draft *draft, const fg_reference *reference,
                                const double *numbers, bool soft, bool may_overwrite) {
    fg_holdings *holdings = fg_holdings_to_change(draft, reference->variable);
    if (!holdings) {
        return draft->context->error.status;
    }
    const fg_variable *variable = fg_variable_at(draft->graph, reference->variable);
    const bool is_old = draft->base && variable->id < draft->base->variable_count;
    const fg_holdings *old = is_old ? fg_holdings_of(draft->base, variable->id) : NULL;
    const writer to = {draft,
                       variable,
                       soft ? &holdings->likelihood : &holdings->data,
                       !old   ? NULL
                       : soft ? &old->likelihood
                              : &old->data,
                       soft ? variable->states : variable->size,
                       may_overwrite};
    const size_t run = fg_run_length(reference);
    FG_TRY(fg_spend(draft->context,
                    (double)reference->count * ((double)to.width + (run == 1 ? 30 : 0))));
    FG_TRY(clear_other(&to, reference, numbers, soft ? &holdings->data : &holdings->likelihood,
                       soft ? variable->size : variable->states));
    for (size_t i = 0; i < reference->count; i += run) {
        FG_TRY(write_run(&to, fg_element(reference, i) * to.width, run * to.width,
                         numbers + i * to.width));
    }
    return FG_OK;
}

static fg_status check_likelihood(fg_error *error, const fg_variable *variable, size_t element,
                                  const double *row) {
    const size_t states = variable->states;
    if (isnan(row[0]) && fg_count_nan(states, row) == states) {
        return FG_OK;
    }
    bool is_possible = false;
    for (size_t state = 0; state < states; state++) {
        if (!(row[state] >= 0 && row[state] < INFINITY)) {
            return FG_FAIL(error, FG_INVALID,
                           "the likelihood of %s must be finite and not negative",
                           fg_name_element(variable, element).text);
        }
        is_possible |= row[state] > 0;
    }
    return is_possible
               ? FG_OK
               : FG_FAIL(error, FG_IMPOSSIBLE_DATA, "the likelihood of %s rules out every state",
                         fg_name_element(variable, element).text);
}

static fg_status clamp_softly(fg_draft *draft, const fg_variable *variable,
                              const fg_reference *reference, const fg_value *value,
                              bool may_overwrite) {
    static const char *const fields[] = {"likelihood", NULL};
    fg_error *error = &draft->context->error;
    FG_TRY(fg_check_fields(error, value, fields));
    FG_TRY(fg_require(error, value, "likelihood"));
    const size_t shape[] = {reference->count, variable->states};
    const double *rows;
    fg_status status = fg_read_shaped(error, fg_field(value, "likelihood"), 2 - reference->single,
                                      shape + reference->single, draft->arena, &rows);
    for (size_t i = 0; i < reference->count && status == FG_OK; i++) {
        status = check_likelihood(error, variable, fg_element(reference, i),
                                  rows + i * variable->states);
    }
    FG_TRY(fg_in_field(error, "likelihood", status));
    return write_elements(draft, reference, rows, true, may_overwrite);
}

static bool has_records(const fg_value *list) {
    for (size_t i = 0; list->kind == FG_LIST && i < list->length; i++) {
        if (list->items[i].kind == FG_RECORD) {
            return true;
        }
    }
    return false;
}

static fg_status clamp_elements(fg_draft *draft, const fg_variable *variable,
                                const fg_reference *reference, const fg_value *value,
                                bool may_overwrite) {
    if (variable->domain == FG_DISCRETE && value->kind == FG_RECORD) {
        return clamp_softly(draft, variable, reference, value, may_overwrite);
    }
    const double *numbers;
    FG_TRY(fg_read_elements(draft->context, variable, reference, value, draft->arena, &numbers));
    return write_elements(draft, reference, numbers, false, may_overwrite);
}

fg_status fg_clamp(fg_draft *draft, const fg_reference *reference, const fg_value *value,
                   bool may_overwrite) {
    const fg_variable *variable = fg_variable_at(draft->graph, reference->variable);
    if (!has_records(value) || value->length != reference->count) {
        return clamp_elements(draft, variable, reference, value, may_overwrite);
    }
    for (size_t i = 0; i < value->length; i++) { /* states and soft evidence, mixed */
        const fg_reference one = {.variable = variable->id,
                                  .single = true,
                                  .count = 1,
                                  .start = (int32_t)fg_element(reference, i)};
        FG_TRY(fg_in_item(&draft->context->error, i,
                          clamp_elements(draft, variable, &one, &value->items[i], may_overwrite)));
    }
    return FG_OK;
}

static fg_status clamp_pair(fg_draft *draft, const fg_value *pair) {
    static const char *const fields[] = {"of", "value", NULL};
    fg_error *error = &draft->context->error;
    FG_TRY(fg_check_fields(error, pair, fields));
    FG_TRY(fg_require(error, pair, "of"));
    const fg_value *value = fg_field(pair, "value");
    if (!value) {
        return fg_require(error, pair, "value");
    }
    fg_reference reference;
    FG_TRY(fg_in_field(error, "of",
                       fg_reference_read(draft->context, draft->graph, fg_field(pair, "of"),
                                         draft->arena, &reference)));
    return fg_in_field(error, "value", fg_clamp(draft, &reference, value, true));
}

static fg_status clamp_field(fg_draft *draft, const char *key, const fg_value *value) {
    const fg_value text = fg_text(key);
    fg_reference reference;
    FG_TRY(fg_reference_read(draft->context, draft->graph, &text, draft->arena, &reference));
    return fg_clamp(draft, &reference, value, true);
}

fg_status fg_clamp_all(fg_draft *draft, const fg_value *data) {
    fg_error *error = &draft->context->error;
    if (data->kind != FG_RECORD && data->kind != FG_LIST) {
        return FG_FAIL(error, FG_INVALID,
                       "data maps references to values, or is a list of {\"of\", \"value\"}");
    }
    if (data->length == 2 && fg_field(data, "of") && fg_field(data, "value") &&
        !fg_variable_named(draft->graph, "of")) {
        return clamp_pair(draft, data); /* a lone item stands for a list of one */
    }
    for (size_t i = 0; i < data->length; i++) {
        FG_TRY(fg_spend(draft->context, 300));
        FG_TRY(data->kind == FG_LIST
                   ? fg_in_item(error, i, clamp_pair(draft, &data->items[i]))
                   : fg_in_field(error, data->keys[i],
                                 clamp_field(draft, data->keys[i], &data->items[i])));
    }
    return FG_OK;
}

fg_status fg_unclamp(fg_draft *draft, const fg_reference *reference) {
    fg_context *context = draft->context;
    if (!fg_has_data(draft->graph, reference->variable) &&
        !fg_has_likelihood(draft->graph, reference->variable)) {
        return FG_OK;
    }
    fg_holdings *holdings = fg_holdings_to_change(draft, reference->variable);
    if (!holdings) {
        return context->error.status;
    }
    const fg_variable *variable = fg_variable_at(draft->graph, reference->variable);
    const size_t run = fg_run_length(reference);
    FG_TRY(fg_spend(context,
                    (double)reference->count * ((double)variable->size + (run == 1 ? 30 : 0))));
    for (size_t i = 0; i < reference->count; i += run) {
        const size_t first = fg_element(reference, i);
        FG_TRY(fg_column_clear(context, &holdings->data, first * variable->size,
                               run * variable->size, &draft->changed));
        FG_TRY(fg_column_clear(context, &holdings->likelihood, first * variable->states,
                               run * variable->states, &draft->changed));
    }
    if (run == variable->count) {
        fg_column_release(&holdings->data);
        fg_column_release(&holdings->likelihood);
    }
    return FG_OK;
}
