/* Records of a fixed layout. Many of them can share one list of keys, unlike those of a builder. */
#ifndef FG_BASE_RECORD_H
#define FG_BASE_RECORD_H

#include "factord/value.h"

/* Copies the values and borrows the keys. A failure shows in the arena's status. */
static inline fg_value fg_record_of(fg_arena *arena, const char *const *keys,
                                    const fg_value *values, size_t count) {
    const fg_value *items = fg_arena_copy(arena, values, count, sizeof *values);
    return (fg_value){.kind = FG_RECORD, .length = items ? count : 0, .items = items, .keys = keys};
}

/* A record with this one field. */
static inline fg_value fg_record_with(fg_arena *arena, const char *key, fg_value value) {
    const char *const *keys = fg_arena_copy(arena, (const void *)&key, 1, sizeof key);
    return fg_record_of(arena, keys, &value, 1);
}

#endif
