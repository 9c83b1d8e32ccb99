/* Request bodies to documents. Any thread may call these.
 *
 * Only RFC 8259 JSON is accepted, with or without a byte order mark. Also refused, as FG_MALFORMED:
 * a key that appears twice in an object, \u0000, a number that no double can hold, and nesting past
 * WIRE_MAX_DEPTH. An error in the syntax gives the line and column, and any other a pointer.
 *
 * All the work is announced to fg_spend, and all the memory is charged to the budget, before it is
 * done or taken. */
#ifndef WIRE_JSON_H
#define WIRE_JSON_H

#include "factord/value.h"

enum { WIRE_MAX_DEPTH = 128 };

/* The text need not end with a NUL. The document borrows from the arena alone. */
fg_status wire_parse_json(fg_context *context, const char *text, size_t length, fg_arena *arena,
                          fg_value *document);

/* Reads json_length bytes of JSON followed by raw data, which {"dtype", "shape", "offset"} objects
 * in the JSON describe. The document borrows from the body as well: an f64 array whose address is a
 * multiple of 8 is not copied. Raw data may hold infinities. */
fg_status wire_parse_binary(fg_context *context, const char *body, size_t length,
                            size_t json_length, fg_arena *arena, fg_value *document);

/* As wire_parse_binary or, if json_length is 0, wire_parse_json, for a body that may declare many
 * variables and factors. Unless it is mostly raw data, long lists of those are packed, and the
 * document does not borrow from the body; *borrows says which. */
fg_status wire_parse_edit(fg_context *context, const char *body, size_t length, size_t json_length,
                          fg_arena *arena, fg_value *document, bool *borrows);

#endif
