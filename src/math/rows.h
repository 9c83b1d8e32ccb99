/* Numbers for each of many rows, which may all share them. */
#ifndef FG_MATH_ROWS_H
#define FG_MATH_ROWS_H

#include <stddef.h>

#include "base/memory.h"
#include "factord/arena.h"

/* With a stride of 0, all rows share the numbers. */
typedef struct {
    const double *data;
    size_t stride;
} fg_rows;

/* Likewise, to be added to; rows that share numbers sum into them. NULL data: not wanted. */
typedef struct {
    double *data;
    size_t stride;
} fg_sums;

static inline const double *fg_row(fg_rows rows, size_t row) {
    return rows.data + row * rows.stride;
}

static inline double *fg_sum_row(fg_sums sums, size_t row) {
    return sums.data + row * sums.stride;
}

/* Zeros: `size` for each row, or for all to share. A failure shows in the arena's status. */
static inline fg_sums fg_sums_new(fg_arena *arena, bool by_row, size_t count, size_t size) {
    return (fg_sums){FG_ZEROS(arena, double, by_row ? fg_multiply_sizes(count, size) : size),
                     by_row ? size : 0};
}

#endif
