/* Directed cycles among the nodes of a file's network. */
#ifndef FG_FORMATS_CYCLES_H
#define FG_FORMATS_CYCLES_H

#include <stdint.h>

#include "factord/arena.h"

#define FG_NO_NODE SIZE_MAX

/* A node's index-th parent, or FG_NO_NODE past its last. */
typedef size_t fg_parent_at(const void *network, size_t node, size_t index);

/* Finds a node that is its own ancestor, and its parent on that cycle; or else gives FG_NO_NODE for
 * both. Linear in the nodes and their parents. */
fg_status fg_find_cycle(const void *network, size_t count, fg_parent_at *parent_at, fg_arena *arena,
                        size_t *node, size_t *parent);

#endif
