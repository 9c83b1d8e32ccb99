/* The sum over rows of J' h J, where J is a formula's Jacobian in some of its inputs.
 *
 * Each of the formula's outputs is taken with just the columns that it moves in the rows at hand,
 * so a matrix of coefficients costs the square of its size for each row, and no more. */
#ifndef FG_LEARN_SEARCH_PREDICTOR_H
#define FG_LEARN_SEARCH_PREDICTOR_H

#include "math/block.h"
#include "math/formula/formula.h"

typedef struct {
    fg_rows values;
    size_t size;  /* its columns in J: 0, or all its numbers */
    size_t first; /* where those lie in the sum */
} fg_predictor_input;

typedef struct {
    const fg_formula *formula;
    const fg_predictor_input *inputs;
    size_t input_count, count;
    const double *bends; /* h: count x outputs x outputs */
} fg_predictor_rows;

/* Adds to the upper triangle of the sum, which has FG_MAX_WIDTH columns to spare. What lies below
 * its diagonal means nothing. */
fg_status fg_add_predictor_rows(fg_context *context, const fg_predictor_rows *rows,
                                fg_arena *scratch, fg_block sum);

#endif
