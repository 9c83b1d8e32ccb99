/* A block of rows that has been turned on its side. A `strip` is one column of FG_STRIP rows, so
 * that every lane of a vector is a row, however few the columns. */
#ifndef FG_MATH_STRIPS_H
#define FG_MATH_STRIPS_H

#include "math/simd.h"

enum { FG_STRIP = 128 };

typedef struct {
    /* Between `count` rows of `size` numbers, side by side, and `size` strips. */
    void (*to_rows)(size_t size, size_t count, const double *strips, double *rows);
    void (*to_strips)(size_t size, size_t count, const double *rows, double *strips);

    /* Logarithms to numbers whose largest in each row is 1. Returns the sum of what was taken off.
     */
    double (*exponentiate)(size_t size, double *strips);
} fg_strip_kernels;

FG_KERNELS_DECLARE(fg_strip_kernels, fg_strips);

#endif
