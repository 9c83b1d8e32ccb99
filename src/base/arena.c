#include "factord/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/growth.h"
#include "base/memory.h"

enum {
    FIRST_BLOCK = 1024 - 24, /* with its header, the most that malloc serves from its caches */
    LARGEST_BLOCK = 256 << 10,
    WIDE_PIECE = 256,
    WIDE_ALIGNMENT = 64,
    ALIGNMENT = 8,
    SHORT_TEXT = 256, /* is formatted once, not measured first */
#ifdef __SANITIZE_ADDRESS__
    GAP = 16, /* left poisoned after each piece, so that overruns show */
#else
    GAP = 0,
#endif
};

struct fg_arena_block {
    struct fg_arena_block *older;
    fg_budget *budget;
    size_t bytes;
};

void fg_arena_init(fg_arena *arena, fg_context *context) {
    *arena = (fg_arena){.error = &context->error, .budget = context->budget};
}

void fg_arena_init_frugal(fg_arena *arena, fg_context *context, void *room, size_t bytes) {
    fg_arena_init(arena, context);
    arena->frugal = true;
    arena->next = room;
    arena->end = arena->next + bytes;
}

void fg_arena_free_blocks(struct fg_arena_block *blocks) {
    while (blocks) {
        struct fg_arena_block *block = blocks;
        blocks = block->older;
        ASAN_UNPOISON_MEMORY_REGION(block, block->bytes);
        fg_deallocate(block->budget, block, block->bytes);
    }
}

void fg_arena_free(fg_arena *arena) {
    fg_arena_free_blocks(arena->blocks);
    *arena = (fg_arena){.error = arena->error, .budget = arena->budget};
}

/* What to ask of the budget for so many more bytes. If the arena could not fit even alone, that is
 * all of it, so that the call is not told to retry. */
static size_t to_ask(const fg_arena *arena, size_t more) {
    const size_t total = fg_add_sizes(arena->bytes, more);
    return total > fg_budget_limit(arena->budget) ? total : more;
}

/* The start of a new block's free part, which has `room` bytes. */
static char *add_block(fg_arena *arena, size_t room) {
    const size_t bytes = fg_add_sizes(room, sizeof(struct fg_arena_block));
    struct fg_arena_block *block = fg_allocate(arena->budget, to_ask(arena, bytes), arena->error);
    if (!block) {
        arena->status = arena->error->status;
        return NULL;
    }
    *block = (struct fg_arena_block){arena->blocks, arena->budget, bytes};
    arena->blocks = block;
    arena->bytes += bytes;
    ASAN_POISON_MEMORY_REGION(block + 1, room);
    return (char *)(block + 1);
}

void fg_arena_clear(fg_arena *arena) {
    if (!arena->blocks) {
        return;
    }
    const size_t room = arena->bytes - sizeof *arena->blocks;
    char *start = (char *)(arena->blocks + 1);
    if (arena->blocks->older) {
        fg_arena_free(arena);
        start = add_block(arena, room);
    }
    if (start) {
        ASAN_POISON_MEMORY_REGION(start, room);
        arena->next = start;
        arena->end = start + room;
    }
}

static size_t padding(const char *at, size_t alignment) {
    return -(uintptr_t)at & (alignment - 1);
}

static char *take_from_new_block(fg_arena *arena, size_t bytes, size_t alignment) {
    const size_t usual = fg_min_size(FIRST_BLOCK + 3 * arena->bytes, LARGEST_BLOCK);
    const size_t needed = fg_add_sizes(bytes, alignment - ALIGNMENT + GAP);
    const bool alone = arena->frugal || needed > usual / 2;
    char *start = add_block(arena, alone ? needed : usual);
    if (!start) {
        return NULL;
    }
    char *piece = start + padding(start, alignment);
    if (!alone) {
        arena->next = piece + bytes + GAP;
        arena->end = start + usual;
    }
    return piece;
}

void *fg_arena_take(fg_arena *arena, size_t count, size_t size) {
    if (arena->status != FG_OK) {
        return NULL;
    }
    const size_t bytes = fg_multiply_sizes(count, size);
    const size_t alignment = bytes >= WIDE_PIECE ? WIDE_ALIGNMENT : ALIGNMENT;
    const size_t skipped = padding(arena->next, alignment);
    char *piece;
    if (arena->next && fg_add_sizes(bytes, skipped + GAP) <= (size_t)(arena->end - arena->next)) {
        piece = arena->next + skipped;
        arena->next = piece + bytes + GAP;
    } else if (!(piece = take_from_new_block(arena, bytes, alignment))) {
        return NULL;
    }
    ASAN_UNPOISON_MEMORY_REGION(piece, bytes);
    return piece;
}

void *fg_arena_zeros(fg_arena *arena, size_t count, size_t size) {
    void *piece = fg_arena_take(arena, count, size);
    return piece ? memset(piece, 0, count * size) : NULL;
}

void *fg_arena_copy(fg_arena *arena, const void *items, size_t count, size_t size) {
    void *piece = fg_arena_take(arena, count, size);
    return piece && count > 0 ? memcpy(piece, items, count * size) : piece;
}

char *fg_arena_text(fg_arena *arena, const char *text, size_t length) {
    char *copy = fg_arena_take(arena, fg_add_sizes(length, 1), 1);
    if (copy) {
        memcpy(copy, text, length);
        copy[length] = '\0';
    }
    return copy;
}

char *fg_arena_join(fg_arena *arena, const char *head, const char *tail) {
    const size_t tail_bytes = strlen(tail) + 1;
    char *text = fg_arena_take(arena, strlen(head) + tail_bytes, 1);
    if (text) {
        memcpy(stpcpy(text, head), tail, tail_bytes);
    }
    return text;
}

char *fg_arena_printf(fg_arena *arena, const char *format, ...) {
    char draft[SHORT_TEXT];
    va_list arguments;
    va_start(arguments, format);
    const size_t bytes = (size_t)vsnprintf(draft, sizeof draft, format, arguments) + 1;
    va_end(arguments);
    if (bytes <= sizeof draft) {
        return fg_arena_copy(arena, draft, bytes, 1);
    }
    char *text = fg_arena_take(arena, bytes, 1);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, bytes, format, arguments);
        va_end(arguments);
    }
    return text;
}

void *fg_arena_grow(fg_arena *arena, void *items, size_t *capacity, size_t needed, size_t size) {
    if (items && needed <= *capacity) {
        return items;
    }
    const size_t wider = fg_max_size(needed, fg_multiply_sizes(*capacity, 2));
    void *moved = fg_arena_take(arena, wider, size);
    if (moved) {
        if (items) {
            memcpy(moved, items, *capacity * size);
        }
        *capacity = wider;
    }
    return moved;
}

/* For a piece that has a block to itself. */
static char *lengthen(fg_arena *arena, const char *piece, size_t more) {
    struct fg_arena_block **link = &arena->blocks;
    while ((uintptr_t)piece - (uintptr_t)*link >= (*link)->bytes) {
        link = &(*link)->older;
    }
    const ptrdiff_t offset = piece - (const char *)*link;
    ASAN_UNPOISON_MEMORY_REGION(*link, (*link)->bytes);
    struct fg_arena_block *block =
        fg_reallocate(arena->budget, *link, (*link)->bytes, to_ask(arena, more), arena->error);
    if (!block) {
        arena->status = arena->error->status;
        return NULL;
    }
    *link = block;
    block->bytes += more;
    arena->bytes += more;
    return (char *)block + offset;
}

void *fg_arena_regrow(fg_arena *arena, void *items, size_t *capacity, size_t needed, size_t size) {
    if (items && needed <= *capacity) {
        return items;
    }
    if (!items || *capacity * size <= LARGEST_BLOCK || arena->status != FG_OK) {
        return fg_arena_grow(arena, items, capacity, needed, size);
    }
    const size_t more = fg_max_size(needed - *capacity, *capacity);
    void *longer = lengthen(arena, items, fg_multiply_sizes(more, size));
    *capacity += longer ? more : 0;
    return longer;
}
