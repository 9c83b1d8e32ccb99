/* What a structure holds: marks on each element of the graph. Private to this folder. */
#ifndef FG_LEARN_STRUCTURE_MARKS_H
#define FG_LEARN_STRUCTURE_MARKS_H

#include "base/sets.h"
#include "learn/structure/structure.h"

/* Marks on an element; where relays join several, on the one that stands for them. */
enum {
    FG_FIXED = 1,  /* a parameter */
    FG_SCORED = 2, /* some density is over it */
    FG_CHILD = 4,  /* that density is directed */
    FG_READ = 8,   /* by some density, and it is continuous */
    FG_CLAMPED = 16,
    FG_ON_PATH = 32, /* in the search for cycles: on the path, and done with */
    FG_DONE_WITH = 64,
};

struct fg_structure {
    fg_context *context;
    const fg_graph *graph;
    fg_arena *arena;
    size_t *first; /* by variable, and then the number of elements */
    uint8_t *marks;
    uint32_t *sets; /* NULL without relays */
    bool *observed, *hidden;
    bool has_roots;
    bool runs_forward; /* every parent comes before its child, by element and then by variable */
    const char *fault;
};

static inline size_t fg_node_at(const fg_structure *s, size_t variable, size_t element) {
    const size_t node = s->first[variable] + element;
    return s->sets ? fg_sets_root(s->sets, (uint32_t)node) : node;
}

static inline size_t fg_node_of_row(const fg_structure *s, const fg_argument *argument,
                                    size_t row) {
    return fg_node_at(s, argument->reference.variable,
                      fg_element(&argument->reference, argument->by_state ? 0 : row));
}

static inline bool fg_is_unfixed(const fg_structure *s, const fg_argument *argument) {
    return argument->source == FG_FROM_VARIABLE && argument->reference.count > 0 &&
           !(s->marks[fg_node_of_row(s, argument, 0)] & FG_FIXED);
}

static inline const fg_factor *fg_factor_in_role(const fg_graph *graph, size_t id, fg_role role) {
    const fg_factor *factor = fg_factor_at(graph, id);
    return factor && factor->type->role == role ? factor : NULL;
}

static inline bool fg_any_random(const fg_structure *s, const fg_factor *factor, bool scored) {
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (fg_is_unfixed(s, argument) && (!scored || fg_is_scored(factor, argument))) {
            return true;
        }
    }
    return false;
}

static inline void fg_note_fault(fg_structure *s, const char *name, const char *predicate) {
    s->fault = s->fault ? s->fault : fg_arena_printf(s->arena, "\"%.80s\" %s", name, predicate);
}

/* Notes a directed cycle as the fault, once all children are marked. */
fg_status fg_structure_find_cycle(fg_structure *s, size_t elements);

#endif
