#include "base/packing.h"

#include <string.h>

#include "base/codec.h"
#include "base/growth.h"
#include "base/memory.h"

enum { BATCH_ITEMS = 128, BUFFER_BYTES = 4096 };

typedef struct {
    fg_arena *arena;
    char *bytes;
    size_t size, capacity, most_bytes;
} pile;

static fg_status pile_up(void *user, const char *bytes, size_t length) {
    pile *onto = user;
    if (length > onto->most_bytes - onto->size) {
        return FG_DECLINED;
    }
    onto->bytes =
        fg_arena_regrow(onto->arena, onto->bytes, &onto->capacity, onto->size + length, 1);
    FG_TRY(onto->arena->status);
    memcpy(onto->bytes + onto->size, bytes, length);
    onto->size += length;
    return FG_OK;
}

fg_status fg_pack(fg_context *context, size_t length, fg_batch_maker *make, void *user,
                  size_t most_bytes, fg_arena *arena, fg_value *packed) {
    char buffer[BUFFER_BYTES];
    pile whole = {.arena = arena, .most_bytes = most_bytes};
    fg_byte_sink sink = {
        .buffer = buffer, .capacity = sizeof buffer, .spill = pile_up, .user = &whole};
    for (size_t first = 0; first < length; first += BATCH_ITEMS) {
        fg_arena scratch;
        fg_arena_init(&scratch, context);
        fg_value batch;
        fg_status status =
            make(user, first, fg_min_size(length - first, BATCH_ITEMS), &scratch, &batch);
        status = status == FG_OK ? fg_encode(&batch, &sink, &context->error) : status;
        fg_arena_free(&scratch);
        FG_TRY(status);
    }
    FG_TRY(pile_up(&whole, buffer, sink.buffered));
    *packed = (fg_value){
        .kind = FG_PACKED, .length = length, .bytes = whole.bytes, .byte_count = whole.size};
    return FG_OK;
}

fg_status fg_first_batch(const fg_value *value, fg_arena *arena, fg_value *batch) {
    *batch = *value;
    return value->kind == FG_PACKED ? fg_decode_batch(value, &(size_t){0}, arena, batch) : FG_OK;
}

static fg_status visit_list(fg_error *error, const fg_value *list, size_t *index,
                            fg_item_visitor *visit, void *user) {
    for (size_t i = 0; i < list->length; i++, ++*index) {
        FG_TRY(fg_in_item(error, *index, visit(user, &list->items[i])));
    }
    return FG_OK;
}

fg_status fg_visit_items(fg_context *context, const fg_value *value, fg_item_visitor *visit,
                         void *user) {
    size_t index = 0;
    if (value->kind != FG_PACKED) {
        return value->kind == FG_LIST ? visit_list(&context->error, value, &index, visit, user)
                                      : visit(user, value);
    }
    for (size_t at = 0; at < value->byte_count;) {
        fg_arena scratch;
        fg_arena_init(&scratch, context);
        fg_value batch;
        fg_status status = fg_decode_batch(value, &at, &scratch, &batch);
        if (status == FG_OK) {
            status = visit_list(&context->error, &batch, &index, visit, user);
        }
        fg_arena_free(&scratch);
        FG_TRY(status);
    }
    return FG_OK;
}
