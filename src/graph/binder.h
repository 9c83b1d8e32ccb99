/* The state of binding one factor. Private to this folder. */
#ifndef FG_GRAPH_BINDER_H
#define FG_GRAPH_BINDER_H

#include "graph/revision.h"

/* Refuses rows of a constant that its channel does not allow, and copies the others to `kept`. */
fg_status fg_admit_numbers(fg_context *context, const fg_channel *channel, const double *numbers,
                           size_t count, double *kept);

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    fg_factor *factor;
    fg_arena arena; /* the factor's own */
    fg_arena scratch;
    fg_argument *arguments;
    const char *sized_by; /* the channel that set the plate's size, or NULL */

    fg_argument *inputs; /* of formulas; they will follow the channels' own arguments */
    size_t input_count, input_capacity;
    int first_input;
} fg_binder;

/* What an argument's `formula` points into. */
typedef struct {
    fg_formula formula;
    const struct fg_wording *wording;
} fg_worded_formula;

/* How a formula was written: its text, and what each name in its `with` stands for. */
typedef struct fg_wording {
    const char *text;
    struct fg_binding *bindings;
    size_t count;
} fg_wording;

/* Stands for one of these three. */
typedef struct fg_binding {
    const char *name;
    int argument;              /* one of the factor's, unless it is 0 */
    const fg_wording *formula; /* or else another formula, unless it is NULL */
    const char *array;         /* or else an array, of which the text picks elements */
} fg_binding;

static inline const fg_wording *fg_wording_of(const fg_argument *formula) {
    return ((const fg_worded_formula *)formula->formula)->wording;
}

/* bind_argument.c: a reference, and whatever a numeric channel takes. */
fg_status fg_bind_variable(fg_binder *to, const fg_value *value, fg_argument *argument);
fg_status fg_bind_numbers(fg_binder *to, const fg_value *value, fg_argument *argument);

/* Sets rank, shape and size. A failure shows in the arena's status. */
void fg_bind_shape(fg_binder *to, int rank, const size_t *shape, fg_argument *argument);

/* bind_formula.c */
fg_status fg_bind_formula(fg_binder *to, const fg_value *record, fg_argument *argument);
fg_status fg_adopt_inputs(fg_binder *to);

/* An argument's name in a formula's `with`, or NULL. */
const char *fg_alias_of(const fg_factor *factor, const fg_argument *argument);

/* Whether a subscript on a name with this value picks elements, not components: an array of scalars
 * has none. */
bool fg_subscript_picks_elements(const fg_graph *graph, const fg_value *value);

#endif
