/* One argument of a factor: a reference, a constant, a constant for each row, or a formula. */
#include <math.h>
#include <string.h>

#include "graph/binder.h"

static const fg_channel *channel_of(const fg_binder *to, const fg_argument *argument) {
    return &to->factor->type->channels[argument->channel];
}

static fg_status agree_on_count(fg_binder *to, const fg_argument *argument, size_t count) {
    const char *channel = channel_of(to, argument)->name;
    if (to->sized_by && count != to->factor->count) {
        return FG_FAIL(&to->context->error, FG_INVALID,
                       "\"%s\" makes a plate of %zu factors, but \"%s\" has %zu; only x[i] and "
                       "variables without a count repeat across a plate",
                       to->sized_by, to->factor->count, channel, count);
    }
    to->sized_by = to->sized_by ? to->sized_by : channel;
    to->factor->count = count;
    return FG_OK;
}

/* A vector's shape is its size, unless the argument is a formula's, and so has yet to move. */
void fg_bind_shape(fg_binder *to, int rank, const size_t *shape, fg_argument *argument) {
    argument->rank = (uint8_t)rank;
    argument->size = fg_shape_size(rank, shape);
    argument->shape = rank <= 1 && !argument->in_formula
                          ? &argument->size
                          : fg_arena_copy(&to->arena, shape, (size_t)rank, sizeof *shape);
}

/* A whole array under by_state is one value, whose first axis is the array's. */
static fg_status take_whole(fg_binder *to, const fg_variable *variable, fg_argument *argument) {
    const fg_reference *reference = &argument->reference;
    if (reference->index || reference->step != 1 || reference->count != variable->count) {
        return FG_FAIL(&to->context->error, FG_INVALID,
                       "by_state takes all of \"%s\", not a part of it", variable->name);
    }
    const fg_value stacked =
        fg_stack(&to->arena, NULL, variable->count, variable->rank, variable->shape);
    argument->rank = (uint8_t)stacked.rank;
    argument->shape = stacked.shape;
    argument->size = variable->count * variable->size;
    return to->arena.status;
}

static const char *keep_subscript(fg_binder *to, const fg_value *value,
                                  const fg_variable *variable) {
    const char *subscript = value->kind == FG_TEXT ? value->text + strlen(variable->name) : NULL;
    return !subscript   ? NULL
           : *subscript ? fg_arena_text(&to->arena, subscript, strlen(subscript))
                        : "";
}

fg_status fg_bind_variable(fg_binder *to, const fg_value *value, fg_argument *argument) {
    const size_t folded = argument->by_state ? 0 : to->factor->folded;
    FG_TRY(fg_reference_read_rows(to->context, to->graph, value, folded, &to->arena,
                                  &argument->reference));
    const fg_variable *variable = fg_variable_at(to->graph, argument->reference.variable);
    argument->source = FG_FROM_VARIABLE;
    argument->subscript = keep_subscript(to, value, variable);
    /* Without a subscript, it is written from the start. */
    argument->reference.from_end &= argument->subscript != NULL;
    argument->domain = variable->domain;
    argument->states = variable->states;
    fg_bind_shape(to, variable->rank, variable->shape, argument);
    FG_TRY(to->arena.status);
    if (argument->reference.single) {
        return FG_OK;
    }
    return argument->by_state ? take_whole(to, variable, argument)
                              : agree_on_count(to, argument, argument->reference.count);
}

/* Where minus infinity is allowed, JSON has to spell it as null. */
fg_status fg_admit_numbers(fg_context *context, const fg_channel *channel, const double *numbers,
                           size_t count, double *kept) {
    const bool may_vanish = channel->flags & FG_CHANNEL_INFINITE;
    FG_TRY(fg_spend(context, (double)count));
    for (size_t i = 0; i < count; i++) {
        kept[i] = numbers[i];
        if (isfinite(numbers[i])) {
            continue;
        }
        if (!may_vanish || numbers[i] > 0) {
            return FG_FAIL(&context->error, FG_INVALID,
                           "number %zu of \"%s\" is %s, and only data may have gaps or infinities",
                           i, channel->name, isnan(numbers[i]) ? "null" : "infinite");
        }
        kept[i] = -INFINITY;
    }
    return FG_OK;
}

static fg_status bind_constant(fg_binder *to, const fg_value *value, fg_source source,
                               fg_argument *argument) {
    const bool each = source == FG_FROM_EACH;
    const bool is_tensor = value->kind == FG_TENSOR;
    const size_t rows = each ? fg_length(value) : 1;
    if (!is_tensor && value->kind != FG_NUMBER && rows > 0) {
        return FG_FAIL(&to->context->error, FG_INVALID,
                       "\"%s\" takes a number, a rectangular array of numbers, a variable, "
                       "{\"each\": [...]} or {\"formula\": \"...\"}",
                       channel_of(to, argument)->name);
    }
    FG_TRY(each ? agree_on_count(to, argument, rows) : FG_OK);
    argument->source = source;
    argument->domain = FG_REAL;
    argument->size = 1;
    if (is_tensor) {
        fg_bind_shape(to, value->rank - each, value->shape + each, argument);
    }
    double *kept = FG_TAKE(&to->arena, double, rows * argument->size);
    FG_TRY(to->arena.status);
    argument->numbers = kept;
    return fg_admit_numbers(to->context, channel_of(to, argument),
                            is_tensor ? value->numbers : &value->number, rows * argument->size,
                            kept);
}

/* The value under `key`, if the record has that field alone. */
static const fg_value *sole_field(const fg_value *value, const char *key) {
    return value->length == 1 ? fg_field(value, key) : NULL;
}

fg_status fg_bind_numbers(fg_binder *to, const fg_value *value, fg_argument *argument) {
    fg_error *error = &to->context->error;
    const fg_value *inner = sole_field(value, "by_state");
    if (inner && !argument->by_state && !argument->in_formula) {
        if (!(channel_of(to, argument)->flags & FG_CHANNEL_BY_STATE)) {
            return FG_FAIL(error, FG_INVALID, "\"%s\" cannot be given by state",
                           channel_of(to, argument)->name);
        }
        argument->by_state = true;
        return fg_in_field(error, "by_state", fg_bind_numbers(to, inner, argument));
    }
    if ((inner = sole_field(value, "each"))) {
        return fg_in_field(error, "each", bind_constant(to, inner, FG_FROM_EACH, argument));
    }
    if (fg_field(value, "formula")) {
        return fg_bind_formula(to, value, argument);
    }
    if (value->kind == FG_TEXT || fg_field(value, "var")) {
        return fg_bind_variable(to, value, argument);
    }
    return bind_constant(to, value, FG_FROM_CONSTANT, argument);
}
