/* Products and transposes of the padded matrices of padded.h, under the same rules. */
#ifndef FG_INFER_KALMAN_ALGEBRA_H
#define FG_INFER_KALMAN_ALGEBRA_H

#include "infer/kalman/padded.h"
#include "math/dense.h"
#include "math/vector_square.h"

/* strip(vectors, j, ...) for strips of the first n columns, each a constant number of vectors wide:
 * as many as the registers hold, but so that the last strip is not a narrow one. */
#define BY_STRIPS(strip, n, ...)                                                                   \
    for (size_t j = 0; j < (n);) {                                                                 \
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
                               double *matrix) {
    BY_STRIPS(add_outer_strip, n, n, factor, x, y, matrix);
}

/* matrix += factor x y' */
FG_INLINE void add_outer(size_t n, double factor, const double *x, const double *y,
                         double *matrix) {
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
                             double *out) {
    BY_STRIPS(combine_strip, n, n, base, x, matrix, out);
}

/* out = base + matrix' x. A NULL base is zero. */
FG_INLINE void combine(size_t n, const double *base, const double *x, const double *matrix,
                       double *out) {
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

/* out = base + sign a b, where b has `depth` rows and a NULL base is zero. Rows are worked out
 * TILE_ROWS at a time, so `a` and `out` must have room for those left over. */
typedef struct {
    size_t rows, depth;
    const double *base;
    double sign;
    const double *a, *b;
    double *out;
} matrix_product;

/* One tile, summed in registers. */
FG_INLINE size_t multiply_tile(size_t vectors, size_t first, size_t n, size_t row, size_t rows,
                               fg_orientation a_is, matrix_product p) {
    const size_t stride = padded(n);
    const size_t down = a_is == FG_AS_IS ? stride : 1;
    const size_t across = a_is == FG_AS_IS ? 1 : stride;
    fg_vector sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (size_t k = 0; k < p.depth; k++) {
#pragma GCC unroll 4
        for (size_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
            for (size_t j = 0; j < vectors; j++) {
                sums[i][j] += p.a[(row + i) * down + k * across] *
                              fg_load(p.b + k * stride + first + j * FG_WIDTH);
            }
        }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
        for (size_t j = 0; j < vectors; j++) {
            const size_t at = (row + i) * stride + first + j * FG_WIDTH;
            const fg_vector sum = p.sign * sums[i][j];
            fg_store(p.out + at, p.base ? fg_load(p.base + at) + sum : sum);
        }
    }
    return vectors * FG_WIDTH;
}

/* With `lower`, it leaves out the tiles that lie wholly above the diagonal. */
FG_INLINE void multiply_tiles(size_t n, size_t rows, bool lower, fg_orientation a_is,
                              matrix_product p) {
    for (size_t i = 0; i < p.rows; i += rows) {
        const size_t columns = lower && i + rows < n ? i + rows : n;
        BY_STRIPS(multiply_tile, columns, n, i, rows, a_is, p);
    }
}

OUT_OF_LINE void multiply_any(size_t n, bool lower, const matrix_product *p) {
    multiply_tiles(n, TILE_ROWS, lower, FG_AS_IS, *p);
}

/* out = base + sign a b */
FG_INLINE void multiply(size_t n, const double *base, double sign, const double *a, const double *b,
                        double *out) {
    const matrix_product p = {n, n, base, sign, a, b, out};
    if (IS_SMALL(n)) {
        multiply_tiles(n, n, false, FG_AS_IS, p);
    } else {
        multiply_any(n, false, &p);
    }
}

/* out = a b, where a has `count` rows. */
FG_INLINE void multiply_rows(size_t n, size_t count, const double *a, const double *b,
                             double *out) {
    multiply_any(n, false, &(matrix_product){count, n, NULL, 1, a, b, out});
}

/* matrix -= x' y, where both have `count` rows. */
OUT_OF_LINE void subtract_outers(size_t n, size_t count, const double *x, const double *y,
                                 double *matrix) {
    multiply_tiles(n, TILE_ROWS, false, FG_TRANSPOSED,
                   (matrix_product){n, count, matrix, -1, x, y, matrix});
}

/* The transpose of the square of FG_WIDTH rows that starts here. */
FG_INLINE void load_transposed(const double *square, size_t stride, fg_vector *rows) {
    FG_FOR_LANES(k) {
        rows[k] = fg_load(square + k * stride);
    }
    fg_transpose_square(rows);
}

FG_INLINE void transpose(size_t n, const double *matrix, double *out) {
    const size_t stride = padded(n);
    for (size_t i = 0; i < n; i += FG_WIDTH) {
        for (size_t j = 0; j < n; j += FG_WIDTH) {
            fg_vector rows[FG_WIDTH];
            load_transposed(matrix + i * stride + j, stride, rows);
            FG_FOR_LANES(k) {
                fg_store(out + (j + k) * stride + i, rows[k]);
            }
        }
    }
}

OUT_OF_LINE void symmetrise_any(size_t n, double *matrix) {
    const size_t stride = padded(n);
    for (size_t i = 0; i < n; i += FG_WIDTH) {
        for (size_t j = 0; j <= i; j += FG_WIDTH) {
            fg_vector rows[FG_WIDTH];
            load_transposed(matrix + i * stride + j, stride, rows);
            FG_FOR_LANES(k) {
                double *to = matrix + (j + k) * stride + i;
                const fg_mask is_above = fg_lane_numbers() > (int64_t)k;
                fg_store(to, j < i ? rows[k] : fg_select(is_above, rows[k], fg_load(to)));
            }
        }
    }
}

/* Copies the lower triangle to the upper. */
FG_INLINE void symmetrise(size_t n, double *matrix) {
    if (!IS_SMALL(n)) {
        symmetrise_any(n, matrix);
        return;
    }
    for (size_t i = 1; i < n; i++) {
#pragma GCC unroll 4
        for (size_t j = 0; j < i; j++) {
            matrix[j * padded(n) + i] = matrix[i * padded(n) + j];
        }
    }
}

/* `multiply` where the result is symmetric, which this makes it exactly. Rounding would leave it
 * slightly asymmetric, and an unstable model would amplify that without end. */
FG_INLINE void multiply_symmetric(size_t n, const double *base, double sign, const double *a,
                                  const double *b, double *out) {
    if (IS_SMALL(n)) {
        multiply(n, base, sign, a, b, out);
    } else {
        multiply_any(n, true, &(matrix_product){n, n, base, sign, a, b, out});
    }
    symmetrise(n, out);
}

/* out = base + sign root root'. `work` is a matrix. */
FG_INLINE void add_square(size_t n, const double *base, double sign, const double *root,
                          double *work, double *out) {
    transpose(n, root, work);
    multiply_symmetric(n, base, sign, root, work, out);
}

#endif
