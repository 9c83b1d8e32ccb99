#include "infer/bp/store/strands.h"

#include <stdlib.h>

#include "base/memory.h"

const fg_messages *fg_messages_retain(const fg_messages *messages) {
    return fg_retain(messages);
}

void fg_messages_release(const fg_messages *messages) {
    fg_release(messages);
}

static void finish(void *messages) {
    fg_arena_free(&((fg_messages *)messages)->arena);
}

fg_status fg_store_new(fg_context *context, fg_messages **made) {
    *made = fg_shared_new(context, sizeof **made, finish);
    if (!*made) {
        return context->error.status;
    }
    fg_arena_init(&(*made)->arena, context);
    return FG_OK;
}

fg_status fg_store_add_part(fg_messages *store, const double *numbers, size_t count) {
    store->parts = fg_arena_grow(&store->arena, store->parts, &store->part_capacity,
                                 store->part_count + 1, sizeof *store->parts);
    FG_TRY(store->arena.status);
    store->parts[store->part_count++] = (fg_store_part){numbers, count};
    return FG_OK;
}

fg_status fg_store_add_strand(fg_messages *store, fg_strand strand, uint32_t **elements) {
    store->strands = fg_arena_grow(&store->arena, store->strands, &store->strand_capacity,
                                   store->strand_count + 1, sizeof strand);
    const size_t listed = store->element_count + (strand.listed ? strand.count : 0);
    const size_t even = listed + listed % 2; /* to be saved as doubles */
    store->elements = fg_arena_grow(&store->arena, store->elements, &store->element_capacity, even,
                                    sizeof *store->elements);
    FG_TRY(store->arena.status);
    *elements = NULL;
    if (strand.listed) {
        strand.elements.first = (uint32_t)store->element_count;
        *elements = store->elements + store->element_count;
        store->elements[even - 1] = 0;
        store->element_count = even;
    }
    strand.part = (uint32_t)store->part_count - 1;
    store->strands[store->strand_count++] = strand;
    return FG_OK;
}

static int compare(const void *left, const void *right) {
    const fg_strand *a = left;
    const fg_strand *b = right;
    if (a->key != b->key) {
        return a->key < b->key ? -1 : 1;
    }
    return a->first_row < b->first_row ? -1 : a->first_row > b->first_row;
}

void fg_store_seal(fg_messages *store) {
    if (store->strand_count > 0) {
        qsort(store->strands, store->strand_count, sizeof *store->strands, compare);
    }
}

const fg_strand *fg_store_find(const fg_messages *store, uint64_t key, uint32_t row) {
    size_t low = 0;
    for (size_t high = store->strand_count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const fg_strand *at = &store->strands[middle];
        if (at->key < key || (at->key == key && at->first_row + at->count <= row)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < store->strand_count && store->strands[low].key == key ? &store->strands[low]
                                                                       : NULL;
}

/* Strands, keys and messages outlive the process this way, so a change to any of them is one to the
 * format of the server's store. */
_Static_assert(sizeof(fg_strand) == 7 * sizeof(double), "a strand is saved as it is");

static void put_bytes(fg_builder *record, const char *key, const void *bytes, size_t length) {
    if (length > 0) {
        fg_put(record, key, fg_stack(record->arena, bytes, length / sizeof(double), 0, NULL));
    }
}

fg_value fg_messages_save(const fg_messages *messages, fg_arena *arena) {
    fg_builder parts = fg_build(arena, messages->part_count);
    for (size_t i = 0; i < messages->part_count; i++) {
        fg_builder part = fg_build(arena, 1);
        put_bytes(&part, "numbers", messages->parts[i].numbers,
                  messages->parts[i].count * sizeof(double));
        fg_push(&parts, fg_built_record(&part));
    }
    fg_builder saved = fg_build(arena, 5);
    fg_put(&saved, "sweeps", fg_number((double)messages->sweeps));
    fg_put(&saved, "cavities", fg_boolean(messages->holds_cavities));
    fg_put(&saved, "parts", fg_built_list(&parts));
    put_bytes(&saved, "strands", messages->strands, messages->strand_count * sizeof(fg_strand));
    put_bytes(&saved, "elements", messages->elements, messages->element_count * sizeof(uint32_t));
    return fg_built_record(&saved);
}

/* A copy of a tensor's bytes, as items of this size. There are none if the tensor is absent. */
static void *copy_items(const fg_value *record, const char *key, size_t size, fg_arena *arena,
                        size_t *count) {
    const fg_value *array = fg_field(record, key);
    const bool given = array && array->kind == FG_TENSOR;
    *count = given ? array->length * sizeof(double) / size : 0;
    return fg_arena_copy(arena, given ? array->numbers : NULL, *count, size);
}

static bool lies_within(const fg_messages *store, const fg_strand *strand) {
    const size_t reach = fg_add_sizes(fg_multiply_sizes(strand->count - 1, strand->pitch),
                                      fg_add_sizes(strand->start, strand->width));
    return strand->count > 0 && strand->count <= UINT32_MAX - strand->first_row &&
           strand->part < store->part_count && reach <= store->parts[strand->part].count &&
           (!strand->listed ||
            (size_t)strand->elements.first + strand->count <= store->element_count);
}

static fg_status restore_into(fg_error *error, const fg_value *saved, fg_messages *to) {
    FG_TRY(fg_require(error, saved, "parts"));
    const fg_value *parts = fg_field(saved, "parts");
    for (size_t i = 0; i < fg_length(parts); i++) {
        const fg_value part = fg_item(parts, i);
        size_t count;
        const double *numbers = copy_items(&part, "numbers", sizeof(double), &to->arena, &count);
        FG_TRY(fg_store_add_part(to, numbers, count));
    }
    to->strands = copy_items(saved, "strands", sizeof(fg_strand), &to->arena, &to->strand_count);
    to->elements = copy_items(saved, "elements", sizeof(uint32_t), &to->arena, &to->element_count);
    FG_TRY(to->arena.status);
    for (size_t i = 0; i < to->strand_count; i++) {
        if (!lies_within(to, &to->strands[i])) {
            return FG_FAIL(error, FG_INVALID,
                           "the saved messages are not where they are said to be");
        }
    }
    fg_store_seal(to);
    FG_TRY(fg_read_count(error, saved, "sweeps", 0, SIZE_MAX / 2, &to->sweeps));
    return fg_read_boolean(error, saved, "cavities", &to->holds_cavities);
}

fg_status fg_messages_restore(fg_context *context, const fg_value *saved, const fg_messages **to) {
    fg_messages *restored;
    FG_TRY(fg_store_new(context, &restored));
    const fg_status status = restore_into(&context->error, saved, restored);
    if (status == FG_OK) {
        *to = restored;
    } else {
        fg_release(restored);
    }
    return status;
}
