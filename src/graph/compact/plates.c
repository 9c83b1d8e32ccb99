/* Like factors, declared again as one plate. */
#include <stdlib.h>
#include <string.h>

#include "base/cache.h"
#include "graph/compact/groups.h"

static bool can_merge(const fg_factor *factor) {
    if (!factor || factor->count != 1 || factor->document ||
        factor->type->role != FG_ROLE_DENSITY) {
        return false;
    }
    bool has_variable = false;
    for (int i = 0; i < factor->argument_count; i++) {
        if (factor->arguments[i].by_state || factor->arguments[i].source == FG_FROM_FORMULA) {
            return false;
        }
        has_variable |= factor->arguments[i].source == FG_FROM_VARIABLE;
    }
    return has_variable;
}

static uint64_t likeness(const fg_factor *factor, const fg_seat *seats) {
    fg_key key = {(uintptr_t)factor->type, 0};
    for (const fg_argument *argument = factor->arguments;
         argument < factor->arguments + factor->argument_count; argument++) {
        uint64_t traits[FG_MAX_RANK + 3];
        traits[0] = (uint64_t)argument->channel;
        traits[1] = fg_is_constant(argument) ? FG_FROM_CONSTANT : argument->source;
        traits[2] = argument->source == FG_FROM_VARIABLE
                        ? seats[argument->reference.variable].variable
                        : (uint64_t)argument->word;
        for (int axis = 0; axis < argument->rank; axis++) {
            traits[3 + axis] = argument->shape[axis];
        }
        key = fg_key_mix(key, traits, (3 + (size_t)argument->rank) * sizeof *traits);
    }
    return key.low | 1;
}

fg_status fg_group_factors(fg_context *context, const fg_graph *graph, const fg_seat *seats,
                           fg_arena *arena, fg_groups *groups) {
    const size_t count = fg_factor_slots(graph);
    FG_TRY(fg_spend(context, 200 * (double)count));
    uint64_t *hashes = FG_TAKE(arena, uint64_t, count);
    FG_TRY(arena->status);
    for (size_t id = 0; id < count; id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        hashes[id] = can_merge(factor) ? likeness(factor, seats) : 0;
    }
    return fg_group_by_hash(context, hashes, count, arena, groups);
}

typedef struct {
    const fg_factor *factor;
    size_t element, order; /* of its first variable, and among the factors */
} row;

static size_t element_in_home(const fg_copying *from, const fg_argument *argument) {
    return from->homes[argument->reference.variable].offset + fg_element(&argument->reference, 0);
}

static int by_element(const void *a, const void *b) {
    const row *one = a;
    const row *other = b;
    if (one->element != other->element) {
        return one->element < other->element ? -1 : 1;
    }
    return one->order < other->order ? -1 : 1;
}

/* The first variable is listed even if all rows have the same element, so that there is a plate. */
static fg_value merged_reference(fg_arena *arena, const fg_copying *from, const row *rows,
                                 size_t count, int index, bool is_first) {
    const fg_home *home = &from->homes[rows->factor->arguments[index].reference.variable];
    double *elements = FG_TAKE(arena, double, count);
    bool varies = is_first;
    for (size_t i = 0; elements && i < count; i++) {
        elements[i] =
            (double)(home->folded + element_in_home(from, &rows[i].factor->arguments[index]));
        varies |= elements[i] != elements[0];
    }
    return varies ? fg_indexed(arena, home->name, fg_stack(arena, elements, count, 0, NULL))
                  : fg_run_in_home(arena, home,
                                   element_in_home(from, &rows->factor->arguments[index]), 1, true);
}

static fg_value merged_constant(fg_arena *arena, const row *rows, size_t count, int index,
                                bool must_list) {
    const fg_argument *first = &rows->factor->arguments[index];
    const size_t bytes = first->size * sizeof(double);
    bool varies = must_list;
    for (size_t i = 1; i < count && !varies; i++) {
        varies = memcmp(rows[i].factor->arguments[index].numbers, first->numbers, bytes) != 0;
    }
    if (!varies) {
        return fg_tensor(first->numbers, first->rank, first->shape);
    }
    double *numbers = fg_arena_take(arena, count, bytes);
    for (size_t i = 0; numbers && i < count; i++) {
        memcpy(numbers + i * first->size, rows[i].factor->arguments[index].numbers, bytes);
    }
    return fg_each(arena, fg_stack(arena, numbers, count, first->rank, first->shape));
}

/* The argument that is made to have a row for each factor: an array's if there is one, else a
 * constant. */
static int leading_argument(const fg_copying *from, const fg_factor *factor) {
    int constant = -1;
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (argument->source == FG_FROM_VARIABLE &&
            from->homes[argument->reference.variable].is_array) {
            return i;
        }
        constant = constant < 0 && fg_is_constant(argument) ? i : constant;
    }
    return constant;
}

static fg_value merged_channel(fg_arena *arena, const fg_copying *from, const row *rows,
                               size_t count, int channel) {
    const fg_factor *factor = rows->factor;
    const fg_channel *declared = &factor->type->channels[channel];
    const int leader = leading_argument(from, factor);
    fg_builder items = fg_build(arena, 1);
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (argument->channel == channel) {
            fg_push(&items, argument->source == FG_FROM_WORD
                                ? fg_text(declared->words[argument->word])
                            : argument->source == FG_FROM_VARIABLE
                                ? merged_reference(arena, from, rows, count, i, i == leader)
                                : merged_constant(arena, rows, count, i, i == leader));
        }
    }
    const bool is_list = declared->flags & (FG_CHANNEL_LIST | FG_CHANNEL_PAIRED);
    return items.length == 0 ? fg_null() : is_list ? fg_built_list(&items) : items.items[0];
}

fg_status fg_add_plate(fg_composition *into, const fg_copying *from, const uint32_t *factors,
                       size_t count) {
    const fg_factor *first = fg_factor_at(from->part->graph, factors[0]);
    const int leader = leading_argument(from, first);
    if (leader < 0) {
        return FG_FAIL(&into->context->error, FG_DECLINED,
                       "these factors are all one, and make no plate");
    }
    FG_TRY(fg_spend(into->context, 100 * (double)count * first->argument_count));
    row *rows = FG_TAKE(into->arena, row, count);
    FG_TRY(into->arena->status);
    for (size_t i = 0; i < count; i++) {
        const fg_factor *factor = fg_factor_at(from->part->graph, factors[i]);
        const fg_argument *leading = &factor->arguments[leader];
        rows[i] = (row){factor, fg_is_constant(leading) ? 0 : element_in_home(from, leading), i};
    }
    qsort(rows, count, sizeof *rows, by_element);
    fg_builder declaration = fg_build(into->arena, (size_t)first->argument_count + 2);
    fg_put(&declaration, "name", fg_text(first->name));
    fg_put(&declaration, "type", fg_text(first->type->name));
    for (int channel = 0; first->type->channels[channel].name; channel++) {
        const fg_value value = merged_channel(into->arena, from, rows, count, channel);
        if (value.kind != FG_NULL) {
            fg_put(&declaration, first->type->channels[channel].name, value);
        }
    }
    fg_push(&into->factors, fg_built_record(&declaration));
    return into->arena->status;
}
