#include "infer/vmp/switched.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"

enum { WORK_PER_ROW = 8 };

/* Less weight than this moves nothing that a double can show. */
static const double least_weight = 1e-20;

static size_t block_count(const fg_switched *s) {
    return (s->count + FG_STRIP - 1) / FG_STRIP;
}

static size_t rows_in(const fg_switched *s, size_t block) {
    return fg_min_size(FG_STRIP, s->count - block * FG_STRIP);
}

fg_status fg_switched_init(fg_switched *s, size_t extra, fg_arena *arena) {
    const size_t h = s->height;
    s->strips = 1 + h + extra;
    s->pitch = fg_min_size(FG_STRIP, s->count);
    s->entries = FG_TAKE(arena, ptrdiff_t, s->count);
    s->sheets = FG_ZEROS(arena, fg_switched_sheet, block_count(s) * s->states);
    s->draft = FG_ZEROS(arena, double, s->strips * s->pitch);
    s->whiteners = FG_TAKE(arena, double, s->states *h *h);
    s->whitened = FG_TAKE(arena, const fg_rows_pool *, s->states);
    s->scratch = FG_TAKE(arena, double, (h + 2) * s->pitch + s->strips + fg_pool_scratch(h, extra));
    FG_TRY(arena->status);
    memset(s->entries, 0xff, s->count * sizeof *s->entries);
    return FG_OK;
}

void fg_switched_put(const fg_switched *s, size_t row, size_t entry, const fg_pool_shape *shape,
                     double log_scale, const double *offset, const double *matrix) {
    double *lane = s->draft + row % FG_STRIP;
    s->entries[row] = (ptrdiff_t)entry;
    *lane = log_scale;
    for (size_t j = 0; j < s->height; j++) {
        lane[(1 + j) * s->pitch] = offset[j];
    }
    for (size_t j = 0; shape->is_triangle && j < shape->width; j++) {
        lane[(2 + j) * s->pitch] = matrix[j];
    }
}

static fg_rows_pool *common_pool(const fg_switched *s, size_t block, size_t state) {
    fg_rows_pool *common = NULL;
    for (size_t row = block * FG_STRIP; row < block * FG_STRIP + rows_in(s, block); row++) {
        fg_rows_pool *pool = s->entries[row] < 0 ? common : s->pools[row * s->states + state];
        if (common && pool != common) {
            return NULL;
        }
        common = pool;
    }
    return common && !common->shape.is_triangle && s->pitch == FG_STRIP ? common : NULL;
}

/* States often have the same numbers, the data, and then share them. */
fg_status fg_switched_close(const fg_switched *s, size_t block, size_t state, fg_arena *arena) {
    fg_switched_sheet *sheet = &s->sheets[block * s->states + state];
    const size_t size = s->strips * s->pitch;
    bool same = state > 0;
    for (size_t i = 0; i < size && same; i++) {
        same = s->draft[i] == sheet[-1].numbers[i];
    }
    sheet->numbers =
        same ? sheet[-1].numbers : fg_arena_copy(arena, s->draft, size, sizeof(double));
    sheet->common = common_pool(s, block, state);
    fg_fill(size, 0, s->draft);
    return arena->status;
}

/* One sheet on its way through a sweep. */
typedef struct {
    const fg_switched_sheet *sheet;
    size_t first, rows, state;
    const ptrdiff_t *entries;
} visit;

static visit visit_of(const fg_switched *s, size_t index) {
    const size_t block = index / s->states;
    return (visit){&s->sheets[index], block * FG_STRIP, rows_in(s, block), index % s->states,
                   s->entries + block * FG_STRIP};
}

static fg_status spend_on_sheet(const fg_switched *s) {
    return fg_spend(s->context,
                    (double)s->pitch * (WORK_PER_ROW + (double)(s->strips * s->strips) / 4));
}

/* Copies a row's numbers to the scratch, and returns its pool. */
static fg_rows_pool *fetch_row(const fg_switched *s, const visit *at, size_t lane) {
    for (size_t j = 0; j < s->strips; j++) {
        s->scratch[j] = at->sheet->numbers[j * s->pitch + lane];
    }
    return s->pools[(at->first + lane) * s->states + at->state];
}

/* Puts the strips of offset - centre at the start of the scratch. */
static void centre_on(const fg_switched *s, const fg_switched_sheet *sheet, const double *centre) {
    for (size_t j = 0; j < s->height; j++) {
        const double *restrict from = sheet->numbers + (1 + j) * FG_STRIP;
        double *restrict to = s->scratch + j * FG_STRIP;
        const double middle = centre[j];
#pragma omp simd
        for (size_t lane = 0; lane < FG_STRIP; lane++) {
            to[lane] = from[lane] - middle;
        }
    }
}

static double weighted_sum(const double *weights, const double *strip) {
    double sums[FG_MAX_WIDTH] = {0};
    for (size_t lane = 0; lane < FG_STRIP; lane += FG_MAX_WIDTH) {
#pragma GCC unroll 8
        for (size_t i = 0; i < FG_MAX_WIDTH; i++) {
            sums[i] += weights[lane + i] * strip[lane + i];
        }
    }
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) +
           ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

static double weight_of(const visit *at, size_t lane, const double *probs) {
    const double weight = at->entries[lane] < 0 ? 0 : probs[(size_t)at->entries[lane] + at->state];
    return weight > least_weight ? weight : 0;
}

/* The sheet joins its pool as one row at its own mean, and its scatter about that. */
static void gather_sheet(const fg_switched *s, const visit *at, const double *probs) {
    const size_t h = s->height;
    double *weights = s->scratch + h * FG_STRIP;
    double *mean = weights + FG_STRIP;
    double *scatter = mean + h;
    double total = 0;
    fg_fill(FG_STRIP - at->rows, 0, weights + at->rows);
    for (size_t lane = 0; lane < at->rows; lane++) {
        weights[lane] = weight_of(at, lane, probs);
        total += weights[lane];
    }
    if (total == 0) {
        return;
    }
    for (size_t j = 0; j < h; j++) {
        mean[j] = weighted_sum(weights, at->sheet->numbers + (1 + j) * FG_STRIP) / total;
    }
    centre_on(s, at->sheet, mean);
    fg_fill(h * h, 0, scatter);
    FG_KERNELS_FOR(fg_mixture, s->context->isa)->moments(h, 0, weights, s->scratch, scatter);
    fg_rows_pool *pool = at->sheet->common;
    for (size_t i = 0; i < h; i++) {
        for (size_t j = 0; j < h; j++) {
            pool->scatter[i * h + j] += scatter[j < i ? i * h + j : j * h + i];
        }
    }
    fg_pool_absorb(pool, total, NULL, mean, scatter);
}

static void gather_rows(const fg_switched *s, const visit *at, const double *probs) {
    for (size_t lane = 0; lane < at->rows; lane++) {
        const double weight = weight_of(at, lane, probs);
        if (weight > 0) {
            fg_pool_absorb(fetch_row(s, at, lane), weight, s->scratch + 2, s->scratch + 1,
                           s->scratch + s->strips);
        }
    }
}

fg_status fg_switched_gather(const fg_switched *s, const double *probs) {
    for (size_t i = 0; i < block_count(s) * s->states; i++) {
        const visit at = visit_of(s, i);
        FG_TRY(spend_on_sheet(s));
        (at.sheet->common ? gather_sheet : gather_rows)(s, &at, probs);
    }
    return FG_OK;
}

/* The lower triangular W for which W' W is the pool's precision: the Cholesky factor of that with
 * its rows and columns in reverse, turned about again. */
static const double *whitener_of(const fg_switched *s, size_t state, const fg_rows_pool *pool) {
    const size_t h = s->height;
    double *whitener = s->whiteners + state * h * h;
    if (s->whitened[state] != pool) {
        s->whitened[state] = pool;
        for (size_t i = 0; i < h * h; i++) {
            s->scratch[i] = pool->precision[h * h - 1 - i];
        }
        fg_cholesky(h, s->scratch);
        for (size_t i = 0; i < h * h; i++) {
            whitener[i] = s->scratch[h * h - 1 - (i % h * h + i / h)];
        }
    }
    return whitener;
}

static void score_sheet(const fg_switched *s, const visit *at, double *fields) {
    const fg_rows_pool *pool = at->sheet->common;
    const double *whitener = whitener_of(s, at->state, pool);
    double *scores = s->scratch + s->height * FG_STRIP;
    centre_on(s, at->sheet, pool->fitted);
    FG_KERNELS_FOR(fg_mixture, s->context->isa)
        ->score(s->height, whitener, (pool->log_det - pool->blur) / 2, s->scratch, scores);
    for (size_t lane = 0; lane < at->rows; lane++) {
        if (at->entries[lane] >= 0) {
            fields[(size_t)at->entries[lane] + at->state] +=
                at->sheet->numbers[lane] + scores[lane];
        }
    }
}

/* E[r' P r], for a row's offset and then its matrix. */
static double distance_of(const fg_rows_pool *pool, const double *offset, double *scratch) {
    const size_t h = pool->shape.height;
    if (pool->shape.is_triangle) {
        const double residual = fg_dot(pool->shape.width, offset + 1, pool->mean) - *offset;
        double square = residual * residual;
        fg_pool_add_blur(pool, offset + 1, scratch, &square);
        return *pool->precision * square;
    }
    double sum = pool->blur;
    for (size_t i = 0; i < h; i++) {
        const double *row = pool->precision + i * h;
        scratch[i] = pool->fitted[i] - offset[i];
        sum += scratch[i] * (2 * fg_dot(i, row, scratch) + row[i] * scratch[i]);
    }
    return sum;
}

static void score_rows(const fg_switched *s, const visit *at, double *fields) {
    for (size_t lane = 0; lane < at->rows; lane++) {
        if (at->entries[lane] >= 0) {
            const fg_rows_pool *pool = fetch_row(s, at, lane);
            const double distance = distance_of(pool, s->scratch + 1, s->scratch + s->strips);
            fields[(size_t)at->entries[lane] + at->state] +=
                *s->scratch + (pool->log_det - distance) / 2;
        }
    }
}

fg_status fg_switched_score(const fg_switched *s, double *fields) {
    for (size_t state = 0; state < s->states; state++) {
        s->whitened[state] = NULL;
    }
    for (size_t i = 0; i < block_count(s) * s->states; i++) {
        const visit at = visit_of(s, i);
        FG_TRY(spend_on_sheet(s));
        (at.sheet->common ? score_sheet : score_rows)(s, &at, fields);
    }
    return FG_OK;
}
