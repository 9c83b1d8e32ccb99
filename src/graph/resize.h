/* Plates with more rows or fewer, made without binding the factor again. Private to this folder.
 *
 * A resized factor borrows all that does not depend on its rows from the one that was bound, so its
 * cost follows its arguments and the rows that are added, not the rows that it has. Start a copy,
 * change its arguments, and finish it, which pins its references. */
#ifndef FG_GRAPH_RESIZE_H
#define FG_GRAPH_RESIZE_H

#include "graph/binder.h"
#include "graph/strip.h"

typedef struct {
    fg_factor factor; /* first, so that a pointer to it is one to the shared object */
    fg_arena arena;
    fg_argument *arguments;
    fg_strip *rows; /* by argument: the numbers of an `each`, or the elements of a list */
} fg_resized;

/* Whether the argument has something of its own for each row. */
static inline bool fg_runs_along(const fg_argument *argument) {
    return argument->source == FG_FROM_EACH || (argument->source == FG_FROM_VARIABLE &&
                                                !argument->reference.single && !argument->by_state);
}

/* Whether that is spelled out row by row, so that more rows have to be given. */
static inline bool fg_is_spelled_out(const fg_argument *argument) {
    return fg_runs_along(argument) &&
           (argument->source == FG_FROM_EACH || argument->reference.listed);
}

/* Whether it stands by itself in the declaration, and is not spelled inside a formula's text. */
static inline bool fg_can_rewrite(const fg_factor *factor, const fg_argument *argument) {
    return !argument->in_formula || fg_alias_of(factor, argument);
}

/* Rows first to end, with the references as they were. The caller releases *copy, even on failure.
 */
fg_status fg_resize_start(fg_context *context, const fg_factor *factor, size_t first, size_t end,
                          fg_resized **copy);

/* Adds rows to an argument that is spelled out: numbers, or elements. */
fg_status fg_resize_add_numbers(fg_context *context, fg_resized *copy, int argument, size_t rows,
                                double **added);
fg_status fg_resize_add_elements(fg_context *context, fg_resized *copy, int argument,
                                 const fg_variable *variable, const fg_reference *elements);

/* Carries a reference over to a variable that has lost `dropped` elements from its start. False
 * in *fits if it refers to one of them. */
fg_status fg_resize_shift(fg_context *context, fg_resized *copy, int argument, size_t dropped,
                          bool *fits);

/* Rewrites the references that count from an array's end, so that they stay put as it grows. */
fg_status fg_resize_finish(fg_context *context, const fg_graph *graph, fg_resized *copy);

#endif
