/* Sequences that are much shorter than the arrays that hold them. Past the last of its data a
 * sequence sums to one, so it is inferred on a graph that ends there, and costs its own length. */
#ifndef FG_LEARN_SHORT_CASES_H
#define FG_LEARN_SHORT_CASES_H

#include "graph/revision.h"

typedef struct {
    size_t length; /* 0 unless the case is short */
    fg_value data; /* for the shorter graph */
} fg_short_case;

/* Whether some optimiser has the rule `em`. */
bool fg_names_em(const fg_graph *graph);

/* Of all the variables but the parameters; 0 unless they are plain arrays of one length, with
 * no data. */
size_t fg_common_length(const fg_graph *graph);

/* The element after the last that a case says anything of, given the graph with it laid over. */
size_t fg_end_of_data(const fg_graph *graph, const fg_graph *applied);

/* The least length that a normalised graph can be cut to, as fg_with_rows cuts it, and lose nothing
 * but factors over its later elements; or 0 if there is none, or nothing to gain. */
size_t fg_least_length(const fg_graph *graph);

/* Given that length, and the graph with the case laid over it. */
fg_status fg_measure_case(const fg_graph *graph, const fg_graph *applied, size_t least,
                          fg_arena *arena, fg_short_case *measured);

/* The graph cut to a short case's length, with its data. */
fg_status fg_apply_short_case(fg_context *context, const fg_graph *graph, const fg_short_case *one,
                              const fg_graph **applied);

#endif
