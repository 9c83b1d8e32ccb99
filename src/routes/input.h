/* A request's arguments, as one record: the fields of its body, and its query's parameters.
 *
 * A parameter becomes a number, a boolean, a list (split at commas) or a text, according to its
 * name. Lists of names end with NULL. Every route also takes `deadline_ms`, which is seen to here
 * and left out of the record. */
#ifndef ROUTES_INPUT_H
#define ROUTES_INPUT_H

#include "factord/formats.h"
#include "service/call.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Refuses fields that are not known, unless that is NULL. No body counts as an empty record. */
fg_status input_read(call *self, const char *const *known, fg_value *input);

/* The same, but `variables` and `factors` may come packed (base/packing.h). */
fg_status input_read_edit(call *self, const char *const *known, fg_value *input);

/* For a route that takes no arguments. */
fg_status input_read_none(call *self);

/* Leaves the body alone. */
fg_status input_read_query(call *self, const char *const *known, fg_value *input);

/* Like input_read, but the body may instead be a file of data (text/csv, or ?format=), which then
 * becomes the `data`, or the `cases`, of the record. */
fg_status input_read_data(call *self, const char *const *known, fg_value *input);
fg_status input_read_cases(call *self, const char *const *known, fg_value *input);

/* The `format` parameter; NULL if that is absent or "json". */
const char *input_format(const call *self);

fg_file input_file(const call *self);

/* The record less those fields. A failure shows in the arena's status. */
fg_value input_without(fg_arena *arena, const fg_value *input, const char *const *names);

/* For a value that was wrapped in a record under this key: takes the key off the pointer of an
 * error, if status is one, and returns status. */
fg_status input_unwrap_error(fg_error *error, const char *key, fg_status status);

/* Reads `continuous`, which only a job may be. */
fg_status input_read_continuous(call *self, const fg_value *input);

#endif
