/* Vector kernels over a block of steps of a discrete chain.
 *
 * A block has a row for each step: a number for each state, padded to `pitch`. Evidence is padded
 * with impossible states. A matrix has `pitch` rows, is padded below with zeros, and to
 * the right with copies of its first column, so that padding never shows as a least entry. */
#ifndef FG_INFER_DISCRETE_HMM_KERNELS_H
#define FG_INFER_DISCRETE_HMM_KERNELS_H

#include <stddef.h>

#include "graph/form.h"
#include "math/simd.h"

#define FG_NO_OFFSET UINT64_MAX

/* Numbers that stay within this factor of 1 can be divided by and multiplied together. */
#define FG_SAFE_RANGE 0x1p400

/* The numbers of states for which a kernel may have a copy of its own. */
#define FG_FEW_STATES(X) X(2) X(3) X(4) X(5) X(6) X(7) X(8)

typedef enum { FG_FORWARD, FG_BACKWARD } fg_hmm_heading;

typedef struct {
    size_t states, pitch, count;
} fg_block_shape;

/* Row r of a block goes with the numbers at offsets[r] + state * stride, unless FG_NO_OFFSET. */
typedef struct {
    const uint64_t *offsets;
    size_t stride;
} fg_row_places;

/* Steps that share one matrix. Each takes the belief in the row before it, then
 *
 *     message = belief before x matrix        belief = message * evidence
 *
 * and, if the message has drifted far from 1, scales it and both beliefs alike. */
typedef struct {
    fg_block_shape shape;
    ptrdiff_t next_row; /* the pitch, or minus it */
    const double *matrix;
    const double *evidence; /* these three at the first step */
    double *messages, *beliefs;
    const double *stored; /* unpadded rows for the same steps, to fetch into the cache meanwhile */
    double log_scale;     /* added to: the logarithm of all that was divided out */
    double least;         /* lowered to the least entry of any message, unless in logs */
} fg_hmm_stretch;

/* What is done one way on probabilities and another on their logarithms. */
typedef struct {
    /* Multiplies rows by numbers. Returns the largest of these, or 1 if that is more. */
    double (*weigh)(fg_block_shape shape, const double *numbers, fg_row_places places,
                    double *rows);

    /* Returns how many steps it took before a message came out too small or large to scale. */
    size_t (*propagate)(fg_hmm_stretch *stretch);

    /* With total = message . other for each row, the message becomes the probabilities
     * message * other / total, and other becomes other / total. Returns the least total. */
    double (*meet)(fg_block_shape shape, double *messages, double *others, double *totals);

    /* sums[i][j] += before[i] after[j] over the rows. Only in logs is the matrix a factor too. */
    void (*add_pairs)(fg_block_shape shape, const double *before, const double *matrix,
                      const double *after, double *sums);
} fg_hmm_algebra;

typedef struct {
    size_t pitch_unit;
    fg_hmm_algebra plain, logs;
    fg_hmm_algebra best; /* as logs, but its messages take the largest term in place of the sum */

    /* Gives every state of every row one value, and the padding another. */
    void (*fill)(fg_block_shape shape, double value, double padding, double *rows);

    /* Fills the rows of a matrix that are states. Returns its largest entry. */
    double (*lay_out)(fg_block_shape shape, const double *numbers, size_t row_stride,
                      size_t column_stride, double *matrix);

    /* Logarithms to probabilities whose largest is 1. Returns the sum of what was taken off. */
    double (*exponentiate)(fg_block_shape shape, double *rows);

    void (*add_rows)(fg_block_shape shape, const double *rows, fg_row_places places, double *sums);

    /* Between a block and rows with no padding. */
    void (*pack)(fg_block_shape shape, const double *rows, double *packed);
    void (*unpack)(fg_block_shape shape, const double *packed, double padding, double *rows);

    /* offsets[i] = (first + i) stride, and offsets[i] += states[i] stride or FG_NO_OFFSET for NaN.
     * There is room for FG_MAX_WIDTH more of them than `count`. */
    void (*start_offsets)(size_t count, size_t first, size_t stride, uint64_t *offsets);
    void (*add_offsets)(size_t count, fg_rows states, size_t stride, uint64_t *offsets);
} fg_hmm_kernels;

FG_KERNELS_DECLARE(fg_hmm_kernels, fg_hmm);

#endif
