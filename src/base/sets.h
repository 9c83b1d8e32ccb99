/* Disjoint sets, as an array of parents. Under fg_sets_join, a set's root is its smallest member.
 */
#ifndef FG_BASE_SETS_H
#define FG_BASE_SETS_H

#include <stdint.h>

#include "factord/arena.h"

/* Each of `count` members in a set of its own, or NULL if the arena fails. */
static inline uint32_t *fg_sets_new(fg_arena *arena, size_t count) {
    uint32_t *parents = FG_TAKE(arena, uint32_t, count);
    for (size_t i = 0; parents && i < count; i++) {
        parents[i] = (uint32_t)i;
    }
    return parents;
}

static inline uint32_t fg_sets_root(uint32_t *parents, uint32_t member) {
    while (parents[member] != member) {
        member = parents[member] = parents[parents[member]];
    }
    return member;
}

static inline void fg_sets_join(uint32_t *parents, uint32_t a, uint32_t b) {
    a = fg_sets_root(parents, a);
    b = fg_sets_root(parents, b);
    parents[a > b ? a : b] = a > b ? b : a;
}

#endif
