#include "graph/room.h"

#include <string.h>

#include "base/memory.h"

enum { ALIGNMENT = 8, WIDE_PIECE = 256, WIDE_ALIGNMENT = 64, LARGEST_PIECE = 2048 };

static size_t room_for_piece(size_t bytes) {
    const size_t padding = bytes >= WIDE_PIECE ? WIDE_ALIGNMENT - ALIGNMENT : -bytes % ALIGNMENT;
    return bytes <= LARGEST_PIECE ? bytes + padding : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as one declaration */
size_t fg_room_for(const fg_value *value) {
    if (value->kind == FG_TEXT) {
        return room_for_piece(strlen(value->text) + 1);
    }
    if (value->kind == FG_TENSOR) {
        return (size_t)value->rank * sizeof(size_t) +
               room_for_piece(fg_shape_size(value->rank, value->shape) * sizeof(double));
    }
    const size_t length = value->kind == FG_LIST || value->kind == FG_RECORD ? value->length : 0;
    size_t room = room_for_piece(length * sizeof(fg_value));
    for (size_t i = 0; i < length; i++) {
        room += fg_room_for(&value->items[i]);
        if (value->kind == FG_RECORD) {
            room += sizeof(char *) + room_for_piece(strlen(value->keys[i]) + 1);
        }
    }
    return room;
}

void *fg_shared_with_room(fg_context *context, size_t bytes, size_t arena_offset, size_t room,
                          void (*finish)(void *object)) {
    char *object = fg_shared_new(context, bytes + room, finish);
    if (object) {
        fg_arena *arena = (fg_arena *)(object + arena_offset);
        fg_arena_init(arena, context);
        arena->next = object + bytes;
        arena->end = arena->next + room;
    }
    return object;
}
