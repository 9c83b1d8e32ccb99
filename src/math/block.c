#include "math/block.h"

#include "base/memory.h"
#include "math/vector_inline.h"

/* A tile of the product stays in registers. Fronts are worked through in bands of rows. */
enum { TILE_ROWS = FG_WIDTH == 8 ? 8 : 4, TILE_VECTORS = 3, BAND = FG_MAX_WIDTH };

typedef struct {
    size_t depth;
    double scale;
    fg_block_view a;
    fg_block b, c;
    fg_block start; /* what the product is added to */
} product;

FG_INLINE void multiply_tile(const product *p, size_t row, size_t column, int rows, int vectors) {
    fg_vector sums[TILE_ROWS][TILE_VECTORS] = {0};
    const double *a = p->a.data + row * p->a.down;
    const double *b = p->b.data + column;
    for (size_t k = 0; k < p->depth; k++, a += p->a.across, b += p->b.stride) {
        fg_vector across[TILE_VECTORS];
#pragma GCC unroll 3
        for (int j = 0; j < vectors; j++) {
            across[j] = fg_load(b + (size_t)j * FG_WIDTH);
        }
#pragma GCC unroll 8
        for (int i = 0; i < rows; i++) {
#pragma GCC unroll 3
            for (int j = 0; j < vectors; j++) {
                sums[i][j] += a[i * p->a.down] * across[j];
            }
        }
    }
    const double scale = p->scale;
    const fg_block start = fg_block_at(p->start, row, column);
    const fg_block c = fg_block_at(p->c, row, column);
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++) {
#pragma GCC unroll 3
        for (int j = 0; j < vectors; j++) {
            const size_t at = (size_t)j * FG_WIDTH;
            fg_store(fg_block_row(c, i) + at,
                     fg_load(fg_block_row(start, i) + at) + scale * sums[i][j]);
        }
    }
}

/* The last columns, which are `some`: fewer than a vector. */
FG_INLINE void multiply_edge(const product *p, size_t row, size_t column, int rows, size_t some) {
    fg_vector sums[TILE_ROWS] = {0};
    const double *a = p->a.data + row * p->a.down;
    const double *b = p->b.data + column;
    for (size_t k = 0; k < p->depth; k++, a += p->a.across, b += p->b.stride) {
        const fg_vector across = fg_load_some(b, some, 0);
#pragma GCC unroll 8
        for (int i = 0; i < rows; i++) {
            sums[i] += a[i * p->a.down] * across;
        }
    }
    const double scale = p->scale;
    const fg_block start = fg_block_at(p->start, row, column);
    const fg_block c = fg_block_at(p->c, row, column);
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++) {
        fg_store_some(fg_block_row(c, i), some,
                      fg_load_some(fg_block_row(start, i), some, 0) + scale * sums[i]);
    }
}

/* On its own it has all the registers. */
__attribute__((noinline)) static void multiply_whole_tile(const product *p, size_t row,
                                                          size_t column) {
    multiply_tile(p, row, column, TILE_ROWS, TILE_VECTORS);
}

/* A tile one vector wide waits on its loads, so the last four vectors go two and two. */
FG_INLINE void multiply_rows(const product *p, size_t row, int rows, size_t columns) {
    size_t column = 0;
    for (;
         column + (size_t)TILE_VECTORS * FG_WIDTH <= columns && (columns - column) / FG_WIDTH != 4;
         column += (size_t)TILE_VECTORS * FG_WIDTH) {
        if (rows == TILE_ROWS) {
            multiply_whole_tile(p, row, column);
        } else {
            multiply_tile(p, row, column, rows, TILE_VECTORS);
        }
    }
    for (; column + (size_t)2 * FG_WIDTH <= columns; column += (size_t)2 * FG_WIDTH) {
        multiply_tile(p, row, column, rows, 2);
    }
    for (; column + FG_WIDTH <= columns; column += FG_WIDTH) {
        multiply_tile(p, row, column, rows, 1);
    }
    if (column < columns) {
        multiply_edge(p, row, column, rows, columns - column);
    }
}

static void multiply_onto(size_t rows, size_t columns, size_t depth, double scale, fg_block_view a,
                          fg_block b, fg_block start, fg_block c) {
    const product p = {depth, scale, a, b, c, start};
    size_t row = 0;
    for (; row + TILE_ROWS <= rows; row += TILE_ROWS) {
        multiply_rows(&p, row, TILE_ROWS, columns);
    }
    if (TILE_ROWS > 4 && row + 4 <= rows) {
        multiply_rows(&p, row, 4, columns);
        row += 4;
    }
    if (row + 2 <= rows) {
        multiply_rows(&p, row, 2, columns);
        row += 2;
    }
    if (row < rows) {
        multiply_rows(&p, row, 1, columns);
    }
}

static void multiply(size_t rows, size_t columns, size_t depth, double scale, fg_block_view a,
                     fg_block b, fg_block c) {
    if (depth > 0) {
        multiply_onto(rows, columns, depth, scale, a, b, c, c);
    }
}

/* Eliminates the first rows of a band from its others. The blocks start on the diagonal. */
static void factor_band(size_t pivots, size_t rows, size_t columns, fg_block front,
                        fg_block panel) {
    for (size_t k = 0; k < pivots; k++) {
        const double *pivot_row = fg_block_row(front, k);
        const double inverse = 1 / pivot_row[k];
        for (size_t j = 0; j < columns; j += FG_WIDTH) {
            const fg_vector unit = inverse * fg_load(pivot_row + j);
            fg_store(fg_block_row(panel, k) + j, unit);
            for (size_t i = k + 1; i < rows; i++) {
                double *to = fg_block_row(front, i) + j;
                fg_store(to, fg_load(to) - pivot_row[i] * unit);
            }
        }
        fg_block_row(panel, k)[k] = inverse;
    }
}

/* Each band takes all that it owes to the pivots above it in one product. */
static void factor(fg_front_shape shape, double *front_data, double *panel_data) {
    const fg_block front = {front_data, shape.stride};
    const fg_block panel = {panel_data, shape.stride};
    for (size_t first = 0; first < shape.width; first += BAND) {
        const size_t rows = fg_min_size(BAND, shape.width - first);
        const size_t columns = shape.stride - first;
        multiply(rows, columns, fg_min_size(first, shape.own), -1,
                 fg_block_transposed(fg_block_at(front, 0, first)), fg_block_at(panel, 0, first),
                 fg_block_at(front, first, first));
        if (first < shape.own) {
            factor_band(fg_min_size(BAND, shape.own - first), rows, columns,
                        fg_block_at(front, first, first), fg_block_at(panel, first, first));
        }
    }
}

/* In what follows the blocks start on the diagonal at a band of `rows` rows, and S is the inverse:
 *     S[i][j] = [i = j] / d[i] - sum over k > i of U[i][k] S[k][j],  for j >= i. */

/* The band's entries to the right of its diagonal block, and their mirror image. */
static void invert_beside(size_t rows, size_t width, fg_block panel, fg_block inverse) {
    const size_t from = rows / FG_WIDTH * FG_WIDTH;
    const size_t to = (width + FG_WIDTH - 1) / FG_WIDTH * FG_WIDTH;
    for (size_t i = 0; i < rows; i++) {
        memset(fg_block_row(inverse, i) + from, 0, (to - from) * sizeof(double));
    }
    multiply(rows, to - from, width - rows, -1, fg_block_as_is(fg_block_at(panel, 0, rows)),
             fg_block_at(inverse, rows, from), fg_block_at(inverse, 0, from));
    for (size_t i = rows - 1; i-- > 0;) {
        for (size_t j = from; j < to; j += FG_WIDTH) {
            fg_vector sum = fg_load(fg_block_row(inverse, i) + j);
            for (size_t k = rows - 1; k > i; k--) {
                sum -= fg_block_row(panel, i)[k] * fg_load(fg_block_row(inverse, k) + j);
            }
            fg_store(fg_block_row(inverse, i) + j, sum);
        }
    }
    for (size_t j = rows; j < width; j++) {
        for (size_t i = 0; i < rows; i++) {
            fg_block_row(inverse, j)[i] = fg_block_row(inverse, i)[j];
        }
    }
}

static void invert_diagonal(size_t rows, size_t width, fg_block panel, fg_block inverse) {
    double beyond[BAND][BAND] = {0}; /* the terms with k past the band */
    multiply(rows, BAND, width - rows, -1, fg_block_as_is(fg_block_at(panel, 0, rows)),
             fg_block_at(inverse, rows, 0), (fg_block){beyond[0], BAND});
    for (size_t i = rows; i-- > 0;) {
        const double *unit = fg_block_row(panel, i);
        beyond[i][i] += unit[i];
        for (size_t j = rows; j-- > i;) {
            double *row = fg_block_row(inverse, j);
            double sum = beyond[i][j];
            for (size_t k = rows - 1; k > i; k--) {
                sum -= unit[k] * row[k];
            }
            row[i] = fg_block_row(inverse, i)[j] = sum;
        }
    }
}

static void invert(fg_front_shape shape, const double *panel_data, double *front_data) {
    for (size_t end = shape.own; end > 0;) {
        const size_t first = (end - 1) / BAND * BAND;
        const fg_block panel =
            fg_block_at((fg_block){(double *)panel_data, shape.stride}, first, first);
        const fg_block inverse = fg_block_at((fg_block){front_data, shape.stride}, first, first);
        if (end < shape.width) {
            invert_beside(end - first, shape.width - first, panel, inverse);
        }
        invert_diagonal(end - first, shape.width - first, panel, inverse);
        end = first;
    }
}

static void solve_forward(fg_front_shape shape, const double *panel, double *x) {
    for (size_t i = 0; i < shape.own; i++) {
        const double *unit = panel + i * shape.stride;
        const double solved = x[i];
#pragma omp simd
        for (size_t j = i + 1; j < shape.width; j++) {
            x[j] -= unit[j] * solved;
        }
    }
}

static void solve_backward(fg_front_shape shape, const double *panel, double *x) {
    for (size_t i = shape.own; i-- > 0;) {
        const double *unit = panel + i * shape.stride;
        size_t j = shape.width;
        fg_vector sums = {0};
        for (; j > i + (size_t)2 * FG_WIDTH; j -= FG_WIDTH) {
            sums += fg_load(unit + j - FG_WIDTH) * fg_load(x + j - FG_WIDTH);
        }
        double solved = x[i] - fg_sum_across(sums);
        while (--j > i) {
            solved -= unit[j] * x[j];
        }
        x[i] = solved;
    }
}

/* Most rows are too short to be worth a call of memcpy. */
static void copy_upper(size_t rows, size_t end, const fg_upper *from, const fg_upper *to) {
    for (size_t i = 0; i < rows; i++) {
        const double *source = fg_upper_row(*from, i);
        double *target = fg_upper_row(*to, i);
        if (end - i < FG_WIDTH) {
            fg_store_some(target + i, end - i, fg_load_some(source + i, end - i, 0));
            continue;
        }
        for (size_t j = i; j + FG_WIDTH < end; j += FG_WIDTH) {
            fg_store(target + j, fg_load(source + j));
        }
        fg_store(target + end - FG_WIDTH, fg_load(source + end - FG_WIDTH));
    }
}

static inline double greater(double a, double b) {
    return a > b ? a : b;
}

static void rotate(size_t n, fg_rotation rotation, size_t to_sizes, double *p, double *q) {
    double *p_sizes = p + to_sizes;
    double *q_sizes = q + to_sizes;
#pragma omp simd
    for (size_t j = 0; j < n; j++) {
        q[j] -= rotation.multiple * p[j];
        p[j] += rotation.gain * q[j];
        q_sizes[j] = greater(q_sizes[j], __builtin_fabs(rotation.multiple) * p_sizes[j]);
        p_sizes[j] = greater(p_sizes[j], __builtin_fabs(rotation.gain) * q_sizes[j]);
    }
}

FG_INLINE void rotate_back_by(size_t n, fg_rotation rotation, bool exchange, size_t step, double *p,
                              double *q) {
    double *p_to = exchange ? q : p;
    double *q_to = exchange ? p : q;
#pragma omp simd
    for (size_t j = 0; j < n; j++) {
        const double q_back = q[j * step] + rotation.gain * p[j * step];
        const double p_back = p[j * step] - rotation.multiple * q_back;
        p_to[j * step] = p_back;
        q_to[j * step] = q_back;
    }
}

static void rotate_back(size_t n, fg_rotation rotation, bool exchange, size_t step, double *p,
                        double *q) {
    if (step == 1) {
        rotate_back_by(n, rotation, exchange, 1, p, q);
    } else {
        rotate_back_by(n, rotation, exchange, step, p, q);
    }
}

const fg_block_kernels FG_KERNELS(fg_blocks) = {
    .multiply = multiply,
    .multiply_onto = multiply_onto,
    .factor = factor,
    .invert = invert,
    .solve_forward = solve_forward,
    .solve_backward = solve_backward,
    .copy_upper = copy_upper,
    .rotate = rotate,
    .rotate_back = rotate_back,
};
