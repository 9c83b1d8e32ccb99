/* The operations on open models that are edits. Each gives a new graph and leaves its operands as
 * they were. Errors point into the record that asked for the operation. */
#ifndef FG_GRAPH_OPERATIONS_H
#define FG_GRAPH_OPERATIONS_H

#include "factord/open.h"

/* An operand, and what to call it in messages, in parts, and before names that clash. */
typedef struct {
    const fg_graph *graph;
    const char *label;
} fg_part;

typedef enum { FG_SIDE_BY_SIDE, FG_BY_POSITION, FG_BY_NAME } fg_joining;

/* Composes or tensors. `share`, unless NULL, lists variables that the parts have in common: each a
 * name that several of them use, or a list of names. */
fg_status fg_join_models(fg_context *context, const fg_part *parts, size_t count, fg_joining wiring,
                         const fg_value *share, fg_arena *scratch, const fg_graph **joined);

#define FG_CARRY_ALL SIZE_MAX /* as many as it has both inputs and outputs */

/* `times` copies as plates. The first `carried` outputs of each feed the first inputs of the next;
 * its other wires become arrays. `share` lists variables that all copies have in common, or is true
 * for every parameter. */
fg_status fg_repeat(fg_context *context, const fg_part *part, size_t times, size_t carried,
                    const fg_value *share, fg_arena *scratch, const fg_graph **repeated);

/* The graph as one part, with its label and a dot before every name. */
fg_status fg_qualify(fg_context *context, const fg_part *part, fg_arena *scratch,
                     const fg_graph **qualified);

/* One variable that is `inputs` inputs and `outputs` outputs at once: identity, copy, cup or cap.
 */
fg_status fg_spider(fg_context *context, const fg_value *variable, size_t inputs, size_t outputs,
                    fg_arena *scratch, const fg_graph **spider);

/* Makes these variables the first outputs. */
fg_status fg_reveal(fg_context *context, const fg_graph *graph, const fg_value *variables,
                    fg_arena *scratch, const fg_graph **revealed);

/* Reorders the wires as a record's `inputs` and `outputs` say, by name or by position. */
fg_status fg_permute(fg_context *context, const fg_graph *graph, const fg_value *order,
                     fg_arena *scratch, const fg_graph **permuted);

#endif
