/* The sum over rows of J' h J, where J is a formula's Jacobian in some of its inputs.
 *
 * Each of the formula's outputs is taken with just the columns that it moves in the rows at hand,
 * so a matrix of coefficients costs the square of its size for each row, and no more. */
#ifndef FG_LEARN_GRAM_H
#define FG_LEARN_GRAM_H

#include "math/formula/formula.h"

typedef struct {
    fg_rows values;
    size_t size;  /* its columns in J: 0, or all its numbers */
    size_t first; /* where those lie in the sum */
} fg_gram_input;

typedef struct {
    const fg_formula *formula;
    const fg_gram_input *inputs;
    size_t input_count, count;
    const double *bends; /* h: count x outputs x outputs */
} fg_gram_rows;

/* Adds to a symmetric matrix with this side. */
fg_status fg_add_gram(fg_context *context, const fg_gram_rows *rows, fg_arena *scratch, size_t side,
                      double *sum);

#endif
