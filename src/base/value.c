/* Building, walking, comparing and copying documents. Recursion follows a document's nesting, which
 * whoever reads one from outside has bounded. */
#include "factord/value.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"

size_t fg_shape_size(int rank, const size_t *shape) {
    size_t size = 1;
    for (int axis = 0; axis < rank; axis++) {
        size = fg_multiply_sizes(size, shape[axis]);
    }
    return size;
}

fg_value fg_tensor(const double *numbers, int rank, const size_t *shape) {
    if (rank == 0) {
        return fg_number(numbers[0]);
    }
    return (fg_value){.kind = FG_TENSOR,
                      .rank = (short)rank,
                      .length = shape[0],
                      .numbers = numbers,
                      .shape = shape};
}

fg_value fg_stack(fg_arena *arena, const double *numbers, size_t count, int rank,
                  const size_t *shape) {
    size_t *stacked = FG_TAKE(arena, size_t, (size_t)rank + 1);
    if (!stacked) {
        return fg_null();
    }
    stacked[0] = count;
    for (int axis = 0; axis < rank; axis++) {
        stacked[axis + 1] = shape[axis];
    }
    return fg_tensor(numbers, rank + 1, stacked);
}

fg_builder fg_build(fg_arena *arena, size_t expected) {
    return (fg_builder){
        .arena = arena, .items = FG_TAKE(arena, fg_value, expected), .capacity = expected};
}

void fg_push(fg_builder *list, fg_value value) {
    fg_value *items =
        fg_arena_grow(list->arena, list->items, &list->capacity, list->length + 1, sizeof *items);
    if (items) {
        list->items = items;
        items[list->length++] = value;
    }
}

/* Makes room for one more field. The keys have the capacity of the items, once there are any. */
static bool widen_record(fg_builder *record) {
    size_t key_capacity = record->capacity;
    record->items = fg_arena_grow(record->arena, record->items, &record->capacity,
                                  record->length + 1, sizeof *record->items);
    record->keys = record->keys ? fg_arena_grow(record->arena, record->keys, &key_capacity,
                                                record->capacity, sizeof *record->keys)
                                : FG_TAKE(record->arena, const char *, record->capacity);
    if (!record->items || !record->keys) {
        *record = (fg_builder){.arena = record->arena};
        return false;
    }
    return true;
}

void fg_put(fg_builder *record, const char *key, fg_value value) {
    if ((record->keys && record->length < record->capacity) || widen_record(record)) {
        record->keys[record->length] = key;
        record->items[record->length++] = value;
    }
}

fg_value fg_built_record(const fg_builder *record) {
    return (fg_value){
        .kind = FG_RECORD, .length = record->length, .items = record->items, .keys = record->keys};
}

fg_value fg_built_list(const fg_builder *list) {
    return fg_list(list->items, list->length);
}

const fg_value *fg_field(const fg_value *record, const char *key) {
    for (size_t i = 0; record->kind == FG_RECORD && i < record->length; i++) {
        if (record->keys[i][0] == key[0] && strcmp(record->keys[i], key) == 0) {
            return &record->items[i];
        }
    }
    return NULL;
}

size_t fg_length(const fg_value *value) {
    return value->kind == FG_LIST || value->kind == FG_TENSOR ? value->length : 1;
}

fg_value fg_item(const fg_value *value, size_t index) {
    assert(index < fg_length(value));
    if (value->kind == FG_TENSOR) {
        const size_t size = fg_shape_size(value->rank - 1, value->shape + 1);
        const fg_value item =
            fg_tensor(value->numbers + index * size, value->rank - 1, value->shape + 1);
        return item.kind == FG_NUMBER && isnan(item.number) ? fg_null() : item;
    }
    return value->kind == FG_LIST ? value->items[index] : *value;
}

bool fg_numbers_equal(size_t count, const double *a, const double *b) {
    for (size_t i = 0; i < count; i++) {
        if (a[i] != b[i] && !(isnan(a[i]) && isnan(b[i]))) {
            return false;
        }
    }
    return true;
}

static bool items_equal(const fg_value *a, const fg_value *b) {
    for (size_t i = 0; i < a->length; i++) {
        const bool in_step = a->kind == FG_LIST || strcmp(a->keys[i], b->keys[i]) == 0;
        const fg_value *twin = in_step ? &b->items[i] : fg_field(b, a->keys[i]);
        if (!twin || !fg_value_equal(&a->items[i], twin)) {
            return false;
        }
    }
    return true;
}

bool fg_value_equal(const fg_value *a, const fg_value *b) {
    if (a->kind != b->kind) {
        return false;
    }
    switch (a->kind) {
    case FG_NULL:
        return true;
    case FG_BOOLEAN:
        return a->truth == b->truth;
    case FG_NUMBER:
        return fg_numbers_equal(1, &a->number, &b->number);
    case FG_TEXT:
        return strcmp(a->text, b->text) == 0;
    case FG_TENSOR:
        return a->rank == b->rank &&
               memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0 &&
               fg_numbers_equal(fg_shape_size(a->rank, a->shape), a->numbers, b->numbers);
    case FG_PACKED:
        return a->byte_count == b->byte_count && memcmp(a->bytes, b->bytes, a->byte_count) == 0;
    case FG_LIST:
    case FG_RECORD:
        break;
    }
    return a->length == b->length && items_equal(a, b);
}

static fg_value copy_items(fg_arena *arena, const fg_value *value) {
    const bool keyed = value->kind == FG_RECORD;
    fg_value *items = FG_TAKE(arena, fg_value, value->length);
    const char **keys = keyed ? FG_TAKE(arena, const char *, value->length) : NULL;
    for (size_t i = 0; i < value->length && arena->status == FG_OK; i++) {
        items[i] = fg_value_copy(arena, &value->items[i]);
        if (keyed) {
            keys[i] = fg_arena_text(arena, value->keys[i], strlen(value->keys[i]));
        }
    }
    return (fg_value){.kind = value->kind, .length = value->length, .items = items, .keys = keys};
}

fg_value fg_value_copy(fg_arena *arena, const fg_value *value) {
    fg_value copy = *value;
    if (value->kind == FG_TEXT) {
        copy.text = fg_arena_text(arena, value->text, strlen(value->text));
    } else if (value->kind == FG_TENSOR) {
        copy.shape = fg_arena_copy(arena, value->shape, (size_t)value->rank, sizeof(size_t));
        copy.numbers = fg_arena_copy(arena, value->numbers,
                                     fg_shape_size(value->rank, value->shape), sizeof(double));
    } else if (value->kind == FG_LIST || value->kind == FG_RECORD) {
        copy = copy_items(arena, value);
    } else if (value->kind == FG_PACKED) {
        copy.bytes = fg_arena_copy(arena, value->bytes, value->byte_count, 1);
    }
    return arena->status == FG_OK ? copy : fg_null();
}
