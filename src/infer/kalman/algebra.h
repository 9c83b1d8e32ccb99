/* Vectors and square matrices of the state's size n, padded for vector instructions.
 *
 * A vector has padded(n) numbers and a matrix that many such rows, with zeros in the padding, which
 * all of these keep. Inlined with a constant n, they unroll. Outputs do not overlap inputs, save
 * that `out` may be `base`. */
#ifndef FG_INFER_KALMAN_ALGEBRA_H
#define FG_INFER_KALMAN_ALGEBRA_H

#include "factord/arena.h"
#include "math/vector_inline.h"

enum { TILE_ROWS = 4, TILE_VECTORS = FG_WIDTH == 8 ? 4 : 2 };

/* function(n, ...), with n a constant where it is small. */
#define SPECIALISED(function, n, ...)                                                              \
    ((n) == 1   ? function(1, __VA_ARGS__)                                                         \
     : (n) == 2 ? function(2, __VA_ARGS__)                                                         \
     : (n) == 3 ? function(3, __VA_ARGS__)                                                         \
     : (n) == 4 ? function(4, __VA_ARGS__)                                                         \
                : function(n, __VA_ARGS__))

FG_INLINE size_t padded(size_t n) {
    return (n + FG_MAX_WIDTH - 1) / FG_MAX_WIDTH * FG_MAX_WIDTH;
}

/* Whether n is one of those constants. */
#define IS_SMALL(n) (__builtin_constant_p(n) && (n) <= TILE_ROWS)

static inline double *new_vectors(fg_arena *arena, size_t n, size_t count) {
    return fg_arena_zeros(arena, count, padded(n) * sizeof(double));
}

static inline double *new_matrix(fg_arena *arena, size_t n) {
    return new_vectors(arena, n, padded(n));
}

FG_INLINE double diagonal(size_t n, const double *matrix, size_t i) {
    return matrix[i * padded(n) + i];
}

FG_INLINE void copy_matrix(size_t n, const double *from, double *to) {
    memcpy(to, from, n * padded(n) * sizeof *to);
}

/* To and from rows that have no padding. */
FG_INLINE void pack(size_t n, size_t rows, const double *from, double *to) {
    for (size_t i = 0; i < rows; i++, from += padded(n), to += n) {
        size_t j = 0;
        for (; j + FG_WIDTH <= n; j += FG_WIDTH) {
            fg_store(to + j, fg_load(from + j));
        }
        if (IS_SMALL(n)) {
            memcpy(to + j, from + j, (n - j) * sizeof *to);
        } else if (j < n) {
            fg_store_some(to + j, n - j, fg_load(from + j));
        }
    }
}

/* Stores whole vectors, since loading one that was stored in parts stalls the processor. */
FG_INLINE void unpack(size_t n, size_t rows, const double *from, double *to) {
    for (size_t i = 0; i < rows; i++, from += n, to += padded(n)) {
        size_t j = 0;
        for (; j + FG_WIDTH <= n; j += FG_WIDTH) {
            fg_store(to + j, fg_load(from + j));
        }
        if (j < n && !IS_SMALL(n)) {
            fg_store(to + j, fg_load_some(from + j, n - j, 0));
        } else if (j < n) {
            fg_vector tail = {from[j]};
#pragma GCC unroll 8
            for (size_t k = 1; k < FG_WIDTH - 1; k++) {
                tail[k] = j + k < n ? from[j + k] : 0;
            }
            fg_store(to + j, tail);
        }
    }
}

FG_INLINE double dot(size_t n, const double *x, const double *y) {
    if (n <= TILE_ROWS) {
        double sum = x[0] * y[0];
#pragma GCC unroll 4
        for (size_t i = 1; i < n; i++) {
            sum += x[i] * y[i];
        }
        return sum;
    }
    fg_vector sum = {0};
    for (size_t i = 0; i < n; i += FG_WIDTH) {
        sum += fg_load(x + i) * fg_load(y + i);
    }
    return fg_sum_across(sum);
}

/* out = factor x, which may be in place. */
FG_INLINE void scale(size_t n, double factor, const double *x, double *out) {
    for (size_t i = 0; i < n; i += FG_WIDTH) {
        fg_store(out + i, factor * fg_load(x + i));
    }
}

/* out += factor x */
FG_INLINE void add_scaled(size_t n, double factor, const double *x, double *out) {
    for (size_t i = 0; i < n; i += FG_WIDTH) {
        fg_store(out + i, fg_load(out + i) + factor * fg_load(x + i));
    }
}

/* matrix += factor x y' */
FG_INLINE void add_outer(size_t n, double factor, const double *x, const double *y,
                         double *matrix) {
    for (size_t j = 0; j < n; j += FG_WIDTH) {
        const fg_vector part = factor * fg_load(y + j);
#pragma GCC unroll 4
        for (size_t i = 0; i < n; i++) {
            double *at = matrix + i * padded(n) + j;
            fg_store(at, fg_load(at) + x[i] * part);
        }
    }
}

/* out = base + matrix' x. A NULL base is zero. */
FG_INLINE void combine(size_t n, const double *base, const double *x, const double *matrix,
                       double *out) {
    const size_t lanes = n < TILE_ROWS ? n : TILE_ROWS; /* independent sums hide the latency */
    for (size_t j = 0; j < n; j += FG_WIDTH) {
        fg_vector sums[TILE_ROWS] = {base ? fg_load(base + j) : (fg_vector){0}};
        for (size_t i = 0; i < n; i += lanes) {
#pragma GCC unroll 4
            for (size_t lane = 0; lane < lanes; lane++) {
                sums[lane] += x[i + lane] * fg_load(matrix + (i + lane) * padded(n) + j);
            }
        }
        fg_store(out + j, n == 1 ? sums[0] : (sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
}

/* out[j] = the sum over i of weights[i step] matrix[i][j]^2: the size of the terms that a quadratic
 * form sums, and so the scale of its rounding error. */
FG_INLINE void weigh_squares(size_t n, const double *weights, size_t step, const double *matrix,
                             double *out) {
    for (size_t j = 0; j < n; j += FG_WIDTH) {
        fg_vector sum = {0};
        for (size_t i = 0; i < n; i++) {
            const fg_vector row = fg_load(matrix + i * padded(n) + j);
            sum += weights[i * step] * row * row;
        }
        fg_store(out + j, sum);
    }
}

/* One tile of `multiply`, summed in registers. */
FG_INLINE void multiply_tile(size_t n, size_t rows, size_t vectors, const double *base, double sign,
                             const double *a, const double *b, double *out) {
    const size_t stride = padded(n);
    fg_vector sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (size_t k = 0; k < n; k++) {
#pragma GCC unroll 4
        for (size_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
            for (size_t j = 0; j < vectors; j++) {
                sums[i][j] += a[i * stride + k] * fg_load(b + k * stride + j * FG_WIDTH);
            }
        }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
        for (size_t j = 0; j < vectors; j++) {
            const size_t at = i * stride + j * FG_WIDTH;
            fg_store(out + at, base ? fg_load(base + at) + sign * sums[i][j] : sign * sums[i][j]);
        }
    }
}

/* With `upper`, it leaves out the tiles that lie wholly below the diagonal. */
FG_INLINE void multiply_tiles(size_t n, size_t rows, bool upper, const double *base, double sign,
                              const double *a, const double *b, double *out) {
    for (size_t i = 0; i < n; i += rows) {
        for (size_t j = upper ? i / FG_WIDTH * FG_WIDTH : 0; j < n;) {
            const size_t left = (n - j + FG_WIDTH - 1) / FG_WIDTH;
            const size_t at = i * padded(n) + j;
            const double *from = base ? base + at : NULL;
            const double *across = a + i * padded(n);
            size_t vectors = 1;
            if (TILE_VECTORS == 4 && (left == 4 || left > 6)) {
                multiply_tile(n, rows, vectors = TILE_VECTORS, from, sign, across, b + j, out + at);
            } else if (TILE_VECTORS == 4 && left >= 3) {
                multiply_tile(n, rows, vectors = TILE_VECTORS - 1, from, sign, across, b + j,
                              out + at);
            } else if (left >= 2) {
                multiply_tile(n, rows, vectors = 2, from, sign, across, b + j, out + at);
            } else {
                multiply_tile(n, rows, 1, from, sign, across, b + j, out + at);
            }
            j += vectors * FG_WIDTH;
        }
    }
}

static __attribute__((noinline, noclone, unused)) void multiply_any(size_t n, bool upper,
                                                                    const double *base, double sign,
                                                                    const double *a,
                                                                    const double *b, double *out) {
    multiply_tiles(n, TILE_ROWS, upper, base, sign, a, b, out);
}

/* out = base + sign a b. A NULL base is zero. */
FG_INLINE void multiply(size_t n, const double *base, double sign, const double *a, const double *b,
                        double *out) {
    if (IS_SMALL(n)) {
        multiply_tiles(n, n, false, base, sign, a, b, out);
    } else {
        multiply_any(n, false, base, sign, a, b, out);
    }
}

FG_INLINE void transpose(size_t n, const double *matrix, double *out) {
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            out[i * padded(n) + j] = matrix[j * padded(n) + i];
        }
    }
}

/* Transposes FG_WIDTH rows of one vector, by exchanging ever smaller blocks across the diagonal. */
FG_INLINE void transpose_vectors(fg_vector *rows) {
    const fg_mask lanes = fg_lane_numbers();
#pragma GCC unroll 3
    for (int half = FG_WIDTH / 2; half > 0; half /= 2) {
        const fg_mask is_right = (lanes & half) != 0;
#pragma GCC unroll 8
        for (int i = 0; i < FG_WIDTH; i++) {
            if ((i & half) == 0) {
                const fg_vector upper = rows[i];
                rows[i] = fg_select(is_right, fg_swap_lanes(rows[i + half], half), upper);
                rows[i + half] = fg_select(is_right, rows[i + half], fg_swap_lanes(upper, half));
            }
        }
    }
}

static __attribute__((noinline, unused)) void symmetrise_any(size_t n, double *matrix) {
    const size_t stride = padded(n);
    for (size_t i = 0; i < n; i += FG_WIDTH) {
        for (size_t j = i; j < n; j += FG_WIDTH) {
            fg_vector rows[FG_WIDTH];
#pragma GCC unroll 8
            for (size_t k = 0; k < FG_WIDTH; k++) {
                rows[k] = fg_load(matrix + (i + k) * stride + j);
            }
            transpose_vectors(rows);
#pragma GCC unroll 8
            for (int k = 0; k < FG_WIDTH; k++) {
                double *to = matrix + (j + k) * stride + i;
                fg_store(to,
                         i < j ? rows[k] : fg_select(fg_lane_numbers() < k, rows[k], fg_load(to)));
            }
        }
    }
}

/* Copies the upper triangle to the lower. */
FG_INLINE void symmetrise(size_t n, double *matrix) {
    if (!IS_SMALL(n)) {
        symmetrise_any(n, matrix);
        return;
    }
    for (size_t i = 1; i < n; i++) {
#pragma GCC unroll 4
        for (size_t j = 0; j < i; j++) {
            matrix[i * padded(n) + j] = matrix[j * padded(n) + i];
        }
    }
}

/* `multiply` where the result is symmetric, which this makes it exactly. Rounding would leave it
 * slightly asymmetric, and an unstable model would amplify that without end. */
FG_INLINE void multiply_symmetric(size_t n, const double *base, double sign, const double *a,
                                  const double *b, double *out) {
    if (IS_SMALL(n)) {
        multiply_tiles(n, n, false, base, sign, a, b, out);
    } else {
        multiply_any(n, true, base, sign, a, b, out);
    }
    symmetrise(n, out);
}

#endif
