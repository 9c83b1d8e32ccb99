/* What-ifs on a small network of single discrete variables and constant tables, by its circuit
 * (circuit.h). That is made at the first one, and serves every revision with the same factors. */
#ifndef FG_INFER_DISCRETE_COMPILED_H
#define FG_INFER_DISCRETE_COMPILED_H

#include "factord/infer.h"

/* As fg_infer, or FG_DECLINED: for any other graph, for more than marginals, and for data that is
 * impossible or takes a number out of range, all of which the junction tree deals with. */
fg_status fg_infer_compiled(fg_context *context, const fg_graph *graph, const fg_query *query,
                            fg_arena *arena, fg_answer *answer);

#endif
