/* One source for every instruction set.
 *
 * A file listed in kernel_sources is compiled once for each set, and exports one constant table of
 * functions under a name that carries the set:
 *
 *     FG_KERNELS_DECLARE(hmm_kernels, fg_hmm);              in the header
 *     const hmm_kernels FG_KERNELS(fg_hmm) = {...};         in the kernel file
 *     FG_KERNELS_FOR(fg_hmm, context->isa)->forward(...);   in the caller
 *
 * fg_vector is as wide as the set's registers, so it stays inside kernel files. */
#ifndef FG_MATH_SIMD_H
#define FG_MATH_SIMD_H

#include <stdint.h>
#include <string.h>

#include "factord/context.h"

#if defined(__AVX512F__)
#define FG_WIDTH 8
#elif defined(__AVX2__)
#define FG_WIDTH 4
#else
#define FG_WIDTH 2
#endif

/* The widest FG_WIDTH. Pad to it the arrays whose layout is decided outside a kernel file. */
enum { FG_MAX_WIDTH = 8 };

#ifndef FG_KERNEL_SET
#define FG_KERNEL_SET portable
#endif
#define FG_PASTE(name, set) name##_##set
#define FG_EXPAND_AND_PASTE(name, set) FG_PASTE(name, set)
#define FG_KERNELS(name) FG_EXPAND_AND_PASTE(name, FG_KERNEL_SET)

#define FG_KERNELS_DECLARE(type, name) extern const type name##_portable, name##_avx2, name##_avx512

#ifdef FG_WITH_AVX
#define FG_KERNELS_FOR(name, isa)                                                                  \
    ((isa) == FG_ISA_AVX512 ? &name##_avx512                                                       \
     : (isa) == FG_ISA_AVX2 ? &name##_avx2                                                         \
                            : &name##_portable)
#else
#define FG_KERNELS_FOR(name, isa) ((void)(isa), &name##_portable)
#endif

/* For a body that is specialised by calling it with constant sizes. A sanitizer would take minutes
 * to instrument all the copies, and one checks the same code. */
#ifdef FG_SANITIZED
#define FG_INLINE static inline
#else
#define FG_INLINE static inline __attribute__((always_inline))
#endif

typedef double fg_vector __attribute__((vector_size(FG_WIDTH * sizeof(double))));
typedef int64_t fg_mask __attribute__((vector_size(FG_WIDTH * sizeof(double))));

FG_INLINE fg_vector fg_load(const double *from) {
    fg_vector vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

FG_INLINE void fg_store(double *to, fg_vector vector) {
    memcpy(to, &vector, sizeof vector);
}

FG_INLINE fg_vector fg_splat(double x) {
    return x - (fg_vector){0};
}

FG_INLINE fg_vector fg_select(fg_mask mask, fg_vector yes, fg_vector no) {
    return (fg_vector)((mask & (fg_mask)yes) | (~mask & (fg_mask)no));
}

FG_INLINE double fg_sum_across(fg_vector vector) {
    double parts[FG_WIDTH];
    fg_store(parts, vector);
#pragma GCC unroll 3
    for (int half = FG_WIDTH / 2; half > 0; half /= 2) {
#pragma GCC unroll 4
        for (int i = 0; i < half; i++) {
            parts[i] += parts[i + half];
        }
    }
    return parts[0];
}

#endif
