#include "infer/forms/bends.h"

#include <math.h>

#include "base/memory.h"
#include "infer/forms/formulas.h"
#include "infer/forms/pointwise.h"
#include "math/dense.h"
#include "math/simd.h"

static const double FIRST_STEP = 1e-5;

/* A step should raise the energy by about this much, and must change the slopes by this share. */
static const double GENTLE = 1e-9;
static const double VISIBLE = 1e-8;
static const double LEAST_STEP = 1e-13; /* rounding the argument would leave little of it */
enum { MOST_TRIES = 5 };

typedef struct {
    fg_context *context;
    fg_arena *arena;
    fg_batch batch; /* with the argument as numbers of each row's own */
    size_t size;
    double *centre;   /* their values at the point */
    double mean_size; /* of those, or 1 */
    double *values, *ahead, *behind, *log_densities;
    fg_operand *operand;
} probe;

static fg_status open_probe(probe *p, int argument) {
    const size_t arguments = (size_t)p->batch.factor->argument_count;
    const size_t count = fg_multiply_sizes(p->batch.count, p->size);
    fg_factor *factor = fg_arena_copy(p->arena, p->batch.factor, 1, sizeof *factor);
    fg_argument *own =
        fg_arena_copy(p->arena, p->batch.factor->arguments, arguments, sizeof(fg_argument));
    p->batch.operands = fg_arena_copy(p->arena, p->batch.operands, arguments, sizeof(fg_operand));
    p->values = FG_TAKE(p->arena, double, count);
    p->ahead = FG_TAKE(p->arena, double, count);
    p->behind = FG_TAKE(p->arena, double, count);
    p->log_densities = FG_TAKE(p->arena, double, p->batch.count);
    FG_TRY(p->arena->status);
    if (own[argument].source == FG_FROM_FORMULA) {
        FG_TRY(fg_evaluate_formula(p->context, &p->batch, argument, false, p->arena));
        own[argument].source = FG_FROM_EACH;
    }
    factor->arguments = own;
    p->batch.factor = factor;
    p->operand = &p->batch.operands[argument];
    p->centre = FG_TAKE(p->arena, double, count);
    FG_TRY(p->arena->status);
    for (size_t entry = 0; entry < p->size; entry++) {
        for (size_t row = 0; row < p->batch.count; row++) {
            p->centre[row * p->size + entry] = fg_row(p->operand->values, row)[entry];
        }
    }
    double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(8)
    for (size_t i = 0; i < count; i++) {
        sum += fabs(p->values[i] = p->centre[i]);
    }
    p->mean_size = sum > 0 ? sum / (double)count : 1;
    return FG_OK;
}

/* The loops over rows are given the size, so that each has a copy in vectors for one number. */
#define BY_SIZE(loop, p, ...)                                                                      \
    ((p)->size == 1 ? loop(1, p, __VA_ARGS__) : loop((p)->size, p, __VA_ARGS__))

static inline double moved(double centre, double mean_size, double step) {
    return centre + step * (fabs(centre) + mean_size);
}

FG_INLINE void move(size_t n, const probe *p, size_t entry, double step) {
    const double mean_size = p->mean_size;
#pragma omp simd
    for (size_t row = 0; row < p->batch.count; row++) {
        p->values[row * n + entry] = moved(p->centre[row * n + entry], mean_size, step);
    }
}

static fg_status find_slopes(const probe *p, size_t entry, double step, double *slopes) {
    fg_fill(p->batch.count * p->size, 0, slopes);
    *p->operand = (fg_operand){{p->values, p->size}, true, {slopes, p->size}};
    BY_SIZE(move, p, entry, step);
    fg_arena scratch;
    fg_arena_init(&scratch, p->context);
    const fg_status status =
        fg_log_density(p->context, &p->batch, NULL, &scratch, p->log_densities);
    fg_arena_free(&scratch);
    return status;
}

/* What the step should be multiplied by, once it has been taken ahead and then behind. */
FG_INLINE double better_step(size_t n, const probe *p, size_t entry, double step) {
    double change = 0;
    double size = 0;
    double rise = 0;
#pragma omp simd reduction(+ : change, size, rise) simdlen(4)
    for (size_t row = 0; row < p->batch.count; row++) {
        const size_t at = row * n + entry;
        const double difference = fabs(p->ahead[at] - p->behind[at]);
        change += difference;
        size += fabs(p->ahead[at]);
        rise += difference * (p->centre[at] - p->values[at]);
    }
    if (change < VISIBLE / 10 * size) {
        return 1e3;
    }
    const double gentle = sqrt(GENTLE * (double)p->batch.count / rise);
    const double shorter = fmax(fmax(gentle, VISIBLE * size / change), LEAST_STEP / step);
    return shorter < 0.1 ? shorter : 1;
}

/* Once the step has been taken ahead and then behind. */
FG_INLINE void divide(size_t n, const probe *p, size_t entry, double step, double *bends) {
    const double mean_size = p->mean_size;
    for (size_t i = 0; i < n; i++) {
#pragma omp simd
        for (size_t row = 0; row < p->batch.count; row++) {
            const size_t own = row * n + entry;
            const size_t at = row * n + i;
            const double span = moved(p->centre[own], mean_size, step) - p->values[own];
            bends[at * n + entry] = (p->ahead[at] - p->behind[at]) / span;
        }
    }
}

static fg_status bend_entry(const probe *p, size_t entry, fg_bends *bends) {
    double step = bends->step;
    for (int tries = 1;; tries++) {
        FG_TRY(find_slopes(p, entry, step, p->ahead));
        FG_TRY(find_slopes(p, entry, -step, p->behind));
        const double better = BY_SIZE(better_step, p, entry, step);
        if (better == 1 || tries == MOST_TRIES) {
            bends->step = better == 1 ? step : bends->step;
            break;
        }
        step *= better;
    }
    BY_SIZE(divide, p, entry, step, bends->bends);
    BY_SIZE(move, p, entry, 0);
    return FG_OK;
}

fg_status fg_find_bends(fg_context *context, const fg_batch *batch, int argument, fg_arena *arena,
                        fg_bends *bends) {
    probe p = {.context = context,
               .arena = arena,
               .batch = *batch,
               .size = batch->factor->arguments[argument].size};
    const size_t count = fg_multiply_sizes(batch->count, p.size);
    bends->step = bends->step > 0 ? bends->step : FIRST_STEP;
    bends->bends = FG_TAKE(arena, double, fg_multiply_sizes(count, p.size));
    FG_TRY(open_probe(&p, argument));
    for (size_t entry = 0; entry < p.size; entry++) {
        FG_TRY(bend_entry(&p, entry, bends));
    }
    return isfinite(fg_sum(count * p.size, bends->bends))
               ? FG_OK
               : fg_refuse_channel(&context->error, batch->factor,
                                   batch->factor->arguments[argument].channel,
                                   "is at the edge of what it may be");
}
