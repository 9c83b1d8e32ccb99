/* The edit that a model file becomes, built one declaration at a time with the line of each.
 * A failure to allocate shows in the arena's status, which fg_outline_finish returns. */
#ifndef FG_FORMATS_OUTLINE_H
#define FG_FORMATS_OUTLINE_H

#include "factord/formats.h"

typedef struct {
    fg_builder list;
    long *lines;
} fg_declarations;

typedef struct {
    fg_arena *arena;
    fg_declarations variables, factors;
    fg_builder data;
} fg_outline;

/* With room for this many declarations of each kind, and no more. */
fg_outline fg_outline_in(fg_arena *arena, size_t variables, size_t factors);

/* A record of `count` fields, which borrows its keys. */
void fg_outline_add(fg_declarations *declarations, const char *const *keys, const fg_value *values,
                    size_t count, long line);

/* `states` is their number, or a list of labels. */
void fg_outline_discrete(fg_outline *outline, const char *name, fg_value states, long line);

/* `given` has a name for each axis of the tensor but the last, and `over` for every axis. A table
 * is named after its child. */
void fg_outline_table(fg_outline *outline, const char *child, const fg_value *given, fg_value probs,
                      long line);
void fg_outline_potential(fg_outline *outline, const char *name, const fg_value *over,
                          fg_value values, long line);

fg_status fg_outline_finish(fg_outline *outline, fg_imported *model);

/* Scales each row to a sum of one, unless one of them misses that by more than `tolerance`, or is
 * all zero. Then nothing changes, and the result is the first such row; otherwise it is `rows`. */
size_t fg_normalise_rows(double *table, size_t rows, size_t width, double tolerance);

#endif
