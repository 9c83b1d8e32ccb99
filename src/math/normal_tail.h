/* The normal distribution's tail, for many numbers at once. */
#ifndef FG_MATH_NORMAL_TAIL_H
#define FG_MATH_NORMAL_TAIL_H

#include "math/simd.h"

typedef struct {
    /* For each z, the logarithms of the probabilities beyond |z| and short of it, to about 1e-15 of
     * themselves. z may be infinite. */
    void (*logs)(size_t n, const double *z, double *beyond, double *short_of);
} fg_normal_tail_kernels;

FG_KERNELS_DECLARE(fg_normal_tail_kernels, fg_normal_tail);

#endif
