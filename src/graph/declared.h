/* A variable, with all that it owns. Private to this folder. */
#ifndef FG_GRAPH_DECLARED_H
#define FG_GRAPH_DECLARED_H

#include "graph/draft.h"
#include "graph/strip.h"

typedef struct {
    const char *label;
    size_t state;
} fg_labelled_state;

typedef struct {
    fg_variable variable; /* first, so that a pointer to it is one to the shared object */
    fg_value declaration;
    fg_labelled_state *by_label; /* sorted */
    bool numeric_labels;
    fg_arena arena;

    /* Unless it is as it was declared: the one that was, from which it borrows, and its start. */
    const fg_variable *origin;
    fg_strip start;
} fg_declared;

/* With room (room.h) for its arena. NULL if memory runs out. */
fg_declared *fg_declared_new(fg_context *context, size_t room);

fg_status fg_check_variable_size(fg_context *context, const fg_variable *variable);

#endif
