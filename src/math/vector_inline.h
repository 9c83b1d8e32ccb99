/* Elementary functions of one fg_vector, for kernel files (see simd.h). They have no branches, so
 * special values cost nothing extra, and they are right to about one unit in the last place over
 * all doubles: infinities, NaN and subnormal numbers included. */
#ifndef FG_MATH_VECTOR_INLINE_H
#define FG_MATH_VECTOR_INLINE_H

#include <math.h>
#include <stdbool.h>

#include "math/rows.h"
#include "math/simd.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

typedef uint64_t fg_bits __attribute__((vector_size(sizeof(fg_vector))));

/* log 2 in two parts, the first so short that its product with any exponent is exact. */
#define FG_LOG_TWO_HIGH 0x1.62e42feep-1
#define FG_LOG_TWO_LOW 0x1.a39ef35793c76p-33

/* Adding this rounds a small number to an integer, which is then the low bits of the sum. */
#define FG_ROUNDER 0x1.8p52

/* Each gives b where either is NaN. */
FG_INLINE fg_vector fg_max(fg_vector a, fg_vector b) {
#if FG_WIDTH == 8
    return _mm512_max_pd(a, b);
#elif FG_WIDTH == 4
    return _mm256_max_pd(a, b);
#else
    return fg_select(a > b, a, b);
#endif
}

FG_INLINE fg_vector fg_min(fg_vector a, fg_vector b) {
#if FG_WIDTH == 8
    return _mm512_min_pd(a, b);
#elif FG_WIDTH == 4
    return _mm256_min_pd(a, b);
#else
    return fg_select(a < b, a, b);
#endif
}

/* 0, 1, 2, ... */
FG_INLINE fg_mask fg_lane_numbers(void) {
    static const int64_t numbers[FG_MAX_WIDTH] = {0, 1, 2, 3, 4, 5, 6, 7};
    fg_mask lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* Exchanges the lanes that are `distance` apart, which is a constant power of two. */
FG_INLINE fg_vector fg_swap_lanes(fg_vector vector, int distance) {
    fg_vector swapped = vector;
#pragma GCC unroll 8
    for (int i = 0; i < FG_WIDTH; i++) {
        swapped[i] = vector[i ^ distance];
    }
    return swapped;
}

FG_INLINE double fg_max_across(fg_vector vector) {
#pragma GCC unroll 3
    for (int half = FG_WIDTH / 2; half > 0; half /= 2) {
        vector = fg_max(vector, fg_swap_lanes(vector, half));
    }
    return vector[0];
}

FG_INLINE bool fg_any(fg_mask mask) {
#if FG_WIDTH == 8
    return _mm512_movepi64_mask((__m512i)mask) != 0;
#elif FG_WIDTH == 4
    return _mm256_movemask_pd((__m256d)mask) != 0;
#else
    return (mask[0] | mask[1]) != 0;
#endif
}

/* By the lowest four bits of each index. */
FG_INLINE fg_vector fg_look_up(const double table[16], fg_bits indices) {
#if FG_WIDTH == 8
    return _mm512_permutex2var_pd(fg_load(table), (__m512i)indices, fg_load(table + 8));
#else
    fg_vector found = {0};
#pragma GCC unroll 4
    for (int i = 0; i < FG_WIDTH; i++) {
        found[i] = table[indices[i] % 16];
    }
    return found;
#endif
}

/* How many of the numbers that are left fit in one vector. */
FG_INLINE size_t fg_some_of(size_t left) {
    return left < FG_WIDTH ? left : FG_WIDTH;
}

/* The first `count` numbers, which is at most FG_WIDTH, and then `padding`. */
FG_INLINE fg_vector fg_load_some(const double *from, size_t count, double padding) {
#if FG_WIDTH == 8
    return _mm512_mask_loadu_pd(fg_splat(padding), (__mmask8)((1U << count) - 1), from);
#elif FG_WIDTH == 4
    if (count == FG_WIDTH) {
        return fg_load(from);
    }
    const fg_mask wanted = fg_lane_numbers() < (int64_t)count;
    return fg_select(wanted, _mm256_maskload_pd(from, (__m256i)wanted), fg_splat(padding));
#else
    return (fg_vector){count > 0 ? from[0] : padding, count > 1 ? from[1] : padding};
#endif
}

/* The first number of some rows. The other lanes have one of those, or zero. */
FG_INLINE fg_vector fg_load_rows(fg_rows rows, size_t first, size_t some) {
    if (rows.stride <= 1) {
        return rows.stride ? fg_load_some(rows.data + first, some, 0) : fg_splat(*rows.data);
    }
    double numbers[FG_WIDTH] = {0};
    for (size_t i = 0; i < some; i++) {
        numbers[i] = *fg_row(rows, first + i);
    }
    return fg_load(numbers);
}

FG_INLINE void fg_store_some(double *to, size_t count, fg_vector vector) {
#if FG_WIDTH == 8
    _mm512_mask_storeu_pd(to, (__mmask8)((1U << count) - 1), vector);
#else
    if (count == FG_WIDTH) {
        fg_store(to, vector);
        return;
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < FG_WIDTH - 1; i++) {
        if (i < count) {
            to[i] = vector[i];
        }
    }
#endif
}

/* 2 to the power k, given k + FG_ROUNDER, where the result is a normal number. */
FG_INLINE fg_vector fg_power_of_two(fg_vector rounded) {
    return (fg_vector)(((fg_bits)rounded + 1023) << 52);
}

/* Past these bounds, exp x is zero or infinite. */
FG_INLINE fg_vector fg_bound_exponent(fg_vector x) {
    return fg_min(fg_splat(710), fg_max(fg_splat(-750), x));
}

/* exp x = 2^k exp r. It raises the underflow flag where the result does underflow, but not for
 * minus infinity. */
#if FG_WIDTH == 8
/* Two registers hold 2^(j / 16), so k goes in sixteenths, and 8 terms of the series suffice. */
FG_INLINE fg_vector fg_exp(fg_vector x) {
    static const double powers[16] = {1,
                                      0x1.0b5586cf9890fp+0,
                                      0x1.172b83c7d517bp+0,
                                      0x1.2387a6e756238p+0,
                                      0x1.306fe0a31b715p+0,
                                      0x1.3dea64c123422p+0,
                                      0x1.4bfdad5362a27p+0,
                                      0x1.5ab07dd485429p+0,
                                      0x1.6a09e667f3bcdp+0,
                                      0x1.7a11473eb0187p+0,
                                      0x1.8ace5422aa0dbp+0,
                                      0x1.9c49182a3f090p+0,
                                      0x1.ae89f995ad3adp+0,
                                      0x1.c199bdd85529cp+0,
                                      0x1.d5818dcfba487p+0,
                                      0x1.ea4afa2a490dap+0};
    const __mmask8 stays = _mm512_cmp_pd_mask(x, fg_splat(-INFINITY), _CMP_NEQ_UQ);
    x = fg_bound_exponent(x);
    const fg_vector rounded = x * M_LOG2E + FG_ROUNDER / 16;
    const fg_vector k = rounded - FG_ROUNDER / 16;
    const fg_vector r = (x - k * FG_LOG_TWO_HIGH) - k * FG_LOG_TWO_LOW;
    const fg_vector high = 1. / 24 + r * (1. / 120 + r * (1. / 720 + r * (1. / 5040)));
    const fg_vector excess = r * (1 + r * (1. / 2 + r * (1. / 6 + r * high)));
    const fg_vector power = fg_look_up(powers, (fg_bits)rounded);
    return _mm512_maskz_scalef_pd(stays, power + power * excess, k); /* by 2^floor(k) */
}
#else
/* With k an integer, |r| <= log(2) / 2, where 14 terms of the series suffice. */
FG_INLINE fg_vector fg_exp(fg_vector x) {
    const fg_mask vanishes = x == -INFINITY;
    x = fg_select(vanishes, fg_splat(0), fg_bound_exponent(x));
    const fg_vector k = (x * M_LOG2E + FG_ROUNDER) - FG_ROUNDER;
    const fg_vector r = (x - k * FG_LOG_TWO_HIGH) - k * FG_LOG_TWO_LOW;
    const fg_vector r2 = r * r;
    const fg_vector r4 = r2 * r2;
    const fg_vector low = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120));
    const fg_vector middle = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880));
    const fg_vector high =
        (1. / 3628800 + r * (1. / 39916800)) + r2 * (1. / 479001600 + r * (1. / 6227020800));
    const fg_vector series = 1 + (r + r2 * (low + r4 * (middle + r4 * high)));
    /* 2^k may itself be out of range, so it is applied in halves. */
    const fg_vector half = k * 0.5 + FG_ROUNDER;
    const fg_vector rest = (k - (half - FG_ROUNDER)) + FG_ROUNDER;
    const fg_vector result = series * fg_power_of_two(half) * fg_power_of_two(rest);
    return fg_select(vanishes, fg_splat(0), result);
}
#endif

/* x = 2^k (1 + f) with 1 + f within a factor of sqrt 2 of 1. Then with s = f / (2 + f),
 * log(1 + f) = 2 atanh s = f - s (f - 2 s^2 / 3 - 2 s^4 / 5 - ...). */
FG_INLINE fg_vector fg_log(fg_vector x) {
    const fg_mask subnormal = x < 0x1p-1022;
    const fg_bits bits = (fg_bits)(x * fg_select(subnormal, fg_splat(0x1p54), fg_splat(1)));
    const fg_bits one = (fg_bits)fg_splat(1);
    const fg_bits exponent = (bits + (one - (fg_bits)fg_splat(M_SQRT1_2))) >> 52;
    const fg_vector k =
        (fg_vector)(exponent + (fg_bits)fg_splat(FG_ROUNDER)) -
        fg_select(subnormal, fg_splat(FG_ROUNDER + 1023 + 54), fg_splat(FG_ROUNDER + 1023));
    const fg_vector f = (fg_vector)(bits - (exponent << 52) + one) - 1;
    const fg_vector s = f / (2 + f);
    const fg_vector z = s * s;
    const fg_vector z2 = z * z;
    const fg_vector z4 = z2 * z2;
    const fg_vector low = (2. / 3 + z * (2. / 5)) + z2 * (2. / 7 + z * (2. / 9));
    const fg_vector middle = (2. / 11 + z * (2. / 13)) + z2 * (2. / 15 + z * (2. / 17));
    const fg_vector tail = z * (low + z4 * (middle + z4 * (2. / 19 + z * (2. / 21))));
    const fg_vector result = k * FG_LOG_TWO_HIGH + (f - (s * (f - tail) - k * FG_LOG_TWO_LOW));

    const fg_vector special = fg_select(x < 0, fg_splat(NAN), x);
    return fg_select(x == 0, fg_splat(-INFINITY),
                     fg_select((x > 0) & (x < INFINITY), result, special));
}

#endif
