/* A graph may have a million variables and factors, each a shared object with an arena. So the
 * object is made with room behind it for what it will copy from its declaration, and its arena
 * starts there: one allocation, with little to spare. Private to this folder. */
#ifndef FG_GRAPH_ROOM_H
#define FG_GRAPH_ROOM_H

#include "factord/value.h"

/* What a copy of the value takes from an arena, less the pieces that get blocks of their own. */
size_t fg_room_for(const fg_value *value);

/* As fg_shared_new, for an object whose arena is `arena_offset` bytes into it. */
void *fg_shared_with_room(fg_context *context, size_t bytes, size_t arena_offset, size_t room,
                          void (*finish)(void *object));

#endif
