/* A pass over the tokens of a JSON text, ahead of cJSON.
 *
 * It refuses the tokens that cJSON would accept or cut short though they are not JSON. And since a
 * tree of cJSON's takes ten times the memory of its text, it takes out the nests of numbers, and
 * finds the arrays and objects that are better parsed an item at a time. How the tokens of the
 * outline that is left fit together is not judged here. */
#ifndef WIRE_SCAN_H
#define WIRE_SCAN_H

#include "factord/arena.h"

/* A rectangular nest of lists of numbers and nulls; or an empty list, whose shape is {0}; or, with
 * rank 0, a number that is too long for cJSON. */
typedef struct {
    const char *start, *end; /* in the text */
    int rank;
    const size_t *shape;
} wire_nest;

/* An array or object with many values in it, at any depth. */
typedef struct {
    size_t offset; /* of its opening bracket, in the outline */
    size_t length; /* its items, to judge by its commas */
} wire_container;

typedef struct {
    const char *text; /* each [] in it stands for the next of the nests */
    size_t length;
    size_t values; /* keys count as values */
    const wire_nest *nests;
    size_t nest_count;
    const wire_container *large; /* in the order of the text */
    size_t large_count;
    const char *source; /* the text that was scanned */
} wire_outline;

/* The outline borrows from the text and from the arena. */
fg_status wire_scan(fg_context *context, const char *text, size_t length, fg_arena *arena,
                    wire_outline *outline);

/* Fails as FG_MALFORMED, with the source's line and column for outline->text[offset]. */
fg_status wire_refuse_syntax(const wire_outline *outline, size_t offset, const char *fault,
                             fg_error *error);

#endif
