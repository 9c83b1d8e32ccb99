/* What optimisers hold: the values of parameters, and their rules' state. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "graph/declaration.h"
#include "graph/draft.h"
#include "math/dense.h"

typedef struct {
    fg_parameter parameter; /* first, so that a pointer to it is one to the shared object */
    double numbers[];       /* value, seen if that is another array, and the slots */
} held;

static void finish_held(void *object) {
    fg_release(((held *)object)->parameter.optimiser);
}

static size_t numbers_in(const fg_variable *variable) {
    return variable->count * variable->size;
}

/* Stores a copy of the parameter, or NULL. */
static fg_status hold(fg_draft *draft, const fg_variable *variable, const fg_parameter *parameter) {
    fg_context *context = draft->context;
    fg_holdings *holdings = fg_holdings_to_change(draft, variable->id);
    if (!holdings) {
        return context->error.status;
    }
    held *copy = NULL;
    if (parameter) {
        const size_t size = numbers_in(variable);
        const size_t bytes = parameter->value ? size * sizeof(double) : 0;
        const size_t values = parameter->seen == parameter->value ? 1 : 2;
        copy = fg_shared_new(context, sizeof *copy + bytes * (values + parameter->slot_count),
                             finish_held);
        if (!copy) {
            return context->error.status;
        }
        copy->parameter = *parameter;
        fg_retain(parameter->optimiser);
        if (parameter->value) {
            copy->parameter.value = memcpy(copy->numbers, parameter->value, bytes);
            copy->parameter.seen =
                values == 1 ? copy->numbers : memcpy(copy->numbers + size, parameter->seen, bytes);
        }
        if (parameter->slot_count > 0) {
            copy->parameter.slots = memcpy(copy->numbers + values * size, parameter->slots,
                                           bytes * parameter->slot_count);
        }
    }
    fg_release(holdings->parameter);
    holdings->parameter = copy ? &copy->parameter : NULL;
    draft->changed = true;
    return FG_OK;
}

static fg_status read_whole(fg_draft *draft, const fg_variable *variable, const fg_value *value,
                            const double **numbers) {
    const fg_reference whole = fg_reference_whole(variable);
    FG_TRY(fg_read_elements(draft->context, variable, &whole, value, draft->arena, numbers));
    return fg_count_nan(numbers_in(variable), *numbers) == 0
               ? FG_OK
               : FG_FAIL(&draft->context->error, FG_INVALID,
                         "no value of the parameter \"%s\" may be missing", variable->name);
}

/* A number fills the parameter, or for a covariance the diagonal. */
static fg_status read_init(fg_draft *draft, const fg_variable *variable, const fg_value *init,
                           const double **numbers) {
    if (init->kind != FG_NUMBER) {
        return read_whole(draft, variable, init, numbers);
    }
    const size_t size = numbers_in(variable);
    FG_TRY(fg_spend(draft->context, (double)size));
    double *filled = FG_TAKE(draft->arena, double, size);
    FG_TRY(draft->arena->status);
    const size_t side = variable->domain == FG_COVARIANCE ? variable->shape[variable->rank - 1] : 1;
    for (size_t i = 0; i < size; i++) {
        filled[i] = i / side % side == i % side ? init->number : 0;
    }
    *numbers = filled;
    return fg_check_domain(draft->context, variable, filled, variable->count, false);
}

static bool same_init(const fg_factor *a, const fg_factor *b) {
    return !a->document || (b->document && fg_value_equal(a->document, b->document));
}

fg_status fg_attach_optimiser(fg_draft *draft, const fg_factor *optimiser,
                              const fg_factor *former) {
    fg_error *error = &draft->context->error;
    const fg_reference *of = &optimiser->arguments[0].reference;
    const fg_variable *variable = fg_variable_at(draft->graph, of->variable);
    const fg_parameter *old = fg_parameter_of(draft->graph, of->variable);
    if (of->count != variable->count || of->index || (of->count > 1 && of->step != 1)) {
        return fg_refuse_channel(error, optimiser, 0,
                                 "must be all of \"%s\"; clamp the elements that are to "
                                 "stay fixed",
                                 variable->name);
    }
    if (old && old->optimiser != former) {
        return fg_refuse_channel(
            error, optimiser, 0,
            "already has the optimiser \"%.80s\" on \"%s\"; remove or replace it",
            old->optimiser->name, variable->name);
    }
    fg_parameter parameter = {.optimiser = optimiser};
    const fg_value *init = optimiser->document;
    if (old && former && fg_same_settings(optimiser, former)) {
        parameter = *old;
        parameter.optimiser = optimiser;
        return hold(draft, variable, &parameter);
    }
    if (old && former && same_init(optimiser, former)) {
        parameter.value = old->value; /* a change of rule keeps what has been learned */
    } else if (init) {
        FG_TRY(fg_in_field(error, "init", read_init(draft, variable, init, &parameter.value)));
    }
    parameter.seen = parameter.value;
    return hold(draft, variable, &parameter);
}

fg_status fg_drop_parameter(fg_draft *draft, const fg_variable *variable) {
    return hold(draft, variable, NULL);
}

fg_status fg_detach_optimiser(fg_draft *draft, const fg_factor *optimiser) {
    const size_t id = optimiser->arguments[0].reference.variable;
    const fg_parameter *parameter = fg_parameter_of(draft->graph, id);
    const bool holds = parameter && parameter->optimiser == optimiser;
    return holds ? fg_drop_parameter(draft, fg_variable_at(draft->graph, id)) : FG_OK;
}

static fg_status find(fg_draft *draft, const char *name, const fg_variable **variable,
                      fg_parameter *parameter) {
    *variable = fg_variable_named(draft->graph, name);
    const fg_parameter *found = *variable ? fg_parameter_of(draft->graph, (*variable)->id) : NULL;
    if (!found) {
        return FG_FAIL(&draft->context->error, FG_INVALID, "\"%.300s\" is no parameter: %s", name,
                       *variable ? "no optimiser holds it" : "no variable has that name");
    }
    *parameter = *found;
    return FG_OK;
}

fg_status fg_set_parameter(fg_draft *draft, const char *name, const fg_value *value) {
    const fg_variable *variable;
    fg_parameter old;
    FG_TRY(find(draft, name, &variable, &old));
    fg_parameter parameter = {.optimiser = old.optimiser};
    FG_TRY(read_whole(draft, variable, value, &parameter.value));
    parameter.seen = parameter.value;
    const bool same = old.value && old.steps == 0 && old.slot_count == 0 &&
                      fg_numbers_equal(numbers_in(variable), old.value, parameter.value) &&
                      fg_numbers_equal(numbers_in(variable), old.seen, parameter.value);
    return same ? FG_OK : hold(draft, variable, &parameter);
}

static fg_status read_slots(fg_error *error, const fg_variable *variable, const fg_value *slots,
                            fg_parameter *parameter) {
    const size_t size = numbers_in(variable);
    const size_t given = slots->kind == FG_TENSOR ? fg_shape_size(slots->rank, slots->shape) : 0;
    if (fg_length(slots) == 0) {
        return FG_OK;
    }
    if (slots->kind != FG_TENSOR || given != fg_multiply_sizes(slots->length, size)) {
        return FG_FAIL(error, FG_INVALID,
                       "expected a list of slots, each with the %zu numbers of \"%s\"", size,
                       variable->name);
    }
    for (size_t i = 0; i < given; i++) {
        if (!isfinite(slots->numbers[i])) {
            return FG_FAIL(error, FG_INVALID, "an optimiser's state must be finite");
        }
    }
    parameter->slot_count = slots->length;
    parameter->slots = slots->numbers;
    return FG_OK;
}

fg_status fg_set_optimiser_state(fg_draft *draft, const char *name, const fg_value *state) {
    static const char *const fields[] = {"steps", "seen", "slots", NULL};
    fg_error *error = &draft->context->error;
    const fg_variable *variable;
    fg_parameter old;
    FG_TRY(find(draft, name, &variable, &old));
    FG_TRY(fg_check_fields(error, state, fields));
    if (!old.value) {
        return FG_FAIL(error, FG_INVALID, "\"%s\" has no value yet; give one under \"parameters\"",
                       name);
    }
    fg_parameter parameter = {.optimiser = old.optimiser, .value = old.value, .seen = old.value};
    const fg_value *seen = fg_given(state, "seen");
    const fg_value *slots = fg_given(state, "slots");
    FG_TRY(fg_read_count(error, state, "steps", 0, SIZE_MAX, &parameter.steps));
    FG_TRY(seen ? fg_in_field(error, "seen", read_whole(draft, variable, seen, &parameter.seen))
                : FG_OK);
    FG_TRY(slots ? fg_in_field(error, "slots", read_slots(error, variable, slots, &parameter))
                 : FG_OK);
    return hold(draft, variable, &parameter);
}
