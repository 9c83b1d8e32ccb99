/* A factor as a function, from its other arguments to the mean of its first. Any factor is one if,
 * with those known, it has a linear form (graph/form.h) of which the first is the child: then
 *
 *     child = offset - the sum over the other ports of matrix x argument.
 *
 * Everything here lives in the arena, and is meant for a few hundred rows at a time. */
#ifndef FG_META_INFERENCER_FUNCTION_H
#define FG_META_INFERENCER_FUNCTION_H

#include "graph/factor.h"

/* The batch is the caller's to fill in, but for its first operand and those that are formulas. */
typedef struct {
    fg_batch batch;
    fg_form form;
    fg_rows result;
} fg_function_call;

fg_status fg_is_a_function(fg_context *context, const fg_factor *factor, fg_arena *arena,
                           bool *is_one);

fg_status fg_call_function(fg_context *context, fg_arena *arena, fg_function_call *call);

/* After that, adds to the operands' gradients what follows from the result's, which has every row.
 */
fg_status fg_pull_back_function(fg_context *context, fg_function_call *call, double *d_result,
                                fg_arena *arena);

#endif
