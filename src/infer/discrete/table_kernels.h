/* Vector kernels over tables of several axes. A table is packed, with its last axis fastest. An
 * operand is laid over it by one stride for each axis, which is 0 where it lacks the axis. */
#ifndef FG_INFER_DISCRETE_TABLE_KERNELS_H
#define FG_INFER_DISCRETE_TABLE_KERNELS_H

#include "math/simd.h"

enum { FG_MOST_TABLE_AXES = 32 };

typedef struct {
    double *entries;
    size_t size;
    uint32_t rank;
    const uint32_t *axes; /* their lengths */
    size_t *offsets;      /* scratch: fg_offset_room(size) */
} fg_table;

static inline size_t fg_offset_room(size_t size) {
    return size + size / 2 + 2 * (size_t)FG_MAX_WIDTH;
}

/* Of multiplying a table by so many operands, or summing it into them, in fg_spend's units. */
static inline double fg_table_work(double operands, double entries) {
    return operands * (40 + 0.15 * entries);
}

typedef enum { FG_COPY, FG_MULTIPLY, FG_ADD } fg_combination;

typedef struct {
    double least; /* among the numbers above zero; infinity if there are none */
    double most;
} fg_table_range;

typedef struct {
    /* entry = operand, entry *= operand, or entry += operand */
    void (*combine)(const fg_table *table, fg_combination how, const double *operand,
                    const size_t *strides);

    /* sum += entry */
    void (*project)(const fg_table *table, double *sums, const size_t *strides);

    /* sums[i] = log(exp sums[i] + the sum of exp entries[i + a multiple of width]) */
    void (*fold_logs)(const fg_table *table, size_t width, double *sums);

    /* Likewise, with the largest in place of the sum. */
    void (*fold_best)(const fg_table *table, size_t width, double *best);

    /* Of numbers that are not negative. */
    fg_table_range (*range)(size_t n, const double *x);

    /* x = scale x + shift */
    void (*rescale)(size_t n, double scale, double shift, double *x);

    /* x = scale above / x, and x = log above + shift - x. Nothing over nothing is nothing. */
    void (*divide)(size_t n, const double *above, double scale, double *x);
    void (*divide_logs)(size_t n, const double *above, double shift, double *x);
} fg_table_kernels;

FG_KERNELS_DECLARE(fg_table_kernels, fg_tables);

#endif
