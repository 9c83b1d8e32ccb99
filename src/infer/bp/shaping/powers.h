/* For kernel files: powers of a ratio, as 2^(power x log2(a / b)).
 *
 * A shaped update waits for two of these in a row, and has little else to do meanwhile. So they
 * leave out the special cases of fg_log and fg_exp, which halves the wait. Each is right to about
 * 1e-15. */
#ifndef FG_INFER_BP_SHAPING_POWERS_H
#define FG_INFER_BP_SHAPING_POWERS_H

#include "math/vector_inline.h"

/* For normal positive numbers. Their bits show the k for which a / 2^k is within a factor of 1.5 of
 * b, and then the natural logarithm is 2 atanh((a - b) / (a + b)). */
FG_INLINE fg_vector fg_log2_of_ratio(fg_vector a, fg_vector b) {
    const fg_mask k = ((fg_mask)a - (fg_mask)b + (INT64_C(1) << 51)) >> 52;
    const fg_vector near = (fg_vector)((fg_bits)a - ((fg_bits)k << 52));
    const fg_vector s = (near - b) / (near + b);
    const fg_vector z = s * s;
    const fg_vector z2 = z * z;
    const fg_vector z4 = z2 * z2;
    const fg_vector low = (1 + z * (1. / 3)) + z2 * (1. / 5 + z * (1. / 7));
    const fg_vector middle = (1. / 9 + z * (1. / 11)) + z2 * (1. / 13 + z * (1. / 15));
    const fg_vector high = 1. / 17 + z * (1. / 19);
    const fg_vector whole = (fg_vector)(k + (fg_mask)fg_splat(FG_ROUNDER)) - FG_ROUNDER;
    return whole + s * (2 * M_LOG2E) * (low + z4 * middle + z4 * z4 * high);
}

/* For x up to 0. Below -1000 it gives 2^-1000, which is as good as zero to the kernels. */
FG_INLINE fg_vector fg_exp2_of_negative(fg_vector x) {
    x = fg_max(x, fg_splat(-1000));
    const fg_vector rounded = x + FG_ROUNDER;
    const fg_vector r = (x - (rounded - FG_ROUNDER)) * M_LN2;
    const fg_vector r2 = r * r;
    const fg_vector r4 = r2 * r2;
    const fg_vector low = (1 + r) + r2 * (1. / 2 + r * (1. / 6));
    const fg_vector middle = (1. / 24 + r * (1. / 120)) + r2 * (1. / 720 + r * (1. / 5040));
    const fg_vector high = (1. / 40320 + r * (1. / 362880)) +
                           r2 * (1. / 3628800 + r * (1. / 39916800) + r2 * (1. / 479001600));
    const fg_vector series = low + r4 * middle + r4 * r4 * high;
    return (fg_vector)((fg_bits)series + ((fg_bits)rounded << 52));
}

#endif
