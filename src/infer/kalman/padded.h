/* Vectors and square matrices of the state's size n, padded for vector instructions. Products of
 * matrices are in algebra.h.
 *
 * A vector has padded(n) numbers and a matrix that many such rows, with zeros in the padding, which
 * all of these keep. Inlined with a constant n, they unroll. Outputs do not overlap inputs, save
 * that `out` may be `base`. */
#ifndef FG_INFER_KALMAN_PADDED_H
#define FG_INFER_KALMAN_PADDED_H

#include "factord/arena.h"
#include "math/block.h"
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
    return fg_padded(n);
}

/* Whether n is one of those constants. */
#define IS_SMALL(n) (__builtin_constant_p(n) && (n) <= TILE_ROWS)

/* For the code of other sizes, which is long. */
#define OUT_OF_LINE static __attribute__((noinline, unused))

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

/* The processor does not foresee a walk that goes back from one step's numbers to another's. */
FG_INLINE void fetch_ahead(const double *numbers, size_t count) {
    for (size_t i = 0; i < count; i += FG_MAX_WIDTH) {
        __builtin_prefetch(numbers + i);
    }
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

#endif
