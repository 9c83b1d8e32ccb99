/* A product of twofold numbers takes a dozen operations, so memory keeps up with plain loops over
 * one row at a time, and nothing here is blocked. */
#include "math/block.h"
#include "math/twofold.h"

/* A row of twofold numbers. */
typedef struct {
    double *high;
    size_t to_low;
} line;

static line front_row(fg_front_shape shape, double *front, size_t row) {
    return (line){front + row * shape.stride, shape.width * shape.stride};
}

static line panel_row(fg_front_shape shape, const double *panel, size_t row) {
    return (line){(double *)panel + row * shape.stride, shape.own * shape.stride};
}

FG_INLINE fg_twofold get(line row, size_t column) {
    return fg_twofold_at(row.high + column, row.to_low);
}

FG_INLINE void put(line row, size_t column, fg_twofold x) {
    fg_twofold_put(row.high + column, row.to_low, x);
}

/* The next three take whole vectors of columns, from the one that has column `first`. */
FG_INLINE size_t vector_start(size_t column) {
    return column / FG_WIDTH * FG_WIDTH;
}

/* to -= weight from, which leaves it untidy. */
FG_INLINE void subtract(size_t first, size_t end, fg_twofold weight, line from, line to) {
    for (size_t at = vector_start(first); at < end; at += FG_WIDTH) {
#pragma GCC ivdep
        for (size_t j = 0; j < FG_WIDTH; j++) {
            put(to, at + j,
                fg_twofold_add_product(get(to, at + j), fg_twofold_minus(weight),
                                       get(from, at + j)));
        }
    }
}

FG_INLINE void tidy(size_t first, size_t end, line row) {
    for (size_t at = vector_start(first); at < end; at += FG_WIDTH) {
#pragma GCC ivdep
        for (size_t j = 0; j < FG_WIDTH; j++) {
            put(row, at + j, fg_twofold_tidy(get(row, at + j)));
        }
    }
}

FG_INLINE void clear(size_t first, size_t end, line row) {
    for (size_t at = vector_start(first); at < end; at += FG_WIDTH) {
        fg_store(row.high + at, fg_splat(0));
        fg_store(row.high + row.to_low + at, fg_splat(0));
    }
}

/* start - the sum of a[j] b[j] over the columns after `diagonal`. The nearest comes last, as
 * it has only just been found. */
static fg_twofold less_products(fg_twofold start, size_t diagonal, size_t end, line a, line b) {
    for (size_t j = end; j-- > diagonal + 1;) {
        start = fg_twofold_add_product(start, fg_twofold_minus(get(a, j)), get(b, j));
    }
    return fg_twofold_tidy(start);
}

static void factor(fg_front_shape shape, double *front, double *panel) {
    for (size_t i = 0; i < shape.width; i++) {
        const line row = front_row(shape, front, i);
        for (size_t k = 0; k < i && k < shape.own; k++) {
            subtract(i, shape.stride, get(front_row(shape, front, k), i),
                     panel_row(shape, panel, k), row);
        }
        tidy(i, shape.stride, row);
        if (i < shape.own) {
            const fg_twofold inverse = fg_twofold_inverse(get(row, i));
            const line unit = panel_row(shape, panel, i);
            clear(i, shape.stride, unit);
            subtract(i, shape.stride, fg_twofold_minus(inverse), row, unit);
            put(unit, i, inverse);
        }
    }
}

static void invert(fg_front_shape shape, const double *panel, double *front) {
    for (size_t i = shape.own; i-- > 0;) {
        const line unit = panel_row(shape, panel, i);
        const line row = front_row(shape, front, i);
        clear(i + 1, shape.width, row);
        for (size_t k = i + 1; k < shape.width; k++) {
            subtract(i + 1, shape.width, get(unit, k), front_row(shape, front, k), row);
        }
        tidy(i + 1, shape.width, row);
        put(row, i, less_products(get(unit, i), i, shape.width, unit, row));
        for (size_t k = i + 1; k < shape.width; k++) {
            put(front_row(shape, front, k), i, get(row, k));
        }
    }
}

static void solve_backward(fg_front_shape shape, const fg_upper *panel, double *x) {
    const line solved = {x, shape.stride};
    for (size_t i = shape.own; i-- > 0;) {
        const line unit = {fg_upper_row(*panel, i), panel->to_low};
        put(solved, i, less_products(get(solved, i), i, shape.width, unit, solved));
    }
}

static void add_row(fg_front_shape shape, size_t count, const uint32_t *listed, const double *row,
                    double *front, double square[2]) {
    for (const uint32_t *i = listed; i < listed + count; i++) {
        const line sums = front_row(shape, front, *i);
        const fg_twofold weight = fg_twofold_of(row[*i]);
        for (size_t at = vector_start(*i); weight.high != 0 && at <= shape.width; at += FG_WIDTH) {
#pragma GCC ivdep
            for (size_t j = 0; j < FG_WIDTH; j++) {
                put(sums, at + j,
                    fg_twofold_add_product(get(sums, at + j), weight, fg_twofold_of(row[at + j])));
            }
        }
    }
    const fg_twofold last = fg_twofold_of(row[shape.width]);
    fg_twofold_add_to(square, 1, fg_twofold_product(last, last));
}

const fg_front_kernels FG_KERNELS(fg_twofold_fronts) = {factor, invert, solve_backward, add_row};
