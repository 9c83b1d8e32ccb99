/* Arrays that travel as raw little-endian, row-major data behind a JSON text. */
#ifndef WIRE_ARRAY_H
#define WIRE_ARRAY_H

#include "factord/value.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw arrays are used as they arrive");

/* Whether a record is meant as {"dtype", "shape", "offset"}, rightly filled in or not. */
bool wire_describes_array(const fg_value *record);

/* What follows the JSON of a binary body. */
typedef struct {
    const char *bytes;
    size_t length;
    bool lasts; /* as long as the document, which may then borrow from it */
} wire_data;

/* The array described, which borrows from the data where it can and from the arena otherwise. */
fg_status wire_read_array(fg_context *context, const fg_value *description, wire_data data,
                          fg_arena *arena, fg_value *array);

#endif
