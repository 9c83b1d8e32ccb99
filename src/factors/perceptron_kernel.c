#include "factors/perceptron_kernel.h"

#include "math/vector_inline.h"
#include "math/vector_square.h"

/* tanh x = (e - 1) / (e + 1) for e = exp 2x = 2^k exp 2r. Pade's approximant of degree 6 has
 * exp 2r = (even + odd) / (even - odd) to within rounding, so one division serves for both. Past 20
 * the result rounds to 1. */
FG_INLINE fg_vector hyperbolic_tangent(fg_vector x) {
    x = fg_min(fg_splat(20), fg_max(fg_splat(-20), x));
    const fg_vector rounded = x * (2 * M_LOG2E) + FG_ROUNDER;
    const fg_vector r = x - (rounded - FG_ROUNDER) * (M_LN2 / 2);
    const fg_vector r2 = r * r;
    const fg_vector even = 10395 + r2 * (4725 + r2 * (210 + r2));
    const fg_vector odd = r * (10395 + r2 * (1260 + r2 * 21));
    const fg_vector power = fg_power_of_two(rounded);
    return ((power - 1) * even + (power + 1) * odd) / ((power + 1) * even + (power - 1) * odd);
}

FG_INLINE fg_vector activated(fg_activation activation, fg_vector x) {
    switch (activation) {
    case FG_TANH:
        return hyperbolic_tangent(x);
    case FG_RELU:
        return fg_max(fg_splat(0), x);
    case FG_LOGISTIC:
        return 1 / (1 + fg_exp(-x));
    case FG_SOFTPLUS:
        return fg_max(fg_splat(0), x) + fg_log(1 + fg_exp(fg_min(x, -x)));
    default:
        return x;
    }
}

FG_INLINE fg_vector slope(fg_activation activation, fg_vector value) {
    switch (activation) {
    case FG_TANH:
        return 1 - value * value;
    case FG_RELU:
        return fg_select(value > 0, fg_splat(1), fg_splat(0));
    case FG_LOGISTIC:
        return value * (1 - value);
    case FG_SOFTPLUS:
        return 1 - fg_exp(-value);
    default:
        return fg_splat(1);
    }
}

static void activate(fg_activation activation, size_t n, double *x) {
    for (size_t i = 0; i < n; i += FG_WIDTH) {
        fg_store(x + i, activated(activation, fg_load(x + i)));
    }
}

static void pull_back(fg_activation activation, size_t n, const double *values, double *gradient) {
    for (size_t i = 0; i < n; i += FG_WIDTH) {
        fg_store(gradient + i, fg_load(gradient + i) * slope(activation, fg_load(values + i)));
    }
}

static void add_rows(size_t count, size_t width, const double *rows, size_t stride, double *sums) {
    for (size_t i = 0; i < width; i += FG_WIDTH) {
        const size_t some = fg_some_of(width - i);
        fg_vector sum = fg_load_some(sums + i, some, 0);
        for (size_t row = 0; row < count; row++) {
            sum += fg_load(rows + row * stride + i);
        }
        fg_store_some(sums + i, some, sum);
    }
}

static void copy_rows(size_t count, size_t width, const double *from, size_t from_stride,
                      double scale, double *to, size_t to_stride) {
    for (size_t i = 0; i < width; i += FG_WIDTH) {
        const size_t some = fg_some_of(width - i);
        for (size_t row = 0; row < count; row++) {
            fg_store_some(to + row * to_stride + i, some,
                          scale * fg_load_some(from + row * from_stride + i, some, 0));
        }
    }
}

static void transpose(size_t rows, size_t columns, const double *from, double *to, size_t stride) {
    for (size_t j = 0; j < columns; j += FG_WIDTH) {
        const size_t some = fg_some_of(columns - j);
        for (size_t i = 0; i < stride; i += FG_WIDTH) {
            fg_vector square[FG_WIDTH];
#pragma GCC unroll 8
            for (size_t k = 0; k < FG_WIDTH; k++) {
                square[k] = i + k < rows ? fg_load_some(from + (i + k) * columns + j, some, 0)
                                         : fg_splat(0);
            }
            fg_transpose_square(square);
#pragma GCC unroll 8
            for (size_t k = 0; k < FG_WIDTH; k++) {
                if (k < some) {
                    fg_store(to + (j + k) * stride + i, square[k]);
                }
            }
        }
    }
}

const fg_perceptron_kernels FG_KERNELS(fg_perceptron) = {activate, pull_back, add_rows, copy_rows,
                                                         transpose};
