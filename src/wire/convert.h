/* From cJSON's trees of an outline (scan.h), taken in the order of the text, to documents. */
#ifndef WIRE_CONVERT_H
#define WIRE_CONVERT_H

#include <cJSON.h>

#include "wire/array.h"
#include "wire/scan.h"

enum { WIRE_RECENT_KEYS = 6 };

typedef struct {
    const char *const *keys;
    size_t count;
} wire_keys;

typedef struct {
    fg_context *context;
    fg_arena *arena;   /* of the document */
    fg_arena *scratch; /* for what is needed only during a call */
    wire_data data;    /* its bytes are NULL unless the body is binary */
    const wire_nest *next_nest;

    /* These start zeroed. A record shares the keys of a recent one that has the same. */
    wire_keys recent[WIRE_RECENT_KEYS];
    size_t key_lists; /* made so far */
} wire_converter;

/* Later values go in this arena, and share nothing with earlier ones. */
void wire_change_arena(wire_converter *from, fg_arena *arena);

/* The value borrows nothing from the tree. */
fg_status wire_convert(wire_converter *from, const cJSON *node, fg_value *value);

/* For a list, not empty, and a record that are put together from values converted one by one. */
fg_status wire_finish_list(const wire_converter *from, fg_value *list);
fg_status wire_check_distinct(const wire_converter *from, const char *const *keys, size_t count);

#endif
