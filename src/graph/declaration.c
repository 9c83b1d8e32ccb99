#include "graph/declaration.h"

#include "base/record.h"
#include "graph/binder.h"

typedef struct {
    const fg_graph *graph;
    const fg_factor *factor;
    fg_arena *arena;
} writer;

fg_value fg_each(fg_arena *arena, fg_value rows) {
    return fg_record_with(arena, "each", rows);
}

fg_value fg_indexed(fg_arena *arena, const char *name, fg_value index) {
    fg_builder record = fg_build(arena, 2);
    fg_put(&record, "var", fg_text(name));
    fg_put(&record, "index", index);
    return fg_built_record(&record);
}

static fg_value rows_of(fg_arena *arena, const double *numbers, size_t count, int rank,
                        const size_t *shape) {
    return count > 0 ? fg_stack(arena, numbers, count, rank, shape) : fg_list(NULL, 0);
}

static fg_value write_reference(const writer *to, const fg_argument *argument) {
    const fg_reference *reference = &argument->reference;
    const fg_variable *variable = fg_variable_at(to->graph, reference->variable);
    if (argument->subscript) {
        return fg_text(*argument->subscript
                           ? fg_arena_join(to->arena, variable->name, argument->subscript)
                           : variable->name);
    }
    double *indices = FG_TAKE(to->arena, double, reference->count);
    for (size_t i = 0; indices && i < reference->count; i++) {
        indices[i] = (double)(variable->folded + fg_element(reference, i));
    }
    return fg_indexed(to->arena, variable->name,
                      rows_of(to->arena, indices, reference->count, 0, NULL));
}

static fg_value write_source(const writer *to, const fg_argument *argument);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as one declaration */
static fg_value write_formula(const writer *to, const fg_wording *wording) {
    fg_builder with = fg_build(to->arena, wording->count);
    for (size_t i = 0; i < wording->count; i++) {
        const fg_binding *binding = &wording->bindings[i];
        fg_put(&with, binding->name,
               binding->argument > 0 ? write_source(to, &to->factor->arguments[binding->argument])
               : binding->formula    ? write_formula(to, binding->formula)
                                     : fg_text(binding->array));
    }
    fg_builder record = fg_build(to->arena, 2);
    fg_put(&record, "formula", fg_text(wording->text));
    if (wording->count > 0) {
        fg_put(&record, "with", fg_built_record(&with));
    }
    return fg_built_record(&record);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static fg_value write_source(const writer *to, const fg_argument *argument) {
    switch (argument->source) {
    case FG_FROM_CONSTANT:
        return fg_tensor(argument->numbers, argument->rank, argument->shape);
    case FG_FROM_EACH:
        return fg_each(to->arena, rows_of(to->arena, argument->numbers, to->factor->count,
                                          argument->rank, argument->shape));
    case FG_FROM_VARIABLE:
        return write_reference(to, argument);
    case FG_FROM_FORMULA:
        return write_formula(to, fg_wording_of(argument));
    case FG_FROM_WORD:
        break;
    }
    return fg_text(to->factor->type->channels[argument->channel].words[argument->word]);
}

static fg_value write_argument(const writer *to, const fg_argument *argument) {
    const fg_value value = write_source(to, argument);
    return argument->by_state ? fg_record_with(to->arena, "by_state", value) : value;
}

static fg_value write_channel(const writer *to, const fg_argument *first, size_t count) {
    if (count == 1 && !first->in_list) {
        return write_argument(to, first);
    }
    fg_builder list = fg_build(to->arena, count);
    for (size_t i = 0; i < count; i++) {
        fg_push(&list, write_argument(to, &first[i]));
    }
    return fg_built_list(&list);
}

/* How many arguments from this one on are in the channel. */
static size_t run_in(const fg_factor *factor, int first, int channel) {
    int end = first;
    while (end < factor->argument_count && factor->arguments[end].channel == channel &&
           !factor->arguments[end].in_formula) {
        end++;
    }
    return (size_t)(end - first);
}

void fg_put_factor_fields(fg_builder *record, const fg_graph *graph, const fg_factor *factor) {
    const writer to = {graph, factor, record->arena};
    fg_put(record, "type", fg_text(factor->type->name));
    for (int index = 0, next = 0; factor->type->channels[index].name; index++) {
        const fg_channel *channel = &factor->type->channels[index];
        const size_t count = run_in(factor, next, index);
        if (channel->takes == FG_TAKES_DOCUMENT) {
            if (factor->document) {
                fg_put(record, channel->name, *factor->document);
            }
        } else if (count > 0 || (channel->flags & FG_CHANNEL_REQUIRED)) {
            fg_put(record, channel->name, write_channel(&to, &factor->arguments[next], count));
        }
        next += (int)count;
    }
    if (factor->folded > 0) {
        fg_put(record, "folded", fg_number((double)factor->folded));
    }
}

size_t fg_count_factor_fields(const fg_factor *factor) {
    size_t count = 1 + (factor->document != NULL) + (factor->folded > 0);
    for (int i = 0; i < factor->argument_count && !factor->arguments[i].in_formula; i++) {
        count += i == 0 || factor->arguments[i].channel != factor->arguments[i - 1].channel;
    }
    return count;
}

fg_value fg_factor_declaration(const fg_graph *graph, const fg_factor *factor, fg_arena *arena) {
    fg_builder record = fg_build(arena, fg_count_factor_fields(factor) + 1);
    fg_put_factor_fields(&record, graph, factor);
    if (factor->type->role == FG_ROLE_DATA) {
        fg_put(&record, "value", fg_null());
    }
    return fg_built_record(&record);
}
