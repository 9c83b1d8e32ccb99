/* Factor graphs, as immutable revisions.
 *
 * An edit gives a new graph that shares all that it did not change with the old one, at a cost that
 * follows the edit's size, not the graph's. Graphs are reference-counted, and any number of threads
 * may read one. What a graph hands out lives as long as the graph does. */
#ifndef FACTORD_GRAPH_H
#define FACTORD_GRAPH_H

#include <stdint.h>

#include "factord/value.h"

enum {
    FG_MAX_COUNT = 1000000000, /* elements of an array, and variables of a graph */
    FG_MAX_NAME = 255,         /* bytes */
};

typedef struct fg_graph fg_graph;

typedef enum {
    FG_DISCRETE,
    FG_REAL,
    FG_POSITIVE,
    FG_SIMPLEX,
    FG_COVARIANCE,
    FG_POSE2,
    FG_POSE3
} fg_domain;

/* The domains' names, in that order and ending with NULL. */
extern const char *const fg_domain_names[];

typedef struct {
    const char *name;
    uint32_t id; /* its place in the graph, below fg_variable_slots */
    fg_domain domain : 8;
    uint8_t rank; /* of one element */
    bool is_array : 1;
    bool has_grown : 1;  /* a hint, which no export keeps */
    bool is_altered : 1; /* in its length or its id, since it was declared */
    size_t count;        /* elements: 1 unless it is an array */
    size_t folded;       /* elements before those, which are gone; only documents count them */
    const size_t *shape;
    size_t size;            /* numbers in one element: 1 for a discrete one, its state */
    size_t states;          /* 0 unless discrete */
    const fg_value *labels; /* a list with a text for each state, or NULL */
    size_t dimension;       /* of an element's covariance: its size, but 6 for a pose3 */
    const double *start; /* count x size, where iterative solvers start, NaN in its gaps; or NULL */
} fg_variable;

/* Elements of one variable. Each argument of each factor has one, hence the narrow fields, which
 * FG_MAX_COUNT fits. */
typedef struct {
    unsigned variable : 30;
    bool single : 1; /* "x[i]", or a variable that is no array: has no axis, repeats over a plate */
    bool listed : 1; /* was given as a list of indices */
    unsigned margin : 30; /* if it is open-ended */
    bool open_ended : 1;  /* runs to `margin` short of the array's end, however long that is */
    bool from_end : 1;    /* does not, yet its text would mean other elements of a longer array */
    int32_t start, step;  /* step is 0 where single */
    size_t count;
    const uint32_t *index; /* in place of start and step, unless NULL */
} fg_reference;

/* The i-th element referred to. A single reference gives its element for every i. */
static inline size_t fg_element(const fg_reference *reference, size_t i) {
    return reference->index ? reference->index[i]
                            : (size_t)(reference->start + (ptrdiff_t)i * reference->step);
}

enum {
    FG_EDIT_REPLACE = 1, /* a variable or factor that differs from its namesake replaces it */
    FG_EDIT_WHAT_IF = 2, /* in data, null hides a clamped value and is not refused */
};

/* Applies an edit to base, or to the empty graph if base is NULL. The edit is a record with any of
 * these fields, which take effect in this order:
 *
 *   append           {count: arrays to new lengths, each: factors to channels to new rows, start}
 *   remove           names of factors
 *   variables        declarations
 *   factors          declarations
 *   release          references whose data is dropped
 *   data             references to values, or a list of {of, value}
 *   parameters       names to values; setting one clears its optimiser's state
 *   optimiser_state  names to {steps, seen, slots}
 *   fold             see fg_fold_plan, in live.h
 *   remove_variables names of variables that no factor is on; the last takes each one's place
 *   inputs, outputs, parts: see open.h
 *   inferencer, optimizer: see attachment.h
 *
 * The outcome depends on the edit and on what fg_graph_export gives for base, and on nothing else,
 * so edits can be replayed over a snapshot. If nothing changes, *edited is base, retained. */
fg_status fg_graph_edit(fg_context *context, const fg_graph *base, const fg_value *edit,
                        unsigned flags, const fg_graph **edited);

/* The same, and adds to `names`, unless that is NULL, the name that each declared factor goes by.
 */
fg_status fg_graph_edit_naming(fg_context *context, const fg_graph *base, const fg_value *edit,
                               unsigned flags, fg_builder *names, const fg_graph **edited);

/* The edit that builds this graph from nothing. It borrows from the arena and from the graph. */
fg_status fg_graph_export(fg_context *context, const fg_graph *graph, fg_arena *arena,
                          fg_value *document);

/* The same, with long lists of small declarations packed (value.h). */
fg_status fg_graph_export_packed(fg_context *context, const fg_graph *graph, fg_arena *arena,
                                 fg_value *document);

/* A record for people: `variables` (declarations, with each one's role and how many elements are
 * observed) and `factors` (name, type, plate size, and edges with their directions). */
fg_status fg_graph_describe(fg_context *context, const fg_graph *graph, fg_arena *arena,
                            fg_value *summary);

/* A list with each factor type's channels, edge directions and polarities. */
fg_status fg_factor_types_describe(fg_arena *arena, fg_value *types);

const fg_graph *fg_graph_retain(const fg_graph *graph);
void fg_graph_release(const fg_graph *graph);

size_t fg_variable_slots(const fg_graph *graph);
const fg_variable *fg_variable_at(const fg_graph *graph, size_t id);
const fg_variable *fg_variable_named(const fg_graph *graph, const char *name); /* or NULL */

/* How many factors there are; a plate counts once. */
size_t fg_factor_count(const fg_graph *graph);

/* Reads "x", "x[3]", "x[1:]", "x[4,0,4]" or {"var", "index"}. Index lists go in the arena. */
fg_status fg_reference_read(fg_context *context, const fg_graph *graph, const fg_value *text,
                            fg_arena *arena, fg_reference *reference);
fg_reference fg_reference_whole(const fg_variable *variable);

#endif
