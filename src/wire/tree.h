/* cJSON's parser, with its memory taken from an arena. Any thread may call it. */
#ifndef WIRE_TREE_H
#define WIRE_TREE_H

#include <cJSON.h>

#include "factord/arena.h"

/* The tree of the value that the text starts with, which goes with the arena and is never given to
 * cJSON_Delete. *used is where the value ends or, if this gives NULL, where the syntax is wrong;
 * unless the arena's status shows that memory ran out. */
const cJSON *wire_tree(fg_arena *arena, const char *text, size_t length, size_t *used);

#endif
