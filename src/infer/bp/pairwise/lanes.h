/* For kernel files: between rows of numbers anywhere in memory, one row to a lane, and vectors that
 * each have one number of every row.
 *
 * Numbers move in pairs, which takes no gathers or masks and touches nothing outside a row. A row
 * has two numbers or more; if their count is odd, its last pair overlaps the one before. */
#ifndef FG_INFER_BP_PAIRWISE_LANES_H
#define FG_INFER_BP_PAIRWISE_LANES_H

#include "math/vector_inline.h"

/* Loops that unroll entirely where their count is a small constant. */
#define FG_EACH(i, count) _Pragma("GCC unroll 6") for (size_t i = 0; (i) < (count); (i)++)
#define FG_EACH_LANE(lane)                                                                         \
    _Pragma("GCC unroll 8") for (size_t lane = 0; (lane) < FG_WIDTH; (lane)++)

typedef struct {
    double *of[FG_WIDTH];
} fg_lane_rows;

/* The pair at `at` in every second row. */
FG_INLINE fg_vector fg_load_pairs(double *const *rows, size_t at) {
#if FG_WIDTH == 8
    fg_vector pairs = _mm512_castpd128_pd512(_mm_loadu_pd(rows[0] + at));
    pairs = _mm512_mask_broadcast_f64x2(pairs, 0x0c, _mm_loadu_pd(rows[2] + at));
    pairs = _mm512_mask_broadcast_f64x2(pairs, 0x30, _mm_loadu_pd(rows[4] + at));
    return _mm512_mask_broadcast_f64x2(pairs, 0xc0, _mm_loadu_pd(rows[6] + at));
#elif FG_WIDTH == 4
    return _mm256_loadu2_m128d(rows[2] + at, rows[0] + at);
#else
    return fg_load(rows[0] + at);
#endif
}

FG_INLINE void fg_store_pairs(double *const *rows, size_t at, fg_vector pairs) {
#if FG_WIDTH == 8
    _mm_storeu_pd(rows[0] + at, _mm512_castpd512_pd128(pairs));
    _mm_storeu_pd(rows[2] + at, _mm512_extractf64x2_pd(pairs, 1));
    _mm_storeu_pd(rows[4] + at, _mm512_extractf64x2_pd(pairs, 2));
    _mm_storeu_pd(rows[6] + at, _mm512_extractf64x2_pd(pairs, 3));
#elif FG_WIDTH == 4
    _mm256_storeu2_m128d(rows[2] + at, rows[0] + at, pairs);
#else
    fg_store(rows[0] + at, pairs);
#endif
}

/* a0 b0 a2 b2 ... with `odd` 0, and a1 b1 a3 b3 ... with 1. */
FG_INLINE fg_vector fg_interleave(fg_vector a, fg_vector b, size_t odd) {
#if FG_WIDTH == 8
    return odd ? _mm512_unpackhi_pd(a, b) : _mm512_unpacklo_pd(a, b);
#elif FG_WIDTH == 4
    return odd ? _mm256_unpackhi_pd(a, b) : _mm256_unpacklo_pd(a, b);
#else
    return (fg_vector){a[odd], b[odd]};
#endif
}

FG_INLINE size_t fg_pair_start(size_t pair, size_t count) {
    return 2 * pair + 2 <= count ? 2 * pair : count - 2;
}

FG_INLINE void fg_load_lanes(const fg_lane_rows *rows, size_t count, fg_vector *vectors) {
    FG_EACH(pair, (count + 1) / 2) {
        const size_t at = fg_pair_start(pair, count);
        const fg_vector even = fg_load_pairs(rows->of, at);
        const fg_vector odd = fg_load_pairs(rows->of + 1, at);
        vectors[at] = fg_interleave(even, odd, 0);
        vectors[at + 1] = fg_interleave(even, odd, 1);
    }
}

FG_INLINE void fg_store_lanes(const fg_lane_rows *rows, size_t count, const fg_vector *vectors) {
    FG_EACH(pair, (count + 1) / 2) {
        const size_t at = fg_pair_start(pair, count);
        fg_store_pairs(rows->of, at, fg_interleave(vectors[at], vectors[at + 1], 0));
        fg_store_pairs(rows->of + 1, at, fg_interleave(vectors[at], vectors[at + 1], 1));
    }
}

FG_INLINE fg_lane_rows fg_rows_in_step(const double *first, size_t count) {
    fg_lane_rows rows;
    FG_EACH_LANE(lane) {
        rows.of[lane] = (double *)first + lane * count;
    }
    return rows;
}

/* Asks for a row that is soon to be read. Most rows lie across two lines of the cache. */
FG_INLINE void fg_foresee_row(const double *row, size_t count) {
    __builtin_prefetch(row);
    if (count > 2) {
        __builtin_prefetch(row + count - 1);
    }
}

/* Number `at` of each row. */
FG_INLINE fg_vector fg_load_column(const fg_lane_rows *rows, size_t at) {
    fg_vector column = {0};
    FG_EACH_LANE(lane) {
        column[lane] = rows->of[lane][at];
    }
    return column;
}

#endif
