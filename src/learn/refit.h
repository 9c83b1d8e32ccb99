/* Refitting constant tables: each is a private parameter while training lasts, and a constant again
 * afterwards. */
#ifndef FG_LEARN_REFIT_H
#define FG_LEARN_REFIT_H

#include "learn/space.h"

typedef struct {
    const fg_factor *factor;
    const fg_argument *table;
    const char *parameter; /* its name */
    const fg_graph *graph; /* that has the factor */
} fg_refit;

typedef struct {
    fg_refit *all;
    size_t count;
} fg_refits;

/* *working is the graph with the named factors' tables made parameters; `names` may be NULL. */
fg_status fg_open_tables(fg_context *context, const fg_graph *graph, const fg_value *names,
                         fg_arena *arena, fg_refits *refits, const fg_graph **working);

/* Makes the zeros in a block of probabilities barely possible. Returns whether there were any. */
bool fg_soften_zeros(const fg_parameter_block *block, double *values);

/* The factor's declaration, with its name, and `table` in place of the one that it has. */
fg_value fg_with_table(fg_arena *arena, const fg_refit *refit, fg_value table);

#endif
