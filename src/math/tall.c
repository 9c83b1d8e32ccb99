#include "math/tall.h"

#include "base/memory.h"
#include "math/vector_inline.h"
#include "math/vector_square.h"

/* The columns of h b that are made at a time. They stay in the nearest cache while a goes by. */
enum { PANEL = 3 * FG_MAX_WIDTH };

/* Dot products */

FG_INLINE void add_products(size_t rows, size_t some, fg_rows x, fg_rows z, size_t column,
                            fg_vector *sums) {
#pragma GCC unroll 8
    for (size_t i = 0; i < rows; i++) {
        sums[i] += fg_load_some(fg_row(x, i) + column, some, 0) *
                   fg_load_some(fg_row(z, i) + column, some, 0);
    }
}

/* Each of the sums is one row's, still spread over the lanes. */
FG_INLINE void multiply_rows(size_t rows, size_t width, fg_rows x, fg_rows z, fg_vector *sums) {
    const size_t whole = width / FG_WIDTH * FG_WIDTH;
    for (size_t column = 0; column < whole; column += FG_WIDTH) {
        add_products(rows, FG_WIDTH, x, z, column, sums);
    }
    if (whole < width) {
        add_products(rows, width - whole, x, z, whole, sums);
    }
}

static fg_rows from_row(fg_rows rows, size_t first) {
    return (fg_rows){fg_row(rows, first), rows.stride};
}

/* One stage of a transposition, with the halves that it would exchange added together. */
#define FOLD(sums, run)                                                                            \
    _Pragma("GCC unroll 4") for (int i = 0; i < (run); i++) {                                      \
        const fg_vector a = (sums)[i];                                                             \
        const fg_vector b = (sums)[i + (run)];                                                     \
        (sums)[i] = __builtin_shufflevector(a, b, FG_LIST_LANES(FG_EVEN_RUNS, run)) +              \
                    __builtin_shufflevector(a, b, FG_LIST_LANES(FG_ODD_RUNS, run));                \
    }

/* Lane i has the sum across vector i. */
FG_INLINE fg_vector sum_each(fg_vector sums[FG_WIDTH]) {
#if FG_WIDTH >= 8
    FOLD(sums, 4)
#endif
#if FG_WIDTH >= 4
    FOLD(sums, 2)
#endif
    FOLD(sums, 1)
    return sums[0];
}

FG_INLINE void dot_rows(size_t count, size_t width, fg_rows x, fg_rows z, double *out) {
    size_t row = 0;
    for (; row + FG_WIDTH <= count; row += FG_WIDTH) {
        fg_vector sums[FG_WIDTH] = {0};
        multiply_rows(FG_WIDTH, width, from_row(x, row), from_row(z, row), sums);
        fg_store(out + row, sum_each(sums));
    }
    for (; row < count; row++) {
        fg_vector sum = {0};
        multiply_rows(1, width, from_row(x, row), from_row(z, row), &sum);
        out[row] = fg_sum_across(sum);
    }
}

/* A row that all share is loaded once for several. */
static void dots(size_t count, size_t width, fg_rows x, fg_rows z, double *out) {
    if (x.stride == 0 || z.stride == 0) {
        dot_rows(count, width, x.stride ? x : z, (fg_rows){x.stride ? z.data : x.data, 0}, out);
    } else {
        dot_rows(count, width, x, z, out);
    }
}

/* Sums of rows */

FG_INLINE void add_column(size_t rows, size_t some, const double *weights, const double *x,
                          size_t stride, double *sum) {
    fg_vector halves[2] = {0};
#pragma GCC unroll 16
    for (size_t i = 0; i < rows; i++) {
        halves[i % 2] += weights[i] * fg_load_some(x + i * stride, some, 0);
    }
    fg_store_some(sum, some, fg_load_some(sum, some, 0) + (halves[0] + halves[1]));
}

FG_INLINE void add_few_rows(size_t rows, size_t width, const double *weights, fg_rows x,
                            double *sum) {
    for (size_t j = 0; j < width; j += FG_WIDTH) {
        add_column(rows, fg_some_of(width - j), weights, x.data + j, x.stride, sum + j);
    }
}

static void add_rows(size_t count, size_t width, const double *weights, fg_rows x, double *sum) {
    enum { TOGETHER = 16 };
    size_t row = 0;
    for (; row + TOGETHER <= count; row += TOGETHER) {
        add_few_rows(TOGETHER, width, weights + row, from_row(x, row), sum);
    }
    for (; row < count; row++) {
        add_few_rows(1, width, weights + row, from_row(x, row), sum);
    }
}

/* Gram matrices */

/* One vector's worth of the columns of h b, for all the data. */
FG_INLINE void weigh_column(size_t size, const fg_gram *gram, size_t column, double *panel) {
    const fg_gram g = *gram; /* which no store to the panel can touch */
    const size_t some = column < g.b.width ? fg_some_of(g.b.width - column) : 0;
    const fg_mask is_extra = fg_lane_numbers() + (int64_t)column == (int64_t)g.b.width;
    const double *b = g.b.rows.data + (some > 0 ? column : 0);
    for (size_t i = 0; i < g.count; i++) {
        for (size_t k = 0, row = i * size; k < size; k++, row++) {
            fg_vector sum = fg_select(is_extra, fg_splat(g.extra ? g.extra[row] : 0), fg_splat(0));
            for (size_t l = 0; l < size; l++) {
                sum += fg_row(g.h, i)[k * size + l] *
                       fg_load_some(b + (i * size + l) * g.b.rows.stride, some, 0);
            }
            fg_store(panel + row * PANEL, sum);
        }
    }
}

static void add_panel(const fg_gram *g, size_t first, size_t columns, fg_block sum) {
    _Alignas(fg_vector) double panel[FG_GRAM_ROWS * PANEL];
    for (size_t j = 0; j < columns; j += FG_WIDTH) {
        if (g->size == 1) {
            weigh_column(1, g, first + j, panel + j);
        } else {
            weigh_column(g->size, g, first + j, panel + j);
        }
    }
    const size_t end = g->upper ? fg_min_size(first + columns, g->a.width) : g->a.width;
    for (size_t band = 0; band < end; band += FG_MAX_WIDTH) {
        const size_t skipped = g->upper && band > first ? band - first : 0;
        FG_KERNELS(fg_blocks).multiply(
            fg_min_size(FG_MAX_WIDTH, end - band), columns - skipped, g->count * g->size, 1,
            (fg_block_view){g->a.rows.data + band, 1, g->a.rows.stride},
            (fg_block){panel + skipped, PANEL}, fg_block_at(sum, band, first + skipped));
    }
}

/* The narrow panel goes first, where a triangle has the fewest rows. */
static void add_gram(const fg_gram *gram, fg_block sum) {
    const size_t padded = fg_padded(gram->b.width + (gram->extra != NULL));
    const size_t most = FG_GRAM_ROWS / gram->size;
    for (size_t first = 0; first < gram->count; first += most) {
        const size_t row = first * gram->size;
        fg_gram some = *gram;
        some.count = fg_min_size(most, gram->count - first);
        some.a.rows = from_row(gram->a.rows, row);
        some.b.rows = from_row(gram->b.rows, row);
        some.h = from_row(gram->h, first);
        some.extra = gram->extra ? gram->extra + row : NULL;
        for (size_t column = 0, width; column < padded; column += width) {
            width = (padded - column - 1) % PANEL + 1;
            add_panel(&some, column, fg_min_size(width, sum.stride - column), sum);
        }
    }
}

const fg_tall_kernels FG_KERNELS(fg_tall) = {dots, add_rows, add_gram};
