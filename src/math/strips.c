#include "math/strips.h"

#include <float.h>

#include "math/vector_inline.h"
#include "math/vector_square.h"

/* Whole vectors spill past a row's end into the next. This many rows have room for that. */
static size_t rows_in_squares(size_t size, size_t count) {
    const size_t spare_rows = size % FG_WIDTH ? (FG_WIDTH + size - 1) / size : 0;
    return count > spare_rows ? (count - spare_rows) / FG_WIDTH * FG_WIDTH : 0;
}

/* The last columns go first, so that what they spill is then written over. */
static void to_rows(size_t size, size_t count, const double *strips, double *rows) {
    const size_t whole = rows_in_squares(size, count);
    for (size_t row = 0; row < whole; row += FG_WIDTH) {
        for (size_t squares = (size + FG_WIDTH - 1) / FG_WIDTH; squares-- > 0;) {
            const size_t at = squares * FG_WIDTH;
            fg_vector square[FG_WIDTH];
            FG_FOR_LANES(i) {
                square[i] = fg_load(strips + (at + i < size ? at + i : at) * FG_STRIP + row);
            }
            fg_transpose_square(square);
            FG_FOR_LANES(i) {
                fg_store(rows + (row + i) * size + at, square[i]);
            }
        }
    }
    for (size_t row = whole; row < count; row++) {
        for (size_t i = 0; i < size; i++) {
            rows[row * size + i] = strips[i * FG_STRIP + row];
        }
    }
}

static void to_strips(size_t size, size_t count, const double *rows, double *strips) {
    const size_t whole = rows_in_squares(size, count);
    for (size_t row = 0; row < whole; row += FG_WIDTH) {
        for (size_t at = 0; at < size; at += FG_WIDTH) {
            fg_vector square[FG_WIDTH];
            FG_FOR_LANES(i) {
                square[i] = fg_load(rows + (row + i) * size + at);
            }
            fg_transpose_square(square);
            FG_FOR_LANES(i) {
                if (at + i < size) {
                    fg_store(strips + (at + i) * FG_STRIP + row, square[i]);
                }
            }
        }
    }
    for (size_t row = whole; row < count; row++) {
        for (size_t i = 0; i < size; i++) {
            strips[i * FG_STRIP + row] = rows[row * size + i];
        }
    }
}

static double exponentiate(size_t size, double *strips) {
    fg_vector shifts = fg_splat(0);
    for (double *rows = strips; rows < strips + FG_STRIP; rows += FG_WIDTH) {
        fg_vector most = fg_splat(-DBL_MAX);
        for (size_t i = 0; i < size; i++) {
            most = fg_max(fg_load(rows + i * FG_STRIP), most);
        }
        for (size_t i = 0; i < size; i++) {
            fg_store(rows + i * FG_STRIP, fg_exp(fg_load(rows + i * FG_STRIP) - most));
        }
        shifts += most;
    }
    return fg_sum_across(shifts);
}

const fg_strip_kernels FG_KERNELS(fg_strips) = {to_rows, to_strips, exponentiate};
