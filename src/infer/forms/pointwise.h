/* Any factor at a point: what solvers for general models are built on. The point is given as a
 * batch whose variables are all known, with as many rows as the solver likes. Nothing here knows a
 * type: with its continuous arguments known every type has a form, if only a table with no ports.
 */
#ifndef FG_INFER_FORMS_POINTWISE_H
#define FG_INFER_FORMS_POINTWISE_H

#include "infer/problem.h"

/* Writes log f for each row, which is minus infinity where f is zero or a hard constraint is
 * broken. Adds the gradient of the sum of -weight log f to the operands that want one; NULL weights
 * are 1. Fails with FG_INVALID where an argument leaves its domain. */
fg_status fg_log_density(fg_context *context, const fg_batch *batch, const double *weights,
                         fg_arena *scratch, double *log_density);

/* A linear form in the steps of the variable arguments that are `free`, away from the point: so its
 * offset is minus the residual there. FG_FORM_NONE if the factor is no Gaussian density of a
 * residual, or if its noise depends on what is free. */
fg_status fg_linearise(fg_context *context, const fg_batch *batch, const bool *free,
                       fg_arena *arena, fg_form *form);

#endif
