/* The curvature of a factor's energy in one of its arguments, row by row, at a point (pointwise.h).
 * Rows are independent, so it takes two gradients of the batch for each entry of the argument,
 * however many rows there are, and however many numbers a formula there reads. */
#ifndef FG_INFER_FORMS_BENDS_H
#define FG_INFER_FORMS_BENDS_H

#include "infer/problem.h"

typedef struct {
    double step;   /* of the differences, as a share of the argument's size; it starts as 0 */
    double *bends; /* rows x size x size */
} fg_bends;

/* The step adapts to the energy's own width, and the next call on a like batch starts from it.
 * Fails with FG_INVALID at the edge of the argument's domain. */
fg_status fg_find_bends(fg_context *context, const fg_batch *batch, int argument, fg_arena *arena,
                        fg_bends *bends);

#endif
