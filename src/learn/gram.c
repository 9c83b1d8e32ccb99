#include "learn/gram.h"

#include <math.h>

#include "base/memory.h"
#include "math/block.h"
#include "math/dense.h"

enum { BLOCK = 256 /* rows */, BAND = 24 /* of a symmetric product's rows, taken together */ };

/* One output's rows of J, without the columns that are all zero. */
typedef struct {
    size_t width;
    size_t *places; /* of the columns, in the sum */
    fg_block rows;
} slice;

typedef struct {
    fg_context *context;
    const fg_gram_rows *all;
    size_t width;   /* of J */
    size_t *places; /* of its columns, in the sum */
    fg_rows *values;
    fg_sums *gradients;
    double *seed, *jacobian, *sizes;
    size_t side;
    double *sum;
} gram;

static fg_status differentiate(const gram *g, size_t first, size_t count, size_t output) {
    const size_t stride = fg_padded(g->width);
    fg_fill(count * stride, 0, g->jacobian);
    size_t column = 0;
    for (size_t i = 0; i < g->all->input_count; i++) {
        const fg_gram_input *input = &g->all->inputs[i];
        g->values[i] = (fg_rows){fg_row(input->values, first), input->values.stride};
        g->gradients[i] = (fg_sums){input->size > 0 ? g->jacobian + column : NULL, stride};
        column += input->size;
    }
    g->seed[output] = 1;
    const fg_status status = fg_formula_pull_back(g->context, g->all->formula, g->values, count,
                                                  (fg_rows){g->seed, 0}, g->gradients);
    g->seed[output] = 0;
    return status;
}

/* A lone output's slice is J itself. */
static fg_status cut_slice(const gram *g, size_t count, fg_arena *arena, slice *cut) {
    const fg_block whole = {g->jacobian, fg_padded(g->width)};
    *cut = (slice){g->width, g->places, whole};
    if (g->all->formula->size == 1) {
        return FG_OK;
    }
    fg_fill(g->width, 0, g->sizes);
    for (size_t row = 0; row < count; row++) {
#pragma omp simd
        for (size_t j = 0; j < g->width; j++) {
            g->sizes[j] += fabs(fg_block_row(whole, row)[j]);
        }
    }
    size_t *columns = FG_TAKE(arena, size_t, g->width);
    FG_TRY(arena->status);
    size_t width = 0;
    for (size_t j = 0; j < g->width; j++) {
        columns[width] = j;
        width += g->sizes[j] != 0;
    }
    *cut = (slice){
        width, columns, {FG_ZEROS(arena, double, count *fg_padded(width)), fg_padded(width)}};
    FG_TRY(arena->status);
    for (size_t row = 0; row < count; row++) {
        for (size_t j = 0; j < width; j++) {
            fg_block_row(cut->rows, row)[j] = fg_block_row(whole, row)[columns[j]];
        }
    }
    for (size_t j = 0; j < width; j++) {
        columns[j] = g->places[columns[j]];
    }
    return FG_OK;
}

/* Adds a' diag(weights) b and its transpose, or where a is b that product once. */
static void add_pair(const gram *g, const slice *a, const slice *b, size_t count, fg_rows weights,
                     double *weighted, double *product) {
    const size_t stride = b->rows.stride;
    for (size_t row = 0; row < count; row++) {
        const double weight = *fg_row(weights, row);
#pragma omp simd
        for (size_t j = 0; j < stride; j++) {
            weighted[row * stride + j] = weight * fg_block_row(b->rows, row)[j];
        }
    }
    fg_fill(a->width * stride, 0, product);
    for (size_t i = 0; i < a->width; i += BAND) {
        const size_t from = a == b ? i : 0;
        FG_KERNELS_FOR(fg_blocks, g->context->isa)
            ->multiply(fg_min_size(BAND, a->width - i), stride - from, count, 1,
                       fg_block_transposed(fg_block_at(a->rows, 0, i)),
                       (fg_block){weighted + from, stride},
                       (fg_block){product + i * stride + from, stride});
    }
    for (size_t i = 0; i < a->width; i++) {
        for (size_t j = a == b ? i : 0; j < b->width; j++) {
            const double entry = product[i * stride + j];
            g->sum[a->places[i] * g->side + b->places[j]] += entry;
            g->sum[b->places[j] * g->side + a->places[i]] += a == b && i == j ? 0 : entry;
        }
    }
}

static fg_status add_block(const gram *g, size_t first, size_t count, fg_arena *arena) {
    const size_t outputs = g->all->formula->size;
    slice *slices = FG_TAKE(arena, slice, outputs);
    FG_TRY(arena->status);
    size_t widest = 0;
    for (size_t k = 0; k < outputs; k++) {
        FG_TRY(differentiate(g, first, count, k));
        FG_TRY(cut_slice(g, count, arena, &slices[k]));
        widest = fg_max_size(widest, slices[k].rows.stride);
    }
    double *weighted = FG_TAKE(arena, double, count *widest);
    double *product = FG_TAKE(arena, double, widest *widest);
    FG_TRY(arena->status);
    for (size_t k = 0; k < outputs; k++) {
        for (size_t l = k; l < outputs; l++) {
            const fg_rows weights = {g->all->bends + (first * outputs + k) * outputs + l,
                                     outputs * outputs};
            FG_TRY(fg_spend(g->context, (double)(count * widest) * (1 + (double)widest / 16)));
            add_pair(g, &slices[k], &slices[l], count, weights, weighted, product);
        }
    }
    return FG_OK;
}

fg_status fg_add_gram(fg_context *context, const fg_gram_rows *rows, fg_arena *scratch, size_t side,
                      double *sum) {
    size_t width = 0;
    for (size_t i = 0; i < rows->input_count; i++) {
        width += rows->inputs[i].size;
    }
    const gram g = {
        .context = context,
        .all = rows,
        .width = width,
        .places = FG_TAKE(scratch, size_t, width),
        .values = FG_TAKE(scratch, fg_rows, rows->input_count),
        .gradients = FG_TAKE(scratch, fg_sums, rows->input_count),
        .seed = FG_ZEROS(scratch, double, rows->formula->size),
        .jacobian = FG_TAKE(scratch, double, fg_min_size(BLOCK, rows->count) * fg_padded(width)),
        .sizes = FG_TAKE(scratch, double, width),
        .side = side,
        .sum = sum};
    fg_status status = scratch->status;
    for (size_t i = 0, column = 0; status == FG_OK && i < rows->input_count; i++) {
        for (size_t j = 0; j < rows->inputs[i].size; j++) {
            g.places[column++] = rows->inputs[i].first + j;
        }
    }
    for (size_t first = 0; status == FG_OK && first < rows->count; first += BLOCK) {
        fg_arena arena;
        fg_arena_init(&arena, context);
        status = add_block(&g, first, fg_min_size(BLOCK, rows->count - first), &arena);
        fg_arena_free(&arena);
    }
    return status;
}
