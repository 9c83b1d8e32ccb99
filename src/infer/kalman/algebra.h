/* Products and transposes of the padded matrices of padded.h, under the same rules. */
#ifndef FG_INFER_KALMAN_ALGEBRA_H
#define FG_INFER_KALMAN_ALGEBRA_H

#include "infer/kalman/padded.h"

/* strip(vectors, j, ...) for strips of the columns j to n, each a constant number of vectors wide:
 * as many as the registers hold, but so that the last strip is not a narrow one. */
#define BY_STRIPS(strip, first, n, ...)                                                            \
    for (size_t j = (first); j < (n);) {                                                           \
        const size_t left = ((n)-j + FG_WIDTH - 1) / FG_WIDTH;                                     \
        if (TILE_VECTORS == 4 && (left == 4 || left > 6)) {                                        \
            j += strip(TILE_VECTORS, j, __VA_ARGS__);                                              \
        } else if (TILE_VECTORS == 4 && left >= 3) {                                               \
            j += strip(TILE_VECTORS - 1, j, __VA_ARGS__);                                          \
        } else {                                                                                   \
            j += left >= 2 ? strip(2, j, __VA_ARGS__) : strip(1, j, __VA_ARGS__);                  \
        }                                                                                          \
    }

/* Each function of a strip returns its width. */
FG_INLINE size_t add_outer_strip(size_t vectors, size_t first, size_t n, double factor,
                                 const double *x, const double *y, double *matrix) {
    fg_vector parts[TILE_VECTORS];
#pragma GCC unroll 4
    for (size_t j = 0; j < vectors; j++) {
        parts[j] = factor * fg_load(y + first + j * FG_WIDTH);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < n; i++) {
        const double weight = x[i];
#pragma GCC unroll 4
        for (size_t j = 0; j < vectors; j++) {
            double *at = matrix + i * padded(n) + first + j * FG_WIDTH;
            fg_store(at, fg_load(at) + weight * parts[j]);
        }
    }
    return vectors * FG_WIDTH;
}

OUT_OF_LINE void add_outer_any(size_t n, double factor, const double *x, const double *y,
                               double *matrix){
    BY_STRIPS(add_outer_strip, 0, n, n, factor, x, y, matrix)}

/* matrix += factor x y' */
FG_INLINE
    void add_outer(size_t n, double factor, const double *x, const double *y, double *matrix) {
    if (IS_SMALL(n) || n <= FG_WIDTH) {
        for (size_t j = 0; j < n; j += FG_WIDTH) {
            add_outer_strip(1, j, n, factor, x, y, matrix);
        }
    } else {
        add_outer_any(n, factor, x, y, matrix);
    }
}

/* Even and odd rows have sums of their own, which hides the latency. */
FG_INLINE size_t combine_strip(size_t vectors, size_t first, size_t n, const double *base,
                               const double *x, const double *matrix, double *out) {
    fg_vector sums[2][TILE_VECTORS] = {0};
    for (size_t i = 0; i < n; i += 2) {
#pragma GCC unroll 8
        for (size_t k = 0; k < 2 * vectors; k++) {
            const size_t row = i + k / vectors;
            sums[k / vectors][k % vectors] +=
                x[row] * fg_load(matrix + row * padded(n) + first + k % vectors * FG_WIDTH);
        }
    }
#pragma GCC unroll 4
    for (size_t j = 0; j < vectors; j++) {
        const size_t at = first + j * FG_WIDTH;
        const fg_vector sum = sums[0][j] + sums[1][j];
        fg_store(out + at, base ? fg_load(base + at) + sum : sum);
    }
    return vectors * FG_WIDTH;
}

OUT_OF_LINE void combine_any(size_t n, const double *base, const double *x, const double *matrix,
                             double *out){BY_STRIPS(combine_strip, 0, n, n, base, x, matrix, out)}

/* out = base + matrix' x. A NULL base is zero. */
FG_INLINE
    void combine(size_t n, const double *base, const double *x, const double *matrix, double *out) {
    if (!IS_SMALL(n) && n > FG_WIDTH) {
        combine_any(n, base, x, matrix, out);
        return;
    }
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
FG_INLINE size_t multiply_tile(size_t vectors, size_t first, size_t n, size_t rows,
                               const double *base, double sign, const double *a, const double *b,
                               double *out) {
    const size_t stride = padded(n);
    fg_vector sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (size_t k = 0; k < n; k++) {
#pragma GCC unroll 4
        for (size_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
            for (size_t j = 0; j < vectors; j++) {
                sums[i][j] += a[i * stride + k] * fg_load(b + k * stride + first + j * FG_WIDTH);
            }
        }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
        for (size_t j = 0; j < vectors; j++) {
            const size_t at = i * stride + first + j * FG_WIDTH;
            fg_store(out + at, base ? fg_load(base + at) + sign * sums[i][j] : sign * sums[i][j]);
        }
    }
    return vectors * FG_WIDTH;
}

/* With `upper`, it leaves out the tiles that lie wholly below the diagonal. */
FG_INLINE void multiply_tiles(size_t n, size_t rows, bool upper, const double *base, double sign,
                              const double *a, const double *b, double *out) {
    for (size_t i = 0; i < n; i += rows) {
        const size_t at = i * padded(n);
        BY_STRIPS(multiply_tile, upper ? i / FG_WIDTH * FG_WIDTH : 0, n, n, rows,
                  base ? base + at : NULL, sign, a + at, b, out + at)
    }
}

OUT_OF_LINE void multiply_any(size_t n, bool upper, const double *base, double sign,
                              const double *a, const double *b, double *out) {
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

/* Loads the transpose of a square of FG_WIDTH rows, exchanging ever smaller blocks across its
 * diagonal. */
FG_INLINE void load_transposed(const double *square, size_t stride, fg_vector *rows) {
#pragma GCC unroll 8
    for (size_t k = 0; k < FG_WIDTH; k++) {
        rows[k] = fg_load(square + k * stride);
    }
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

FG_INLINE void transpose(size_t n, const double *matrix, double *out) {
    const size_t stride = padded(n);
    for (size_t i = 0; i < n; i += FG_WIDTH) {
        for (size_t j = 0; j < n; j += FG_WIDTH) {
            fg_vector rows[FG_WIDTH];
            load_transposed(matrix + i * stride + j, stride, rows);
#pragma GCC unroll 8
            for (size_t k = 0; k < FG_WIDTH; k++) {
                fg_store(out + (j + k) * stride + i, rows[k]);
            }
        }
    }
}

OUT_OF_LINE void symmetrise_any(size_t n, double *matrix) {
    const size_t stride = padded(n);
    for (size_t i = 0; i < n; i += FG_WIDTH) {
        for (size_t j = i; j < n; j += FG_WIDTH) {
            fg_vector rows[FG_WIDTH];
            load_transposed(matrix + i * stride + j, stride, rows);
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
