#include "infer/discrete/hmm/kernels.h"

#include <float.h>
#include <stdbool.h>

#include "base/memory.h"
#include "infer/discrete/hmm/recursion.h"
#include "math/vector_inline.h"

enum {
    ROW_GROUP = 4, /* rows of a matrix that are taken at once */
    PITCH_UNIT = FG_WIDTH > ROW_GROUP ? FG_WIDTH : ROW_GROUP,
};

/* How many of the vector at this place in a row are states. */
FG_INLINE size_t states_at(fg_block_shape shape, size_t at) {
    return at < shape.states ? fg_min_size(FG_WIDTH, shape.states - at) : 0;
}

FG_INLINE fg_vector gather(const double *numbers, size_t stride, size_t count, double padding) {
    if (stride == 1) {
        return fg_load_some(numbers, count, padding);
    }
    fg_vector gathered = {0};
#pragma GCC unroll 8
    for (size_t lane = 0; lane < FG_WIDTH; lane++) {
        gathered[lane] = lane < count ? numbers[lane * stride] : padding;
    }
    return gathered;
}

/* Row by row, so that a table with a row for each step is read in order. */
FG_INLINE double weigh_in(bool in_logs, fg_block_shape shape, const double *numbers,
                          fg_row_places places, double *rows) {
    const size_t whole = places.stride == 1 ? shape.states / FG_WIDTH * FG_WIDTH : 0;
    fg_vector most = fg_splat(1);
    for (size_t r = 0; r < shape.count; r++, rows += shape.pitch) {
        if (places.offsets[r] == FG_NO_OFFSET) {
            continue;
        }
        const double *from = numbers + places.offsets[r];
        for (size_t at = 0; at < shape.states; at += FG_WIDTH) {
            const fg_vector weights = at < whole ? fg_load(from + at)
                                                 : gather(from + at * places.stride, places.stride,
                                                          states_at(shape, at), 0);
            most = in_logs ? most : fg_max(most, weights);
            fg_store(rows + at,
                     in_logs ? fg_load(rows + at) + weights : fg_load(rows + at) * weights);
        }
    }
    return fg_max_across(most);
}

static double weigh(fg_block_shape shape, const double *numbers, fg_row_places places,
                    double *rows) {
    return weigh_in(false, shape, numbers, places, rows);
}

static double weigh_logs(fg_block_shape shape, const double *numbers, fg_row_places places,
                         double *rows) {
    return weigh_in(true, shape, numbers, places, rows);
}

FG_INLINE void scale_row(size_t pitch, double scale, double shift, double *row) {
    for (size_t at = 0; at < pitch; at += FG_WIDTH) {
        fg_store(row + at, fg_load(row + at) * scale + shift);
    }
}

static double meet(fg_block_shape shape, double *messages, double *others, double *totals) {
    double least = INFINITY;
    for (size_t r = 0; r < shape.count; r++, messages += shape.pitch, others += shape.pitch) {
        fg_vector sum = fg_splat(0);
        for (size_t at = 0; at < shape.pitch; at += FG_WIDTH) {
            sum += fg_load(messages + at) * fg_load(others + at);
        }
        const double total = totals[r] = fg_sum_across(sum);
        least = total < least ? total : least;
        const double scale = 1 / total;
        for (size_t at = 0; at < shape.pitch; at += FG_WIDTH) {
            const fg_vector other = fg_load(others + at);
            fg_store(messages + at, fg_load(messages + at) * other * scale);
            fg_store(others + at, other * scale);
        }
    }
    return least;
}

/* Takes the largest from all, and returns it. */
FG_INLINE double centre_row(size_t pitch, double *row) {
    fg_vector most = fg_splat(-DBL_MAX);
    for (size_t at = 0; at < pitch; at += FG_WIDTH) {
        most = fg_max(fg_load(row + at), most);
    }
    const double shift = fg_max_across(most);
    scale_row(pitch, 1, -shift, row);
    return shift;
}

FG_INLINE void exponentiate_all(size_t count, double *logs) {
    for (size_t at = 0; at < count; at += FG_WIDTH) {
        fg_store(logs + at, fg_exp(fg_load(logs + at)));
    }
}

static double meet_logs(fg_block_shape shape, double *messages, double *others, double *totals) {
    double least = INFINITY;
    for (size_t r = 0; r < shape.count; r++, messages += shape.pitch, others += shape.pitch) {
        for (size_t at = 0; at < shape.pitch; at += FG_WIDTH) {
            fg_store(messages + at, fg_load(messages + at) + fg_load(others + at));
        }
        const double shift = centre_row(shape.pitch, messages);
        exponentiate_all(shape.pitch, messages);
        fg_vector sum = fg_splat(0);
        for (size_t at = 0; at < shape.pitch; at += FG_WIDTH) {
            sum += fg_load(messages + at);
        }
        totals[r] = shift + log(fg_sum_across(sum));
        least = totals[r] < least ? totals[r] : least;
        scale_row(shape.pitch, 1 / fg_sum_across(sum), 0, messages);
        scale_row(shape.pitch, 1, -totals[r], others);
    }
    return least;
}

/* A group of rows of the sums, by a constant number of vectors. */
FG_INLINE void add_pair_tile(fg_block_shape shape, const double *before, const double *after,
                             int vectors, double *sums) {
    fg_vector tile[ROW_GROUP][2] = {0};
    for (size_t r = 0; r < shape.count; r++, before += shape.pitch, after += shape.pitch) {
#pragma GCC unroll 8
        for (int k = 0; k < ROW_GROUP * vectors; k++) {
            tile[k / vectors][k % vectors] +=
                before[k / vectors] * fg_load(after + (size_t)(k % vectors) * FG_WIDTH);
        }
    }
#pragma GCC unroll 8
    for (int k = 0; k < ROW_GROUP * vectors; k++) {
        double *sum = sums + k / vectors * shape.pitch + (size_t)(k % vectors) * FG_WIDTH;
        fg_store(sum, fg_load(sum) + tile[k / vectors][k % vectors]);
    }
}

static void add_pairs(fg_block_shape shape, const double *before, const double *matrix,
                      const double *after, double *sums) {
    (void)matrix;
    for (size_t at = 0; at < shape.pitch; at += 2 * (size_t)FG_WIDTH) {
        for (size_t i = 0; i < shape.states; i += ROW_GROUP) {
            if (at + FG_WIDTH < shape.pitch) {
                add_pair_tile(shape, before + i, after + at, 2, sums + i * shape.pitch + at);
            } else {
                add_pair_tile(shape, before + i, after + at, 1, sums + i * shape.pitch + at);
            }
        }
    }
}

static void add_pairs_logs(fg_block_shape shape, const double *before, const double *matrix,
                           const double *after, double *sums) {
    for (size_t i = 0; i < shape.states; i++) {
        for (size_t at = 0; at < shape.pitch; at += FG_WIDTH) {
            const fg_vector entries = fg_load(matrix + i * shape.pitch + at);
            fg_vector sum = fg_load(sums + i * shape.pitch + at);
            for (size_t row = 0; row < shape.count * shape.pitch; row += shape.pitch) {
                sum += fg_exp(before[row + i] + entries + fg_load(after + row + at));
            }
            fg_store(sums + i * shape.pitch + at, sum);
        }
    }
}

static void fill(fg_block_shape shape, double value, double padding, double *rows) {
    for (size_t at = 0; at < shape.pitch; at += FG_WIDTH) {
        const fg_vector column = fg_select(fg_lane_numbers() < (int64_t)states_at(shape, at),
                                           fg_splat(value), fg_splat(padding));
        for (size_t r = 0; r < shape.count; r++) {
            fg_store(rows + r * shape.pitch + at, column);
        }
    }
}

static double lay_out(fg_block_shape shape, const double *numbers, size_t row_stride,
                      size_t column_stride, double *matrix) {
    fg_vector most = fg_splat(-INFINITY);
    for (size_t r = 0; r < shape.count; r++, numbers += row_stride, matrix += shape.pitch) {
        for (size_t at = 0; at < shape.pitch; at += FG_WIDTH) {
            const fg_vector entries = gather(numbers + at * column_stride, column_stride,
                                             states_at(shape, at), numbers[0]);
            fg_store(matrix + at, entries);
            most = fg_max(most, entries);
        }
    }
    return fg_max_across(most);
}

static double exponentiate(fg_block_shape shape, double *rows) {
    double shifts = 0;
    for (size_t r = 0; r < shape.count; r++) {
        shifts += centre_row(shape.pitch, rows + r * shape.pitch);
    }
    exponentiate_all(shape.count * shape.pitch, rows); /* apart, so that nothing waits for a row */
    return shifts;
}

FG_INLINE void add_rows_of(size_t states, size_t stride, fg_block_shape shape, const double *rows,
                           const uint64_t *offsets, double *restrict sums) {
    for (size_t r = 0; r < shape.count; r++, rows += shape.pitch) {
        if (offsets[r] == FG_NO_OFFSET) {
            continue;
        }
        double *to = sums + offsets[r];
        size_t at = 0;
        for (; stride == 1 && at + FG_WIDTH <= states; at += FG_WIDTH) {
            fg_store(to + at, fg_load(to + at) + fg_load(rows + at));
        }
#pragma GCC unroll 8
        for (; at < states; at++) {
            to[at * stride] += rows[at];
        }
    }
}

static void add_rows(fg_block_shape shape, const double *rows, fg_row_places places, double *sums) {
#define ADD_FEW(count)                                                                             \
    if (shape.states == (count) && places.stride == 1) {                                           \
        add_rows_of(count, 1, shape, rows, places.offsets, sums);                                  \
        return;                                                                                    \
    }
    FG_FEW_STATES(ADD_FEW)
    add_rows_of(shape.states, places.stride, shape, rows, places.offsets, sums);
}

/* A row's padding spills into the rows after it, while there are enough of those. */
static void pack(fg_block_shape shape, const double *rows, double *packed) {
    const double *end = packed + shape.count * shape.states;
    for (; end - packed >= (ptrdiff_t)shape.pitch; packed += shape.states, rows += shape.pitch) {
        for (size_t at = 0; at < shape.pitch; at += FG_WIDTH) {
            fg_store(packed + at, fg_load(rows + at));
        }
    }
    for (; packed < end; packed += shape.states, rows += shape.pitch) {
        memcpy(packed, rows, shape.states * sizeof(double));
    }
}

static void unpack(fg_block_shape shape, const double *packed, double padding, double *rows) {
    if (shape.states == shape.pitch) {
        memcpy(rows, packed, shape.count * shape.pitch * sizeof(double));
        return;
    }
    for (size_t at = 0; at < shape.pitch; at += FG_WIDTH) {
        const size_t width = states_at(shape, at);
        for (size_t r = 0; r < shape.count; r++) {
            fg_store(rows + r * shape.pitch + at,
                     fg_load_some(packed + r * shape.states + at, width, padding));
        }
    }
}

static void start_offsets(size_t count, size_t first, size_t stride, uint64_t *offsets) {
    fg_bits some = ((fg_bits)fg_lane_numbers() + first) * stride;
    for (size_t i = 0; i < count; i += FG_WIDTH, some += FG_WIDTH * stride) {
        memcpy(offsets + i, &some, sizeof some);
    }
}

static void add_offsets(size_t count, fg_rows states, size_t stride, uint64_t *offsets) {
    for (size_t i = 0; i < count; i += FG_WIDTH) {
        const fg_vector some =
            states.stride == 1 && i + FG_WIDTH <= count
                ? fg_load(states.data + i)
                : gather(fg_row(states, i), states.stride, fg_min_size(FG_WIDTH, count - i), 0);
        const fg_bits added =
            (fg_bits)(some * (double)stride + FG_ROUNDER) - (fg_bits)fg_splat(FG_ROUNDER);
        fg_bits sums;
        memcpy(&sums, offsets + i, sizeof sums);
        sums = (sums + added) | ~(fg_bits)(some >= 0);
        memcpy(offsets + i, &sums, sizeof sums);
    }
}

const fg_hmm_kernels FG_KERNELS(fg_hmm) = {
    .pitch_unit = PITCH_UNIT,
    .plain = {weigh, FG_KERNELS(fg_propagate), meet, add_pairs},
    .logs = {weigh_logs, FG_KERNELS(fg_propagate_logs), meet_logs, add_pairs_logs},
    .best = {weigh_logs, FG_KERNELS(fg_propagate_best), meet_logs, NULL},
    .fill = fill,
    .lay_out = lay_out,
    .exponentiate = exponentiate,
    .add_rows = add_rows,
    .pack = pack,
    .unpack = unpack,
    .start_offsets = start_offsets,
    .add_offsets = add_offsets,
};
