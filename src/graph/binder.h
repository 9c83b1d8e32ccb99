/* The state of binding one factor. Private to this folder. */
#ifndef FG_GRAPH_BINDER_H
#define FG_GRAPH_BINDER_H

#include "graph/revision.h"
#include "graph/strip.h"

/* A factor, with all that it owns. */
typedef struct {
    fg_factor factor; /* first, so that a pointer to it is one to the shared object */
    fg_arena arena;

    /* NULL unless it was resized (resize.h). */
    const fg_factor *origin;
    fg_argument *arguments;
    fg_strip *rows; /* by argument: the numbers of an `each`, or the elements of a list */
} fg_bound;

/* With room (room.h) for its arena. NULL if memory runs out. */
fg_bound *fg_bound_new(fg_context *context, size_t room);

/* The factor as it was bound, which is the same however it has been resized since. */
const fg_factor *fg_factor_origin(const fg_factor *factor);

/* Refuses rows of a constant that its channel does not allow, and reads any nulls that it does. */
fg_status fg_admit_numbers(fg_context *context, const fg_factor *factor, fg_arena *arena,
                           fg_argument *argument, size_t rows);

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    fg_factor *factor;
    fg_arena *arena; /* the factor's own */
    fg_arena scratch;
    fg_argument *arguments;
    const char *sized_by; /* the channel that set the plate's size, or NULL */

    fg_argument *inputs; /* of formulas; they will follow the channels' own arguments */
    size_t input_count, input_capacity;
    int first_input;
} fg_binder;

/* bind.c: whatever a numeric channel takes. */
fg_status fg_bind_numbers(fg_binder *to, const fg_value *value, fg_argument *argument);

/* bind_formula.c */
fg_status fg_bind_formula(fg_binder *to, const fg_value *record, fg_argument *argument);
fg_status fg_adopt_inputs(fg_binder *to);

/* Whether a subscript on a name with this value picks elements, not components: an array of scalars
 * has none. */
bool fg_subscript_picks_elements(const fg_graph *graph, const fg_value *value);

#endif
