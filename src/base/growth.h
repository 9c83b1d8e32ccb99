/* Growing large arrays where they lie, so that they are neither copied nor left behind. */
#ifndef FG_BASE_GROWTH_H
#define FG_BASE_GROWTH_H

#include "factord/arena.h"

/* Lengthens what fg_allocate gave. On failure it gives NULL, and the memory is as it was. */
void *fg_reallocate(fg_budget *budget, void *memory, size_t bytes, size_t more, fg_error *error);

/* As fg_arena_grow, for items that nothing else points into and that need be aligned only to 8. */
void *fg_arena_regrow(fg_arena *arena, void *items, size_t *capacity, size_t needed, size_t size);

#endif
