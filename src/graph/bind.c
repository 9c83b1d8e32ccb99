/* From a factor's declaration to its typed arguments, as its type's channels direct. */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "graph/binder.h"
#include "graph/declaration.h"
#include "graph/draft.h"
#include "graph/room.h"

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

/* A whole array under by_state is one value, whose first axis is the array's. */
static fg_status take_whole(fg_binder *to, const fg_variable *variable, fg_argument *argument) {
    const fg_reference *reference = &argument->reference;
    if (reference->index || reference->step != 1 || reference->count != variable->count) {
        return FG_FAIL(&to->context->error, FG_INVALID,
                       "by_state takes all of \"%s\", not a part of it", variable->name);
    }
    const fg_value stacked =
        fg_stack(to->arena, NULL, variable->count, variable->rank, variable->shape);
    argument->rank = stacked.rank;
    argument->shape = stacked.shape;
    argument->size = variable->count * variable->size;
    return to->arena->status;
}

static fg_status bind_variable(fg_binder *to, const fg_value *value, fg_argument *argument) {
    const size_t folded = argument->by_state ? 0 : to->factor->folded;
    FG_TRY(fg_reference_read_rows(to->context, to->graph, value, folded, to->arena,
                                  &argument->reference));
    argument->declared = value;
    const fg_variable *variable = fg_variable_at(to->graph, argument->reference.variable);
    argument->source = FG_FROM_VARIABLE;
    argument->domain = variable->domain;
    argument->states = variable->states;
    argument->rank = variable->rank;
    argument->shape =
        fg_arena_copy(to->arena, variable->shape, (size_t)variable->rank, sizeof(size_t));
    argument->size = variable->size;
    FG_TRY(to->arena->status);
    if (argument->reference.single) {
        return FG_OK;
    }
    return argument->by_state ? take_whole(to, variable, argument)
                              : agree_on_count(to, argument, argument->reference.count);
}

/* Where minus infinity is allowed, JSON has to spell it as null. */
static fg_status read_nulls_as_minus_infinity(fg_arena *arena, fg_argument *argument,
                                              size_t count) {
    double *numbers = NULL;
    for (size_t i = 0; i < count; i++) {
        if (isnan(argument->numbers[i])) {
            numbers =
                numbers ? numbers : fg_arena_copy(arena, argument->numbers, count, sizeof(double));
            FG_TRY(arena->status);
            numbers[i] = -INFINITY;
        }
    }
    argument->numbers = numbers ? numbers : argument->numbers;
    return FG_OK;
}

fg_status fg_admit_numbers(fg_context *context, const fg_factor *factor, fg_arena *arena,
                           fg_argument *argument, size_t rows) {
    const fg_channel *channel = &factor->type->channels[argument->channel];
    const bool may_vanish = channel->flags & FG_CHANNEL_INFINITE;
    const size_t count = rows * argument->size;
    FG_TRY(fg_spend(context, (double)count));
    FG_TRY(may_vanish ? read_nulls_as_minus_infinity(arena, argument, count) : FG_OK);
    const double *numbers = argument->numbers;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(numbers[i]) && !(may_vanish && numbers[i] == -INFINITY)) {
            return FG_FAIL(&context->error, FG_INVALID,
                           "number %zu of \"%s\" is %s, and only data may have gaps or infinities",
                           i, channel->name, isnan(numbers[i]) ? "null" : "infinite");
        }
    }
    return FG_OK;
}

static fg_status bind_constant(fg_binder *to, const fg_value *value, fg_source source,
                               fg_argument *argument) {
    const bool each = source == FG_FROM_EACH;
    argument->source = source;
    argument->domain = FG_REAL;
    if (value->kind == FG_NUMBER) {
        argument->numbers = fg_arena_copy(to->arena, &value->number, 1, sizeof(double));
        FG_TRY(to->arena->status);
    } else if (value->kind == FG_TENSOR) {
        argument->numbers = value->numbers;
        argument->rank = value->rank - each;
        argument->shape = value->shape + each;
    } else if (!(each && value->kind == FG_LIST && value->length == 0)) {
        return FG_FAIL(&to->context->error, FG_INVALID,
                       "\"%s\" takes a number, a rectangular array of numbers, a variable, "
                       "{\"each\": [...]} or {\"formula\": \"...\"}",
                       channel_of(to, argument)->name);
    }
    argument->size = fg_shape_size(argument->rank, argument->shape);
    if (each) {
        FG_TRY(agree_on_count(to, argument, fg_length(value)));
    }
    return fg_admit_numbers(to->context, to->factor, to->arena, argument,
                            each ? fg_length(value) : 1);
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
        argument->declared = value;
        return fg_in_field(error, "each", bind_constant(to, inner, FG_FROM_EACH, argument));
    }
    if (fg_field(value, "formula")) {
        return fg_bind_formula(to, value, argument);
    }
    if (value->kind == FG_TEXT || fg_field(value, "var")) {
        return bind_variable(to, value, argument);
    }
    return bind_constant(to, value, FG_FROM_CONSTANT, argument);
}

static fg_status bind_argument(fg_binder *to, int channel, const fg_value *value) {
    fg_argument *argument = &to->arguments[to->factor->argument_count++];
    *argument = (fg_argument){.channel = channel};
    FG_TRY(fg_spend(to->context, 200));
    return channel_of(to, argument)->takes == FG_TAKES_VARIABLE
               ? bind_variable(to, value, argument)
               : fg_bind_numbers(to, value, argument);
}

/* Whether a channel's value is a list of arguments, and not itself one. The numbers of a paired
 * channel are a list if its partner is one: [1, 2] is two coefficients, or one row. */
static bool is_listed(const fg_factor *factor, const fg_channel *channel, const fg_value *value) {
    if (!(channel->flags & (FG_CHANNEL_LIST | FG_CHANNEL_PAIRED))) {
        return false;
    }
    if (value->kind != FG_TENSOR || !(channel->flags & FG_CHANNEL_PAIRED)) {
        return value->kind == FG_LIST;
    }
    const fg_channel *partner = channel;
    while (!(partner->flags & FG_CHANNEL_LIST)) {
        partner--;
    }
    const fg_value *list = fg_given(&factor->declaration, partner->name);
    if (list && list->kind == FG_LIST) {
        return list->length > 1 || value->length == 1;
    }
    return value->length == 1 && value->rank == 3;
}

static size_t arguments_for(const fg_factor *factor, const fg_channel *channel) {
    const fg_value *value = fg_given(&factor->declaration, channel->name);
    if (!value || channel->takes == FG_TAKES_DOCUMENT) {
        return 0;
    }
    return is_listed(factor, channel, value) ? value->length : 1;
}

static size_t count_arguments(const fg_factor *factor) {
    size_t count = 0;
    for (const fg_channel *channel = factor->type->channels; channel->name; channel++) {
        count += arguments_for(factor, channel);
    }
    return count;
}

static fg_status bind_channel(fg_binder *to, int index, const fg_value *value) {
    fg_error *error = &to->context->error;
    const fg_channel *channel = &to->factor->type->channels[index];
    if (!is_listed(to->factor, channel, value)) {
        return bind_argument(to, index, value);
    }
    for (size_t i = 0; i < value->length; i++) {
        const fg_value item = fg_item(value, i);
        FG_TRY(fg_in_item(
            error, i, bind_argument(to, index, value->kind == FG_LIST ? &value->items[i] : &item)));
    }
    return FG_OK;
}

static fg_status bind_word(fg_binder *to, int index) {
    const fg_channel *channel = &to->factor->type->channels[index];
    fg_argument *argument = &to->arguments[to->factor->argument_count++];
    *argument = (fg_argument){.channel = index, .source = FG_FROM_WORD};
    return fg_read_choice(&to->context->error, &to->factor->declaration, channel->name,
                          channel->words, &argument->word);
}

static fg_status bind_channels(fg_binder *to) {
    fg_error *error = &to->context->error;
    const fg_factor *factor = to->factor;
    const fg_channel *list = NULL;
    for (int index = 0; factor->type->channels[index].name; index++) {
        const fg_channel *channel = &factor->type->channels[index];
        const fg_value *value = fg_field(&factor->declaration, channel->name);
        const size_t count = arguments_for(factor, channel);
        list = channel->flags & FG_CHANNEL_LIST ? channel : list;
        const bool absent =
            channel->takes == FG_TAKES_DOCUMENT
                ? !value
                : count == 0 && !(value && value->kind == FG_LIST && list == channel);
        if (absent && (channel->flags & FG_CHANNEL_REQUIRED)) {
            return fg_refuse_channel(error, factor, index, "is missing, and a %s needs it",
                                     factor->type->name);
        }
        if (count == 0) {
            continue;
        }
        if (list && (channel->flags & FG_CHANNEL_PAIRED) && count != arguments_for(factor, list)) {
            return fg_refuse_channel(error, factor, index,
                                     "needs one entry for each of the %zu in `%s`, and has %zu",
                                     arguments_for(factor, list), list->name, count);
        }
        const bool is_formula =
            (channel->flags & FG_CHANNEL_OR_FORMULA) && fg_field(value, "formula");
        FG_TRY(channel->takes == FG_TAKES_WORD && !is_formula
                   ? bind_word(to, index)
                   : fg_in_field(error, channel->name, bind_channel(to, index, value)));
    }
    return FG_OK;
}

static fg_status read_type(fg_error *error, const fg_value *declaration,
                           const fg_factor_type **type) {
    enum { MOST_TYPES = 64 };
    const char *names[MOST_TYPES + 1] = {0};
    for (size_t i = 0; fg_factor_types[i]; i++) {
        assert(i < MOST_TYPES);
        names[i] = fg_factor_types[i]->name;
    }
    int index = 0;
    FG_TRY(fg_require(error, declaration, "type"));
    FG_TRY(fg_read_choice(error, declaration, "type", names, &index));
    *type = fg_factor_types[index];

    const char *fields[FG_MAX_CHANNELS + 4] = {"type", "name", "folded"};
    for (size_t i = 0; (*type)->channels[i].name; i++) {
        assert(i < FG_MAX_CHANNELS);
        fields[i + 3] = (*type)->channels[i].name;
    }
    return fg_check_fields(error, declaration, fields);
}

/* An empty `each` has no shape, so its factor is checked when the first rows are appended. */
static bool awaits_rows(const fg_factor *factor) {
    for (int i = 0; factor->count == 0 && i < factor->argument_count; i++) {
        if (factor->arguments[i].source == FG_FROM_EACH) {
            return true;
        }
    }
    return false;
}

static fg_status bind(fg_binder *to, const char *name, const fg_value *declaration) {
    fg_factor *factor = to->factor;
    factor->name = fg_arena_text(to->arena, name, strlen(name));
    factor->declaration = fg_keep_declaration(factor->type, declaration, to->arena);
    factor->count = 1;
    FG_TRY(to->arena->status);
    FG_TRY(fg_read_count(&to->context->error, declaration, "folded", 0, FG_MAX_COUNT,
                         &factor->folded));

    const size_t count = count_arguments(factor);
    factor->arguments = to->arguments = FG_TAKE(to->arena, fg_argument, count);
    to->first_input = (int)count;
    FG_TRY(to->arena->status);
    FG_TRY(bind_channels(to));
    FG_TRY(fg_adopt_inputs(to));
    fg_drop_lists(factor, to->arguments);
    const fg_factor_type *type = factor->type;
    if (awaits_rows(factor)) {
        return FG_OK;
    }
    FG_TRY(type->check ? type->check(to->context, factor) : FG_OK);
    return type->prepare ? type->prepare(to->context, factor, to->arena, &factor->prepared) : FG_OK;
}

static void finish_bound(void *object) {
    fg_bound *finished = object;
    for (int i = 0; finished->rows && i < finished->factor.argument_count; i++) {
        fg_release(finished->rows[i].claim);
    }
    fg_release(finished->origin);
    fg_arena_free(&finished->arena);
}

fg_bound *fg_bound_new(fg_context *context, size_t room) {
    return fg_shared_with_room(context, sizeof(fg_bound), offsetof(fg_bound, arena), room,
                               finish_bound);
}

const fg_factor *fg_factor_origin(const fg_factor *factor) {
    const fg_factor *origin = ((const fg_bound *)factor)->origin;
    return origin ? origin : factor;
}

fg_status fg_bind_factor(fg_context *context, const fg_graph *graph, const char *name,
                         const fg_value *declaration, const fg_factor **factor) {
    FG_TRY(fg_spend(context, 1000));
    const fg_factor_type *type = NULL;
    FG_TRY(read_type(&context->error, declaration, &type));
    const fg_factor draft = {.type = type, .declaration = *declaration};
    fg_bound *made = fg_bound_new(context, fg_room_for(declaration) + strlen(name) +
                                               count_arguments(&draft) * sizeof(fg_argument));
    if (!made) {
        return context->error.status;
    }
    made->factor.type = type;
    fg_binder to = {
        .context = context, .graph = graph, .factor = &made->factor, .arena = &made->arena};
    fg_arena_init(&to.scratch, context);
    const fg_status status = bind(&to, name, declaration);
    fg_arena_free(&to.scratch);
    if (status != FG_OK) {
        fg_release(made);
        return status;
    }
    *factor = &made->factor;
    return FG_OK;
}
