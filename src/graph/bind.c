/* From a factor's declaration to its typed arguments, as its type's channels direct. The factor
 * copies all that it needs, and declaration.h writes it out again. */
#include <assert.h>
#include <string.h>

#include "base/memory.h"
#include "graph/binder.h"
#include "graph/variable.h"

/* A graph may have a million factors, so one allocation holds a factor, its arguments and, behind
 * them, the small things that they point to. */
typedef struct {
    fg_factor factor;              /* first, so that a pointer to it is one to the shared object */
    struct fg_arena_block *blocks; /* all that did not fit */
    fg_argument arguments[];
} bound;

/* A declaration, sorted by channel. */
typedef struct {
    const fg_value *declaration;
    const fg_factor_type *type;
    const fg_value *values[FG_MAX_CHANNELS]; /* NULL where absent, or null and no document */
} channels;

static fg_argument *add_argument(fg_binder *to, int channel) {
    fg_argument *argument = &to->arguments[to->factor->argument_count++];
    *argument = (fg_argument){.channel = (uint8_t)channel};
    return argument;
}

static fg_status bind_argument(fg_binder *to, int channel, const fg_value *value, bool in_list) {
    fg_argument *argument = add_argument(to, channel);
    argument->in_list = in_list;
    FG_TRY(fg_spend(to->context, 200));
    return to->factor->type->channels[channel].takes == FG_TAKES_VARIABLE
               ? fg_bind_variable(to, value, argument)
               : fg_bind_numbers(to, value, argument);
}

/* The list channel that a paired one goes with. */
static int partner_of(const fg_factor_type *type, int channel) {
    while (!(type->channels[channel].flags & FG_CHANNEL_LIST)) {
        channel--;
    }
    return channel;
}

/* Whether a channel's value is a list of arguments, and not itself one. The numbers of a paired
 * channel are a list if its partner is one: [1, 2] is two coefficients, or one row. */
static bool is_listed(const channels *given, int channel) {
    const unsigned flags = given->type->channels[channel].flags;
    const fg_value *value = given->values[channel];
    if (!(flags & (FG_CHANNEL_LIST | FG_CHANNEL_PAIRED))) {
        return false;
    }
    if (value->kind != FG_TENSOR || !(flags & FG_CHANNEL_PAIRED)) {
        return value->kind == FG_LIST;
    }
    const fg_value *list = given->values[partner_of(given->type, channel)];
    if (list && list->kind == FG_LIST) {
        return list->length > 1 || value->length == 1;
    }
    return value->length == 1 && value->rank == 3;
}

static size_t arguments_for(const channels *given, int channel) {
    if (!given->values[channel] || given->type->channels[channel].takes == FG_TAKES_DOCUMENT) {
        return 0;
    }
    return is_listed(given, channel) ? given->values[channel]->length : 1;
}

static fg_status bind_list(fg_binder *to, int channel, const fg_value *list) {
    for (size_t i = 0; i < list->length; i++) {
        const fg_value item = fg_item(list, i);
        FG_TRY(fg_in_item(&to->context->error, i, bind_argument(to, channel, &item, true)));
    }
    return FG_OK;
}

static fg_status bind_word(fg_binder *to, const fg_value *declaration, int index) {
    const fg_channel *channel = &to->factor->type->channels[index];
    int word = 0;
    FG_TRY(fg_read_choice(&to->context->error, declaration, channel->name, channel->words, &word));
    fg_argument *argument = add_argument(to, index);
    argument->source = FG_FROM_WORD;
    argument->word = (unsigned)word;
    assert(argument->word == word);
    return FG_OK;
}

static fg_status bind_document(fg_binder *to, const fg_value *value) {
    if (value->kind != FG_NULL && to->factor->type->role != FG_ROLE_DATA) {
        const fg_value copy = fg_value_copy(&to->arena, value);
        to->factor->document = fg_arena_copy(&to->arena, &copy, 1, sizeof copy);
    }
    return to->arena.status;
}

static fg_status check_pairing(fg_binder *to, const channels *given, int channel) {
    const int partner = partner_of(given->type, channel);
    const size_t count = arguments_for(given, channel);
    return count == 0 || count == arguments_for(given, partner)
               ? FG_OK
               : fg_refuse_channel(&to->context->error, to->factor, channel,
                                   "needs one entry for each of the %zu in `%s`, and has %zu",
                                   arguments_for(given, partner),
                                   given->type->channels[partner].name, count);
}

static fg_status bind_channel(fg_binder *to, const channels *given, int index) {
    fg_error *error = &to->context->error;
    const fg_channel *channel = &given->type->channels[index];
    const fg_value *value = given->values[index];
    if (!value) {
        return channel->flags & FG_CHANNEL_REQUIRED
                   ? fg_refuse_channel(error, to->factor, index, "is missing, and a %s needs it",
                                       given->type->name)
                   : FG_OK;
    }
    if (channel->takes == FG_TAKES_DOCUMENT) {
        return bind_document(to, value);
    }
    const bool is_formula = (channel->flags & FG_CHANNEL_OR_FORMULA) && fg_field(value, "formula");
    if (channel->takes == FG_TAKES_WORD && !is_formula) {
        return bind_word(to, given->declaration, index);
    }
    FG_TRY(channel->flags & FG_CHANNEL_PAIRED ? check_pairing(to, given, index) : FG_OK);
    return fg_in_field(error, channel->name,
                       is_listed(given, index) ? bind_list(to, index, value)
                                               : bind_argument(to, index, value, false));
}

static fg_status read_type(fg_error *error, const fg_value *declaration,
                           const fg_factor_type **type) {
    enum { MOST_TYPES = 64 };
    const char *names[MOST_TYPES + 1];
    int index = 0;
    for (; fg_factor_types[index]; index++) {
        assert(index < MOST_TYPES);
        names[index] = fg_factor_types[index]->name;
    }
    names[index] = NULL;
    FG_TRY(fg_require(error, declaration, "type"));
    FG_TRY(fg_read_choice(error, declaration, "type", names, &index));
    *type = fg_factor_types[index];
    return FG_OK;
}

static fg_status sort_by_channel(fg_error *error, const fg_value *declaration, channels *given) {
    enum { COMMON = 3 };
    *given = (channels){.declaration = declaration};
    FG_TRY(read_type(error, declaration, &given->type));
    const char *fields[COMMON + FG_MAX_CHANNELS + 1] = {"type", "name", "folded"};
    for (int i = 0; given->type->channels[i].name; i++) {
        assert(i < FG_MAX_CHANNELS);
        fields[COMMON + i] = given->type->channels[i].name;
    }
    for (size_t i = 0; i < declaration->length; i++) {
        const int channel = fg_word_index(fields, declaration->keys[i]) - COMMON;
        if (channel < -COMMON) {
            return fg_check_fields(error, declaration, fields);
        }
        if (channel >= 0 && (declaration->items[i].kind != FG_NULL ||
                             given->type->channels[channel].takes == FG_TAKES_DOCUMENT)) {
            given->values[channel] = &declaration->items[i];
        }
    }
    return FG_OK;
}

static bool awaits_rows(const fg_factor *factor) {
    const fg_role role = factor->type->role;
    for (int i = 0; factor->count == 0 && i < factor->argument_count; i++) {
        if (factor->arguments[i].source == FG_FROM_EACH) {
            return role == FG_ROLE_DENSITY || role == FG_ROLE_LOSS;
        }
    }
    return false;
}

/* An empty `each` has no shape, so what is in the channels is judged when the first rows are
 * appended. A channel that is missing is refused at once. */
static fg_status check_presence(fg_context *context, const fg_factor *factor) {
    const fg_status status = factor->type->check(context, factor);
    const char *pointer = context->error.pointer;
    const bool is_filled =
        status == FG_INVALID && *pointer == '/' && fg_argument_named(factor, pointer + 1);
    return is_filled ? FG_OK : status;
}

/* A relay and a loss pair the states of their first two arguments by position. */
static fg_status check_pairing_of_states(const fg_binder *to) {
    const fg_factor *factor = to->factor;
    const fg_role role = factor->type->role;
    const fg_argument *ends = factor->arguments;
    if ((role != FG_ROLE_RELAY && role != FG_ROLE_LOSS) || factor->argument_count < 2 ||
        ends[0].states == 0 || ends[1].states == 0) {
        return FG_OK;
    }
    const fg_variable *one = fg_variable_at(to->graph, ends[0].reference.variable);
    const fg_variable *other = fg_variable_at(to->graph, ends[1].reference.variable);
    const char *label = fg_misplaced_label(one, other);
    return label ? fg_refuse_channel(&to->context->error, factor, ends[1].channel,
                                     "pairs states in order, but \"%.80s\" has another place in "
                                     "\"%.80s\" than in \"%.80s\"; list the labels alike",
                                     label, other->name, one->name)
                 : FG_OK;
}

static fg_status bind(fg_binder *to, const char *name, const channels *given) {
    fg_factor *factor = to->factor;
    const fg_factor_type *type = factor->type;
    factor->name = fg_arena_text(&to->arena, name, strlen(name));
    FG_TRY(to->arena.status);
    FG_TRY(fg_read_count(&to->context->error, given->declaration, "folded", 0, FG_MAX_COUNT,
                         &factor->folded));
    for (int channel = 0; type->channels[channel].name; channel++) {
        FG_TRY(bind_channel(to, given, channel));
    }
    FG_TRY(fg_adopt_inputs(to));
    if (awaits_rows(factor)) {
        return check_presence(to->context, factor);
    }
    FG_TRY(type->check ? type->check(to->context, factor) : FG_OK);
    FG_TRY(check_pairing_of_states(to));
    return type->prepare ? type->prepare(to->context, factor, &to->arena, &factor->prepared)
                         : FG_OK;
}

static size_t in_words(size_t bytes) {
    return (bytes + sizeof(size_t) - 1) / sizeof(size_t) * sizeof(size_t);
}

/* About what a value's arguments point to, less large arrays, which are better off aligned in
 * blocks of their own. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as one declaration */
static size_t room_for(const fg_value *value) {
    enum { MOST_NUMBERS = 31 };
    size_t room = 0;
    if (value->kind == FG_LIST || value->kind == FG_RECORD) {
        for (size_t i = 0; i < value->length; i++) {
            room += room_for(&value->items[i]);
        }
    } else if (value->kind == FG_TENSOR) {
        const size_t size = fg_shape_size(value->rank, value->shape);
        room = (value->rank > 1 ? value->rank : 0) * sizeof(size_t) +
               (size <= MOST_NUMBERS ? size : 0) * sizeof(double);
    } else if (value->kind == FG_TEXT) {
        const char *subscript = strrchr(value->text, '[');
        room = subscript ? in_words(strlen(subscript) + 1) : 0;
    } else {
        room = sizeof(double);
    }
    return room;
}

static void finish_bound(void *object) {
    fg_arena_free_blocks(((bound *)object)->blocks);
}

fg_status fg_bind_factor(fg_context *context, const fg_graph *graph, const char *name,
                         const fg_value *declaration, const fg_factor **factor) {
    FG_TRY(fg_spend(context, 1000));
    channels given;
    FG_TRY(sort_by_channel(&context->error, declaration, &given));
    size_t count = 0;
    size_t room = in_words(strlen(name) + 1);
    for (int channel = 0; given.type->channels[channel].name; channel++) {
        const size_t arguments = arguments_for(&given, channel);
        fg_index_prefetch_name(&graph->variable_names, given.values[channel]);
        count += arguments;
        room += arguments > 0 ? room_for(given.values[channel]) : 0;
    }
    if (count > FG_MAX_ARGUMENTS) {
        return FG_FAIL(&context->error, FG_TOO_EXPENSIVE, "a factor has at most %d arguments",
                       FG_MAX_ARGUMENTS);
    }
    bound *made = fg_shared_with_room(context, sizeof *made, count * sizeof(fg_argument) + room,
                                      finish_bound);
    if (!made) {
        return context->error.status;
    }
    made->factor = (fg_factor){.type = given.type, .count = 1, .arguments = made->arguments};
    fg_binder to = {context, graph, &made->factor, .arguments = made->arguments,
                    .first_input = (int)count};
    fg_arena_init_frugal(&to.arena, context, made->arguments + count, room);
    fg_arena_init(&to.scratch, context);
    const fg_status status = bind(&to, name, &given);
    fg_arena_free(&to.scratch);
    made->blocks = to.arena.blocks;
    if (status != FG_OK) {
        fg_release(made);
        return status;
    }
    *factor = &made->factor;
    return FG_OK;
}
