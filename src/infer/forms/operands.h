/* Between a factor's arguments and the variables' states. */
#ifndef FG_INFER_FORMS_OPERANDS_H
#define FG_INFER_FORMS_OPERANDS_H

#include "infer/problem.h"

/* The factor's arguments as they stand in this problem. Slices are not copied, and formulas are not
 * yet evaluated. */
fg_status fg_load_batch(const fg_problem *problem, const fg_factor *factor, fg_batch *batch);

/* An operand of which nothing is known. */
fg_status fg_make_unknown(fg_arena *arena, size_t size, fg_operand *operand);

/* Adds the operands' gradients to the variables', where they are not those themselves. */
void fg_scatter_gradients(const fg_problem *problem, const fg_batch *batch);

#endif
