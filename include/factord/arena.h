/* Memory that is taken piece by piece and freed at once, charged to a context's budget. An arena
 * belongs to one thread at a time.
 *
 * A request that cannot be met returns NULL, fills in the context's error and sets `status`, which
 * then stays set. So take several pieces, and check once: FG_TRY(arena->status). */
#ifndef FACTORD_ARENA_H
#define FACTORD_ARENA_H

#include <stddef.h>

#include "factord/context.h"

typedef struct {
    fg_status status;
    bool frugal;     /* takes a block for each piece, with nothing to spare */
    fg_error *error; /* used only while taking, so a filled arena may outlive its context */
    fg_budget *budget;
    struct fg_arena_block *blocks;
    char *next, *end; /* the free part of the block that small pieces come from */
    size_t bytes;     /* held in all blocks */
} fg_arena;

/* Allocates nothing. */
void fg_arena_init(fg_arena *arena, fg_context *context);

/* For a few pieces, such as those of a small object that lives long. They go in the caller's room,
 * which is aligned to 8, and any that do not fit get blocks of just their size. The object need
 * keep no more of the arena than its `blocks`, for fg_arena_free_blocks. */
void fg_arena_init_frugal(fg_arena *arena, fg_context *context, void *room, size_t bytes);
void fg_arena_free_blocks(struct fg_arena_block *blocks);

/* Leaves the arena empty and usable. */
void fg_arena_free(fg_arena *arena);

/* The same between the turns of a loop, but it keeps room for as much again, in one block. Running
 * out of memory shows in its status. */
void fg_arena_clear(fg_arena *arena);

/* Room for count items, not NULL even for none. Pieces of 256 bytes or more are aligned to 64. */
void *fg_arena_take(fg_arena *arena, size_t count, size_t size);
void *fg_arena_zeros(fg_arena *arena, size_t count, size_t size);
void *fg_arena_copy(fg_arena *arena, const void *items, size_t count, size_t size);
char *fg_arena_text(fg_arena *arena, const char *text, size_t length); /* adds the NUL */
char *fg_arena_join(fg_arena *arena, const char *head, const char *tail);
char *fg_arena_printf(fg_arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Returns items, or a copy of them with room for at least `needed`, updating *capacity. */
void *fg_arena_grow(fg_arena *arena, void *items, size_t *capacity, size_t needed, size_t size);

#define FG_TAKE(arena, type, count) ((type *)fg_arena_take(arena, count, sizeof(type)))
#define FG_ZEROS(arena, type, count) ((type *)fg_arena_zeros(arena, count, sizeof(type)))

#endif
