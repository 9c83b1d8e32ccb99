/* A factor, written out again as a declaration; and whether two were declared alike. A factor keeps
 * only its arguments, so spellings that mean the same, such as a lone item and a list of one, are
 * alike. */
#ifndef FG_GRAPH_DECLARATION_H
#define FG_GRAPH_DECLARATION_H

#include "graph/factor.h"

/* Both leave out the name. A data factor's `value` lives with the graph's data, so it is null in
 * the first and absent in the second. They borrow from the graph, and from the arena, in whose
 * status a failure shows. */
fg_value fg_factor_declaration(const fg_graph *graph, const fg_factor *factor, fg_arena *arena);
void fg_put_factor_fields(fg_builder *record, const fg_graph *graph, const fg_factor *factor);

/* How many fields that makes. */
size_t fg_count_factor_fields(const fg_factor *factor);

/* {"var": name, "index": index}, and {"each": rows}. */
fg_value fg_indexed(fg_arena *arena, const char *name, fg_value index);
fg_value fg_each(fg_arena *arena, fg_value rows);

/* alike.c. Of two factors in one graph, names aside; and the same but for their first argument. */
bool fg_same_factor(const fg_factor *a, const fg_factor *b);
bool fg_same_settings(const fg_factor *a, const fg_factor *b);
uint64_t fg_hash_factor(const fg_factor *factor);

#endif
