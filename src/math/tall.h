/* Products with tall matrices: those of a regression, with a row for each datum. Nothing needs to
 * be padded, and nothing is allocated. */
#ifndef FG_MATH_TALL_H
#define FG_MATH_TALL_H

#include "math/block.h"
#include "math/rows.h"

typedef struct {
    fg_rows rows;
    size_t width;
} fg_tall;

enum { FG_GRAM_ROWS = 128 };

/* The sum of a' h b over `count` data, each with `size` rows of a and b, and a square h. */
typedef struct {
    size_t count, size;
    fg_tall a, b;
    fg_rows h;
    const double *extra; /* or NULL: by row, a further column of h b */
    bool upper;          /* only the entries on and above the diagonal are wanted */
} fg_gram;

typedef struct {
    /* The dot product of each row of x with the same row of z. */
    void (*dots)(size_t count, size_t width, fg_rows x, fg_rows z, double *out);

    /* sum += weights' x */
    void (*add_rows)(size_t count, size_t width, const double *weights, fg_rows x, double *sum);

    /* Adds to the sum, which is quickest if its stride is padded. `size` is at most FG_GRAM_ROWS.
     */
    void (*add_gram)(const fg_gram *gram, fg_block sum);
} fg_tall_kernels;

FG_KERNELS_DECLARE(fg_tall_kernels, fg_tall);

#endif
