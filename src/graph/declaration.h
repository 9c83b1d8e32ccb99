/* A factor's declaration, written out again. */
#ifndef FG_GRAPH_DECLARATION_H
#define FG_GRAPH_DECLARATION_H

#include "graph/factor.h"

/* With its lists, and with no name. It borrows from the factor and the arena, in whose status a
 * failure shows. */
static inline fg_value fg_factor_declaration(const fg_graph *graph, const fg_factor *factor,
                                             fg_arena *arena) {
    (void)graph;
    (void)arena;
    return factor->declaration;
}

#endif
