/* What a factor keeps of its declaration, and how the whole is written out again.
 *
 * It keeps all but its name, a data factor's values, which live with the graph's data, and the
 * lists in {"var", "index"}, which its references hold in half the room. Those two are null. */
#ifndef FG_GRAPH_DECLARATION_H
#define FG_GRAPH_DECLARATION_H

#include "graph/factor.h"

/* With its lists, and with no name. It borrows from the factor and the arena, in whose status a
 * failure shows. */
fg_value fg_factor_declaration(const fg_graph *graph, const fg_factor *factor, fg_arena *arena);

/* Of two factors in one graph: whether they were declared alike, names aside. */
bool fg_same_factor(const fg_factor *a, const fg_factor *b);
uint64_t fg_hash_factor(const fg_factor *factor);

/* For binding. The copy borrows the lists, until fg_drop_lists lets go of them. */
fg_value fg_keep_declaration(const fg_factor_type *type, const fg_value *given, fg_arena *arena);
void fg_drop_lists(const fg_factor *factor, fg_argument *arguments);

/* For resizing: what a factor keeps, brought into line with its arguments. */
fg_value fg_restate_declaration(const fg_graph *graph, const fg_factor *factor, fg_arena *arena);

/* {"var": name, "index": index}, and {"each": rows}. */
fg_value fg_indexed(fg_arena *arena, const char *name, fg_value index);
fg_value fg_each(fg_arena *arena, fg_value rows);

#endif
