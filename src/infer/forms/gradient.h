/* From the adjoints that solvers give to the gradients of what is plugged into the factors. */
#ifndef FG_INFER_FORMS_GRADIENT_H
#define FG_INFER_FORMS_GRADIENT_H

#include "infer/problem.h"

bool fg_wants_gradient(const fg_batch *batch);

/* Adds to each of the plate's operands' gradients that is wanted. A plate without adjoints is left
 * alone: whoever solved it has seen to them. */
fg_status fg_pull_back(fg_context *context, const fg_plate *plate, fg_arena *scratch);

#endif
