/* Vectorised dense blocks, row-major, for the fronts of a sparse factorisation. They pack nothing
 * and allocate nothing, so they are as quick on five rows as their size allows.
 *
 * A front is a symmetric matrix of `width` rows, of which the first `own` are eliminated. Its
 * stride is a multiple of FG_MAX_WIDTH, and the columns past `width` are right-hand sides. Its
 * panel has the same stride, and for the factorisation U' D U holds the own rows of U above the
 * diagonal and inverse(D) on it. What lies below a diagonal means nothing unless that is said. */
#ifndef FG_MATH_BLOCK_H
#define FG_MATH_BLOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "math/simd.h"

typedef struct {
    size_t own, width, stride;
} fg_front_shape;

typedef struct {
    double *data;
    size_t stride;
} fg_block;

/* Entry (i, j) is at i down + j across, so a transpose costs nothing. */
typedef struct {
    const double *data;
    size_t down, across;
} fg_block_view;

/* The rows of a symmetric matrix or a panel, each from its diagonal on, with any extra columns. */
typedef struct {
    double *data;
    size_t stride, to_low; /* the second is for twofold numbers */
    bool packed;           /* there is no room for what lies below the diagonal */
} fg_upper;

/* The row operation q -= multiple p, followed by p += gain q. */
typedef struct {
    double multiple, gain;
} fg_rotation;

static inline size_t fg_padded(size_t columns) {
    return (columns + FG_MAX_WIDTH - 1) / FG_MAX_WIDTH * FG_MAX_WIDTH;
}

static inline double *fg_block_row(fg_block block, size_t row) {
    return block.data + row * block.stride;
}

/* The block that starts at this entry. */
static inline fg_block fg_block_at(fg_block block, size_t row, size_t column) {
    return (fg_block){fg_block_row(block, row) + column, block.stride};
}

/* The kernels work on whole bands of rows, from the diagonal block on. */
static inline void fg_clear_front(size_t width, fg_block front) {
    for (size_t i = 0; i < width; i++) {
        const size_t first = i / FG_MAX_WIDTH * FG_MAX_WIDTH;
        memset(fg_block_row(front, i) + first, 0, (front.stride - first) * sizeof(double));
    }
}

static inline fg_block_view fg_block_as_is(fg_block block) {
    return (fg_block_view){block.data, block.stride, 1};
}

static inline fg_block_view fg_block_transposed(fg_block block) {
    return (fg_block_view){block.data, 1, block.stride};
}

static inline fg_upper fg_upper_of(fg_block block) {
    return (fg_upper){.data = block.data, .stride = block.stride};
}

/* To be indexed by column. */
static inline double *fg_upper_row(fg_upper upper, size_t row) {
    return upper.data + row * upper.stride - (upper.packed ? row * (row + 1) / 2 : 0);
}

typedef struct {
    /* c (rows x columns) += scale a (rows x depth) b. Fastest if the columns are padded. */
    void (*multiply)(size_t rows, size_t columns, size_t depth, double scale, fg_block_view a,
                     fg_block b, fg_block c);

    /* c = start + scale a b. A start whose stride is zero is one row for all. */
    void (*multiply_onto)(size_t rows, size_t columns, size_t depth, double scale, fg_block_view a,
                          fg_block b, fg_block start, fg_block c);

    /* Fills in the panel. The front's own rows become those of D U, and the others its Schur
     * complement. A pivot that is not positive spoils what follows it, and shows on the diagonal.
     */
    void (*factor)(fg_front_shape shape, double *front, double *panel);

    /* Takahashi's recurrence: given the inverse matrix in the rows and columns past `own`, fills in
     * the rest of it. Both triangles are read and written. */
    void (*invert)(fg_front_shape shape, const double *panel, double *front);

    /* This panel's part of x = inverse(U') x, and of x = inverse(U) x. */
    void (*solve_forward)(fg_front_shape shape, const double *panel, double *x);
    void (*solve_backward)(fg_front_shape shape, const double *panel, double *x);

    /* Copies the first rows, each from its diagonal up to column `end`. */
    void (*copy_upper)(size_t rows, size_t end, const fg_upper *from, const fg_upper *to);

    /* Rotates n entries of two rows. The sizes of a row's entries lie `to_sizes` further on, and
     * each rises to that of any greater term that is added to its entry. */
    void (*rotate)(size_t n, fg_rotation rotation, size_t to_sizes, double *p, double *q);

    /* The transpose of a rotation, and then an exchange of the rows if that is asked for. Entries
     * are `step` apart. */
    void (*rotate_back)(size_t n, fg_rotation rotation, bool exchange, size_t step, double *p,
                        double *q);
} fg_block_kernels;

FG_KERNELS_DECLARE(fg_block_kernels, fg_blocks);

/* The like for fronts of twofold numbers (twofold.h). The low parts of a front or a panel follow
 * all the high ones, and those of x come a stride after them. */
typedef struct {
    void (*factor)(fg_front_shape shape, double *front, double *panel);
    void (*invert)(fg_front_shape shape, const double *panel, double *front);
    void (*solve_backward)(fg_front_shape shape, const fg_upper *panel, double *x);

    /* Adds row[i] times a row of plain doubles to the front's row i, for each i that is listed. The
     * row is as long as the stride. Also adds the square of row[width] to a high and a low part. */
    void (*add_row)(fg_front_shape shape, size_t count, const uint32_t *listed, const double *row,
                    double *front, double square[2]);
} fg_front_kernels;

FG_KERNELS_DECLARE(fg_front_kernels, fg_twofold_fronts);

#endif
