#include "learn/search/predictor.h"

#include <math.h>

#include "base/memory.h"
#include "math/dense.h"
#include "math/tall.h"

enum { BLOCK = 2 * FG_GRAM_ROWS };

/* One output's rows of J, without the columns that are all zero. */
typedef struct {
    size_t width;
    size_t *places; /* of the columns, in the sum */
    fg_block rows;
} slice;

typedef struct {
    fg_context *context;
    const fg_predictor_rows *all;
    size_t width;    /* of J */
    size_t *places;  /* of its columns, in the sum, rising */
    size_t *columns; /* by input: its first */
    fg_rows *values;
    fg_sums *gradients;
    double *seed, *jacobian, *sizes;
    fg_block sum;
} summer;

static fg_status differentiate(const summer *s, size_t first, size_t count, size_t output) {
    const size_t stride = fg_padded(s->width);
    fg_fill(count * stride, 0, s->jacobian);
    for (size_t i = 0; i < s->all->input_count; i++) {
        const fg_predictor_input *input = &s->all->inputs[i];
        s->values[i] = (fg_rows){fg_row(input->values, first), input->values.stride};
        s->gradients[i] = (fg_sums){input->size > 0 ? s->jacobian + s->columns[i] : NULL, stride};
    }
    s->seed[output] = 1;
    const fg_status status = fg_formula_pull_back(s->context, s->all->formula, s->values, count,
                                                  (fg_rows){s->seed, 0}, s->gradients);
    s->seed[output] = 0;
    return status;
}

/* A lone output's slice is J itself. */
static fg_status cut_slice(const summer *s, size_t count, fg_arena *arena, slice *cut) {
    const fg_block whole = {s->jacobian, fg_padded(s->width)};
    *cut = (slice){s->width, s->places, whole};
    if (s->all->formula->size == 1) {
        return FG_OK;
    }
    fg_fill(s->width, 0, s->sizes);
    for (size_t row = 0; row < count; row++) {
#pragma omp simd
        for (size_t j = 0; j < s->width; j++) {
            s->sizes[j] += fabs(fg_block_row(whole, row)[j]);
        }
    }
    size_t *columns = FG_TAKE(arena, size_t, s->width);
    FG_TRY(arena->status);
    size_t width = 0;
    for (size_t j = 0; j < s->width; j++) {
        columns[width] = j;
        width += s->sizes[j] != 0;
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
        columns[j] = s->places[columns[j]];
    }
    return FG_OK;
}

static bool is_unbroken(const slice *cut) {
    bool is = cut->width > 0;
    for (size_t j = 1; j < cut->width; j++) {
        is &= cut->places[j] == cut->places[0] + j;
    }
    return is;
}

static fg_tall tall_of(const slice *cut) {
    return (fg_tall){{cut->rows.data, cut->rows.stride}, cut->width};
}

/* Adds a' diag(weights) b and its transpose, or where a is b that product once. */
static void add_pair(const summer *s, const slice *a, const slice *b, size_t count, fg_rows weights,
                     double *room) {
    const fg_tall_kernels *kernels = FG_KERNELS_FOR(fg_tall, s->context->isa);
    const fg_gram gram = {count, 1, tall_of(a), tall_of(b), weights, .upper = a == b};
    if (a == b && is_unbroken(a)) {
        kernels->add_gram(&gram, fg_block_at(s->sum, *a->places, *a->places));
        return;
    }
    const fg_block product = {room, b->rows.stride};
    fg_fill(a->width * product.stride, 0, room);
    kernels->add_gram(&gram, product);
    for (size_t i = 0; i < a->width; i++) {
        for (size_t j = a == b ? i : 0; j < b->width; j++) {
            const size_t row = fg_min_size(a->places[i], b->places[j]);
            const size_t column = fg_max_size(a->places[i], b->places[j]);
            const double times = row == column && !(a == b && i == j) ? 2 : 1;
            fg_block_row(s->sum, row)[column] += times * fg_block_row(product, i)[j];
        }
    }
}

static fg_status add_block(const summer *s, size_t first, size_t count, fg_arena *arena) {
    const size_t outputs = s->all->formula->size;
    slice *slices = FG_TAKE(arena, slice, outputs);
    FG_TRY(arena->status);
    size_t widest = 0;
    for (size_t k = 0; k < outputs; k++) {
        FG_TRY(differentiate(s, first, count, k));
        FG_TRY(cut_slice(s, count, arena, &slices[k]));
        widest = fg_max_size(widest, slices[k].rows.stride);
    }
    double *product = FG_TAKE(arena, double, widest *widest);
    FG_TRY(arena->status);
    for (size_t k = 0; k < outputs; k++) {
        for (size_t l = k; l < outputs; l++) {
            const fg_rows weights = {s->all->bends + (first * outputs + k) * outputs + l,
                                     outputs * outputs};
            FG_TRY(fg_spend(s->context, (double)(count * widest) * (1 + (double)widest / 16)));
            add_pair(s, &slices[k], &slices[l], count, weights, product);
        }
    }
    return FG_OK;
}

/* The inputs take their columns in the order of their places. */
static void order_columns(const summer *s) {
    const fg_predictor_input *inputs = s->all->inputs;
    for (size_t i = 0; i < s->all->input_count; i++) {
        s->columns[i] = 0;
        for (size_t k = 0; k < s->all->input_count; k++) {
            const bool is_before =
                inputs[k].first < inputs[i].first || (inputs[k].first == inputs[i].first && k < i);
            s->columns[i] += is_before ? inputs[k].size : 0;
        }
        for (size_t j = 0; j < inputs[i].size; j++) {
            s->places[s->columns[i] + j] = inputs[i].first + j;
        }
    }
}

fg_status fg_add_predictor_rows(fg_context *context, const fg_predictor_rows *rows,
                                fg_arena *scratch, fg_block sum) {
    size_t width = 0;
    for (size_t i = 0; i < rows->input_count; i++) {
        width += rows->inputs[i].size;
    }
    const summer s = {
        .context = context,
        .all = rows,
        .width = width,
        .places = FG_TAKE(scratch, size_t, width),
        .columns = FG_TAKE(scratch, size_t, rows->input_count),
        .values = FG_TAKE(scratch, fg_rows, rows->input_count),
        .gradients = FG_TAKE(scratch, fg_sums, rows->input_count),
        .seed = FG_ZEROS(scratch, double, rows->formula->size),
        .jacobian = FG_TAKE(scratch, double, fg_min_size(BLOCK, rows->count) * fg_padded(width)),
        .sizes = FG_TAKE(scratch, double, width),
        .sum = sum};
    FG_TRY(scratch->status);
    order_columns(&s);
    fg_status status = FG_OK;
    fg_arena arena;
    fg_arena_init(&arena, context);
    for (size_t first = 0; status == FG_OK && first < rows->count; first += BLOCK) {
        fg_arena_clear(&arena);
        status = add_block(&s, first, fg_min_size(BLOCK, rows->count - first), &arena);
    }
    fg_arena_free(&arena);
    return status;
}
