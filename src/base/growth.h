/* Growing a large array in an arena without leaving its earlier copies behind. */
#ifndef FG_BASE_GROWTH_H
#define FG_BASE_GROWTH_H

#include "factord/arena.h"

/* As fg_arena_grow, for items that nothing else points into: their old place may be given back. */
void *fg_arena_regrow(fg_arena *arena, void *items, size_t *capacity, size_t needed, size_t size);

#endif
