/* The inside of a graph, for the engine's own layers. */
#ifndef FG_GRAPH_REVISION_H
#define FG_GRAPH_REVISION_H

#include "graph/factor.h"

/* How many of a reference's elements at a time lie side by side: all of them, or one. */
static inline size_t fg_run_length(const fg_reference *reference) {
    return !reference->index && reference->step == 1 ? reference->count : reference->count > 0;
}

/* The least element of a reference that has any, and one past the greatest. */
typedef struct {
    size_t first, end;
} fg_extent;
fg_extent fg_extent_of(const fg_reference *reference);

/* For a factor. An open start means index 0 even where that is folded away, and the first `folded`
 * elements of a slice are passed over. */
fg_status fg_reference_read_rows(fg_context *context, const fg_graph *graph, const fg_value *text,
                                 size_t folded, fg_arena *arena, fg_reference *reference);

/* Reads a list of indices, or one alone. */
fg_status fg_read_indices(fg_context *context, const fg_variable *variable, const fg_value *indices,
                          fg_arena *arena, fg_reference *reference);

/* Factors by id, oldest first. A removed factor leaves NULL in its slot. */
size_t fg_factor_slots(const fg_graph *graph);
const fg_factor *fg_factor_at(const fg_graph *graph, size_t id);
const fg_factor *fg_factor_named(const fg_graph *graph, const char *name); /* or NULL */

/* How many factors have this role, or this type. */
size_t fg_count_role(const fg_graph *graph, fg_role role);
size_t fg_count_type(const fg_graph *graph, const fg_factor_type *type);

/* A shared object, or NULL, that inference hands on from revision to revision. An edit inherits the
 * latest of its base's, which may not hold for it. Its own is set at most once. */
typedef struct {
    const void *inherited;
    const void *_Atomic own;
} fg_heirloom;
typedef enum { FG_CHECKPOINT, FG_TRACKER, FG_HEIRLOOM_KINDS } fg_heirloom_kind;

/* What inference has found out about this very revision: the one part of a graph that changes. */
typedef struct {
    _Atomic bool known;
    _Atomic double log_z; /* by the default query; NaN if it does not exist */

    /* The last approximation of it, and a fingerprint of that number with the options that gave it.
     * A pair that racing writers have torn apart matches no options. */
    _Atomic double estimate;
    _Atomic uint64_t estimate_seal;

    /* As the append that made this revision reported it, exact or not. */
    _Atomic bool reported;
    _Atomic double reported_log_z;

    const void
        *_Atomic listing; /* a shared object, or NULL: messages that are being paged through */

    bool is_shared; /* its edit was no what-if, so later revisions may follow from it */
    fg_heirloom heirlooms[FG_HEIRLOOM_KINDS];
} fg_graph_memo;
fg_graph_memo *fg_memo_of(const fg_graph *graph);

/* The revision's own, or else what it has inherited. `is_own` may be NULL. */
const void *fg_latest_heirloom(const fg_graph *graph, fg_heirloom_kind kind, bool *is_own);

/* Takes over the reference, and drops it if another thread was quicker. */
void fg_hand_on(const fg_graph *graph, fg_heirloom_kind kind, const void *object);

/* Shared objects that are derived from the variables and factors alone, and so serve all revisions
 * that differ only in data or parameters. Each is made when it is first sought, by a function that
 * may leave a new reference in *made even if it fails, and goes with the last such revision. */
typedef enum { FG_MEMO_TWIN, FG_MEMO_CIRCUIT, FG_MEMO_COUNT } fg_memo_kind;
typedef fg_status fg_derive(fg_context *context, const fg_graph *graph, void **made);
fg_status fg_structure_memo(fg_context *context, const fg_graph *graph, fg_memo_kind kind,
                            fg_derive *derive, const void **found);

/* Whether some number of these elements is not clamped. */
bool fg_has_gaps(const fg_graph *graph, size_t variable, fg_extent span);

/* Whether any of a variable is, or has been, clamped; and the same for soft evidence. */
bool fg_has_data(const fg_graph *graph, size_t variable);
bool fg_has_likelihood(const fg_graph *graph, size_t variable);

/* Copies `count` elements from `first` on: `size` numbers each, or `states` for a likelihood, with
 * NaN where there is none. */
void fg_read_data(const fg_graph *graph, size_t variable, size_t first, size_t count, double *out);
void fg_read_likelihood(const fg_graph *graph, size_t variable, size_t first, size_t count,
                        double *out);

/* The graph with just the data that `other`, an edit of it, has too. */
fg_status fg_common_data(fg_context *context, const fg_graph *graph, const fg_graph *other,
                         const fg_graph **common);

/* What an optimiser holds. Each array has the whole variable's count x size numbers. */
typedef struct {
    const fg_factor *optimiser;
    const double *value; /* p; NULL while it has no `init` and has never been set */
    const double *seen;  /* the lens's get, which is what inference uses; NULL where value is */
    size_t steps;
    size_t slot_count;
    const double *slots; /* the rule's state: slot_count such arrays, one after another */
} fg_parameter;

/* NULL unless an optimiser holds the variable. */
const fg_parameter *fg_parameter_of(const fg_graph *graph, size_t variable);

/* Refuses values that are not finite or lie outside the variable's domain, for `count` elements.
 * With `gaps`, NaN passes. */
fg_status fg_check_domain(fg_context *context, const fg_variable *variable, const double *values,
                          size_t count, bool gaps);

/* Reads numbers of the given shape, with NaN for null. Axes of length one may be left out, and null
 * may stand for a whole row. *numbers borrows from the value or the arena. */
fg_status fg_read_shaped(fg_error *error, const fg_value *value, int rank, const size_t *shape,
                         fg_arena *arena, const double **numbers);

/* The same for the elements referred to, which must lie in their domain. Labels become states. */
fg_status fg_read_elements(fg_context *context, const fg_variable *variable,
                           const fg_reference *reference, const fg_value *value, fg_arena *arena,
                           const double **numbers);

/* The reverse: `count` x size numbers as a value with the axes that the reference has. */
fg_value fg_elements_value(fg_arena *arena, const fg_variable *variable,
                           const fg_reference *reference, const double *numbers);

/* The state with this label, or -1. */
ptrdiff_t fg_state_labelled(const fg_variable *variable, const char *label);

/* Whether some label reads as a number, so that a number would be ambiguous as a state. */
bool fg_has_numeric_labels(const fg_variable *variable);

/* Whether the elements of two variables have the same domain, shape and labels. */
bool fg_same_elements(const fg_variable *a, const fg_variable *b);

/* The declaration that gives a variable, which may be the caller's altered copy of one; and the
 * same as a record with room for `spare` more fields. They borrow from what the variable points to,
 * and from the arena, in whose status a failure shows. */
fg_value fg_variable_declaration(const fg_variable *variable, fg_arena *arena);
fg_builder fg_variable_fields(const fg_variable *variable, size_t spare, fg_arena *arena);

/* "x" or "x[3]", for messages. */
typedef struct {
    char text[FG_MAX_NAME + 24];
} fg_element_name;
fg_element_name fg_name_element(const fg_variable *variable, size_t element);

#endif
