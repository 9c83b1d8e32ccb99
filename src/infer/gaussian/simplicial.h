/* The simplicial method of cholesky.h, for the files that make it up. It works in the factor's own
 * memory, a cell at a time (simplicial_plan.h), and takes terms and gives nodes in the network's
 * order. The right side is kept in x.
 *
 * Blocks are packed squares of the cell's size s, which is a constant in the code that uses them.
 *
 *                assembled       factored                                       inverted
 *     a pivot    H[c][c], upper  inverse(D) on the diagonal, U[c][c] above it   cov[c][c]
 *     a link     H[c][later]     G = inverse(U[c][c]) U[c][later]               cov[c][later]
 *
 * So G is minus the regression of a cell on a later one. */
#ifndef FG_INFER_GAUSSIAN_SIMPLICIAL_H
#define FG_INFER_GAUSSIAN_SIMPLICIAL_H

#include "infer/gaussian/cholesky.h"
#include "math/dense.h"

typedef struct {
    fg_simplicial_plan plan;
    double *pivots, *links;
    double *probe; /* by unknown */
} fg_simplicial;

/* function(s, ...) */
#define BY_CELL_SIZE(function, s, ...)                                                             \
    ((s) == 1 ? function(1, __VA_ARGS__)                                                           \
              : ((s) == 2 ? function(2, __VA_ARGS__) : function(3, __VA_ARGS__)))

/* A loop of at most the cell's size. */
#define FOR_CELL _Pragma("GCC unroll 3") for

enum { LARGEST_BLOCK = FG_LARGEST_CELL * FG_LARGEST_CELL };

/* For simplicial_factor.c, from simplicial_solve.c. */
fg_status fg_simplicial_solve(const fg_factorisation *cholesky, double *x);
double fg_simplicial_load(const fg_factorisation *cholesky, double *x);
void fg_simplicial_load_noise(const fg_factorisation *cholesky, fg_random *random, double *x);
fg_status fg_simplicial_invert(fg_factorisation *cholesky, fg_arena *scratch);

/* Spends on the cells a few thousand at a time. */
static inline fg_status spend_on_cell(const fg_factorisation *cholesky, uint32_t turn) {
    const fg_simplicial_plan *plan = cholesky->system->plan->simplicial;
    return fg_spend_on_item(cholesky->system->context, turn, plan->cell_count, plan->work);
}

/* The link between two cells that share a term or a node. *reversed is whether it is `other`'s. */
FG_INLINE double *link_between(size_t s, const fg_simplicial *factors, uint32_t cell,
                               uint32_t other, bool *reversed) {
    const fg_simplicial_plan *plan = &factors->plan;
    size_t link = plan->first_link[cell];
    while (link < plan->first_link[cell + 1] && plan->later[link] != other) {
        link++;
    }
    *reversed = link == plan->first_link[cell + 1];
    if (*reversed) {
        for (link = plan->first_link[other]; plan->later[link] != cell;) {
            link++;
        }
    }
    return factors->links + link * s * s;
}

/* Unlike memcpy, this lets the numbers stay in registers. */
FG_INLINE void copy_numbers(size_t count, const double *from, double *to) {
#pragma GCC unroll 9
    for (size_t i = 0; i < count; i++) {
        to[i] = from[i];
    }
}

/* c -= a b, where c and b have so many columns. a is s x s, as it is or transposed. */
FG_INLINE void subtract_product(size_t s, size_t columns, const double *a, fg_orientation a_is,
                                const double *b, double *c) {
    double sums[LARGEST_BLOCK];
    FOR_CELL(size_t i = 0; i < s; i++) {
        FOR_CELL(size_t j = 0; j < columns; j++) {
            sums[i * columns + j] = c[i * columns + j];
            FOR_CELL(size_t k = 0; k < s; k++) {
                sums[i * columns + j] -=
                    a[a_is == FG_AS_IS ? i * s + k : k * s + i] * b[k * columns + j];
            }
        }
    }
    copy_numbers(s * columns, sums, c);
}

/* b, which has so many columns, becomes inverse(U') b with the U of a factored pivot. */
FG_INLINE void divide_forward(size_t s, size_t columns, const double *pivot, double *b) {
    FOR_CELL(size_t i = 1; i < s; i++) {
        FOR_CELL(size_t k = 0; k < i; k++) {
            FOR_CELL(size_t j = 0; j < columns; j++) {
                b[i * columns + j] -= pivot[k * s + i] * b[k * columns + j];
            }
        }
    }
}

/* Likewise inverse(U) b. */
FG_INLINE void divide_backward(size_t s, size_t columns, const double *pivot, double *b) {
    FOR_CELL(size_t done = 1; done < s; done++) {
        const size_t i = s - 1 - done;
        FOR_CELL(size_t k = i + 1; k < s; k++) {
            FOR_CELL(size_t j = 0; j < columns; j++) {
                b[i * columns + j] -= pivot[i * s + k] * b[k * columns + j];
            }
        }
    }
}

/* out = inverse(D) b, which may be in place. */
FG_INLINE void divide_by_pivots(size_t s, size_t columns, const double *pivot, const double *b,
                                double *out) {
    FOR_CELL(size_t i = 0; i < s; i++) {
        FOR_CELL(size_t j = 0; j < columns; j++) {
            out[i * columns + j] = pivot[i * s + i] * b[i * columns + j];
        }
    }
}

#endif
