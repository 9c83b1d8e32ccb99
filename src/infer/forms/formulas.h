/* The formulas among a batch's arguments: their values, slopes and gradients. */
#ifndef FG_INFER_FORMS_FORMULAS_H
#define FG_INFER_FORMS_FORMULAS_H

#include "infer/problem.h"

/* Evaluates the formula that is this argument, if all that it reads is known. With `at_zero` it
 * takes zero for what is not. */
fg_status fg_run_formula(fg_context *context, const fg_batch *batch, int argument, bool at_zero,
                         fg_arena *arena);

/* The same, but it fails with FG_INVALID where a value is not finite. */
fg_status fg_evaluate_formula(fg_context *context, const fg_batch *batch, int argument,
                              bool at_zero, fg_arena *arena);

fg_status fg_dependence_of(const fg_batch *batch, int argument, fg_arena *arena,
                           fg_dependence *dependence);

/* A port that is an input of a formula f, in a residual that has the term M f. */
typedef struct fg_slope {
    int formula, input; /* arguments */
    fg_rows outer;      /* M: height x the formula's size */
    fg_rows inner;      /* df/d input: the formula's size x the input's */
} fg_slope;

/* Given a slope's arguments and `outer`, finds `inner` (at zero for what is unknown) and the port,
 * whose matrix is their product. Unless `by_row`, the first row's `inner` serves all. */
fg_status fg_find_slope(fg_context *context, const fg_batch *batch, size_t height, bool by_row,
                        fg_arena *arena, fg_slope *slope, fg_port *port);

/* The two ends of a plate's pull-back, around its type's. The first adds to the adjoints of the
 * ports that are formulas; the second carries gradients on to the formulas' inputs. */
void fg_pull_back_slopes(const fg_plate *plate);
fg_status fg_pull_back_formulas(fg_context *context, const fg_plate *plate, fg_arena *scratch);

#endif
