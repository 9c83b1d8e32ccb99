/* Transposing a square of vectors in registers, for kernel files (see simd.h). */
#ifndef FG_MATH_VECTOR_SQUARE_H
#define FG_MATH_VECTOR_SQUARE_H

#include "math/simd.h"

/* A loop that is unrolled, so that a square stays in registers. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name */
#define FG_FOR_LANES(i) _Pragma("GCC unroll 8") for (size_t i = 0; i < FG_WIDTH; i++)

#if FG_WIDTH == 8
#define FG_LIST_LANES(F, x) F(0, x), F(1, x), F(2, x), F(3, x), F(4, x), F(5, x), F(6, x), F(7, x)
#elif FG_WIDTH == 4
#define FG_LIST_LANES(F, x) F(0, x), F(1, x), F(2, x), F(3, x)
#else
#define FG_LIST_LANES(F, x) F(0, x), F(1, x)
#endif
#define FG_EVEN_RUNS(lane, run) ((lane) & (run) ? FG_WIDTH + (lane) - (run) : (lane))
#define FG_ODD_RUNS(lane, run) (FG_EVEN_RUNS(lane, run) + (run))

/* Transposes every 2 x 2 arrangement of run x run blocks. The compiler needs constant lanes. */
#define FG_TRANSPOSE_RUNS(square, run)                                                             \
    _Pragma("GCC unroll 8") for (int i = 0; i < FG_WIDTH; i++) {                                   \
        if (!(i & (run))) {                                                                        \
            const fg_vector a = (square)[i];                                                       \
            const fg_vector b = (square)[i + (run)];                                               \
            (square)[i] = __builtin_shufflevector(a, b, FG_LIST_LANES(FG_EVEN_RUNS, run));         \
            (square)[i + (run)] = __builtin_shufflevector(a, b, FG_LIST_LANES(FG_ODD_RUNS, run));  \
        }                                                                                          \
    }

/* Lane j of vector i changes places with lane i of vector j. */
FG_INLINE void fg_transpose_square(fg_vector square[FG_WIDTH]) {
#if FG_WIDTH >= 8
    FG_TRANSPOSE_RUNS(square, 4)
#endif
#if FG_WIDTH >= 4
    FG_TRANSPOSE_RUNS(square, 2)
#endif
    FG_TRANSPOSE_RUNS(square, 1)
}

#endif
