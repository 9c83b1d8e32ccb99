/* Recursion here is as deep as one declaration. */
#include "graph/declaration.h"

#include <string.h>

#include "base/memory.h"
#include "graph/binder.h"
#include "graph/index.h"

/* `binds` says that the value is a formula's `with`, whose keys are the user's own. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static fg_value keep_argument(const fg_value *given, bool binds, fg_arena *arena) {
    if (given->kind != FG_LIST && given->kind != FG_RECORD) {
        return fg_value_copy(arena, given);
    }
    const bool is_reference = !binds && fg_field(given, "var");
    fg_value *items = FG_TAKE(arena, fg_value, given->length);
    const char **keys = FG_TAKE(arena, const char *, given->kind == FG_RECORD ? given->length : 0);
    for (size_t i = 0; i < given->length && arena->status == FG_OK; i++) {
        const char *key = given->kind == FG_RECORD ? given->keys[i] : "";
        items[i] = is_reference && strcmp(key, "index") == 0
                       ? given->items[i]
                       : keep_argument(&given->items[i], !binds && strcmp(key, "with") == 0, arena);
        if (given->kind == FG_RECORD) {
            keys[i] = fg_arena_text(arena, key, strlen(key));
        }
    }
    return (fg_value){.kind = given->kind, .length = given->length, .items = items, .keys = keys};
}

static const fg_channel *channel_named(const fg_factor_type *type, const char *name) {
    const fg_channel *channel = type->channels;
    while (channel->name && strcmp(channel->name, name) != 0) {
        channel++;
    }
    return channel->name ? channel : NULL;
}

fg_value fg_keep_declaration(const fg_factor_type *type, const fg_value *given, fg_arena *arena) {
    fg_builder kept = fg_build(arena, given->length - (fg_field(given, "name") != NULL));
    for (size_t i = 0; i < given->length; i++) {
        const fg_value *value = &given->items[i];
        const fg_channel *channel = channel_named(type, given->keys[i]);
        if (channel && channel->takes != FG_TAKES_DOCUMENT) {
            fg_put(&kept, channel->name, keep_argument(value, false, arena));
        } else if (channel) {
            fg_put(&kept, channel->name,
                   type->role == FG_ROLE_DATA ? fg_null() : fg_value_copy(arena, value));
        } else if (strcmp(given->keys[i], "type") == 0) {
            fg_put(&kept, "type", fg_text(type->name));
        } else if (strcmp(given->keys[i], "folded") == 0) {
            fg_put(&kept, "folded", fg_value_copy(arena, value));
        }
    }
    return fg_built_record(&kept);
}

static bool was_indexed(const fg_argument *argument) {
    return argument->reference.listed && argument->declared &&
           argument->declared->kind == FG_RECORD;
}

void fg_drop_lists(const fg_factor *factor, fg_argument *arguments) {
    for (int i = 0; i < factor->argument_count; i++) {
        if (was_indexed(&arguments[i])) {
            *(fg_value *)fg_field(arguments[i].declared, "index") = fg_null();
            arguments[i].reference.from_end = false; /* it will be written from the start */
        }
    }
}

bool fg_same_factor(const fg_factor *a, const fg_factor *b) {
    bool same =
        a->argument_count == b->argument_count && fg_value_equal(&a->declaration, &b->declaration);
    for (int i = 0; same && i < a->argument_count; i++) {
        const fg_reference *one = &a->arguments[i].reference;
        const fg_reference *other = &b->arguments[i].reference;
        same = !one->listed || one->count == other->count;
        for (size_t row = 0; same && one->listed && row < one->count; row++) {
            same = fg_element(one, row) == fg_element(other, row);
        }
    }
    return same;
}

/* Of a list's last elements alone, since a plate is hashed again at every append. */
uint64_t fg_hash_factor(const fg_factor *factor) {
    enum { MOST_HASHED = 16 };
    uint64_t hash = fg_hash_value(&factor->declaration);
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_reference *list = &factor->arguments[i].reference;
        size_t last[MOST_HASHED];
        const size_t count = list->listed ? fg_min_size(list->count, MOST_HASHED) : 0;
        for (size_t k = 0; k < count; k++) {
            last[k] = fg_element(list, list->count - 1 - k);
        }
        hash = count > 0 ? fg_hash_bytes(last, count * sizeof *last, hash + list->count) : hash;
    }
    return hash;
}

/* A factor's first declaration being written anew, with its arguments as they are now. */
typedef struct {
    const fg_graph *graph;
    const fg_factor *factor;
    fg_arena *arena;
    bool resized, with_lists;
} writer;

fg_value fg_indexed(fg_arena *arena, const char *name, fg_value index) {
    fg_builder record = fg_build(arena, 2);
    fg_put(&record, "var", fg_text(name));
    fg_put(&record, "index", index);
    return fg_built_record(&record);
}

fg_value fg_each(fg_arena *arena, fg_value rows) {
    fg_builder record = fg_build(arena, 1);
    fg_put(&record, "each", rows);
    return fg_built_record(&record);
}

static fg_value rows_of(fg_arena *arena, const double *numbers, size_t count, int rank,
                        const size_t *shape) {
    return count > 0 ? fg_stack(arena, numbers, count, rank, shape) : fg_list(NULL, 0);
}

static fg_value write_list(const writer *to, const fg_variable *variable,
                           const fg_reference *list) {
    const size_t count = to->with_lists ? list->count : 0;
    double *indices = FG_TAKE(to->arena, double, count);
    for (size_t i = 0; indices && i < count; i++) {
        indices[i] = (double)(variable->folded + fg_element(list, i));
    }
    return fg_indexed(to->arena, fg_arena_text(to->arena, variable->name, strlen(variable->name)),
                      to->with_lists ? rows_of(to->arena, indices, count, 0, NULL) : fg_null());
}

/* A reference that counts from the start alone, so that it stays put as the array grows. */
static fg_value write_pinned(const writer *to, const fg_variable *variable,
                             const fg_reference *reference) {
    fg_arena *arena = to->arena;
    const ptrdiff_t step = reference->step;
    const ptrdiff_t start = reference->start + (ptrdiff_t)variable->folded;
    if (reference->single) {
        return fg_text(fg_arena_printf(arena, "%s[%td]", variable->name, start));
    }
    const ptrdiff_t first = start - (ptrdiff_t)to->factor->folded * step;
    const ptrdiff_t last = start + ((ptrdiff_t)reference->count - 1) * step;
    const ptrdiff_t stop = last + (step > 0 ? 1 : -1);
    if (reference->count + to->factor->folded == 0) {
        return fg_text(fg_arena_printf(arena, "%s[0:0]", variable->name));
    }
    return fg_text(
        stop < 0 ? fg_arena_printf(arena, "%s[%td::%td]", variable->name, first, step)
                 : fg_arena_printf(arena, "%s[%td:%td:%td]", variable->name, first, stop, step));
}

static fg_value write_argument(const writer *to, const fg_argument *argument) {
    const fg_reference *reference = &argument->reference;
    if (!to->resized && !was_indexed(argument)) {
        return *argument->declared;
    }
    if (argument->source == FG_FROM_EACH) {
        return fg_each(to->arena, rows_of(to->arena, argument->numbers, to->factor->count,
                                          argument->rank, argument->shape));
    }
    const fg_variable *variable = fg_variable_at(to->graph, reference->variable);
    return reference->listed     ? write_list(to, variable, reference)
           : reference->from_end ? write_pinned(to, variable, reference)
                                 : *argument->declared;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static fg_value write_value(const writer *to, const fg_value *value) {
    for (int i = 0; i < to->factor->argument_count; i++) {
        if (to->factor->arguments[i].declared == value) {
            return write_argument(to, &to->factor->arguments[i]);
        }
    }
    fg_value result = *value;
    if (value->kind == FG_LIST || value->kind == FG_RECORD) {
        fg_value *items = FG_TAKE(to->arena, fg_value, value->length);
        for (size_t i = 0; items && i < value->length; i++) {
            items[i] = write_value(to, &value->items[i]);
        }
        result.items = items;
    }
    return result;
}

static fg_value write_factor(const writer *to) {
    const fg_value *given = &fg_factor_origin(to->factor)->declaration;
    fg_builder record = fg_build(to->arena, given->length + 1);
    for (size_t i = 0; i < given->length; i++) {
        if (!to->resized || strcmp(given->keys[i], "folded") != 0) {
            fg_put(&record, given->keys[i], write_value(to, &given->items[i]));
        }
    }
    if (to->resized && to->factor->folded > 0) {
        fg_put(&record, "folded", fg_number((double)to->factor->folded));
    }
    return to->arena->status == FG_OK ? fg_built_record(&record) : (fg_value){.kind = FG_RECORD};
}

fg_value fg_restate_declaration(const fg_graph *graph, const fg_factor *factor, fg_arena *arena) {
    return write_factor(&(writer){graph, factor, arena, .resized = true});
}

fg_value fg_factor_declaration(const fg_graph *graph, const fg_factor *factor, fg_arena *arena) {
    for (int i = 0; i < factor->argument_count; i++) {
        if (factor->arguments[i].reference.listed) {
            return write_factor(
                &(writer){graph, factor, arena, fg_factor_origin(factor) != factor, true});
        }
    }
    return factor->declaration;
}
