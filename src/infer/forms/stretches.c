#include "infer/forms/stretches.h"

#include "base/memory.h"
#include "math/dense.h"

enum {
    CACHED_NUMBERS = 1 << 15,
    OWN_NUMBERS = 16, /* that are worked out for a row, besides its operands */
    FEWEST_ROWS = 256,
    SHARED_PER_ROW = 16, /* what rows share is worked through again for each stretch */
};

fg_status fg_rows_of(const fg_batch *whole, size_t first, size_t count, fg_arena *arena,
                     fg_batch *rows) {
    const size_t arguments = (size_t)whole->factor->argument_count;
    fg_operand *operands = fg_arena_copy(arena, whole->operands, arguments, sizeof *operands);
    FG_TRY(arena->status);
    for (fg_operand *operand = operands; operand < operands + arguments; operand++) {
        operand->values.data = operand->values.data ? fg_row(operand->values, first) : NULL;
        operand->gradient.data =
            operand->gradient.data ? fg_sum_row(operand->gradient, first) : NULL;
    }
    *rows = (fg_batch){whole->factor, count, operands};
    return FG_OK;
}

static size_t stretch_length(const fg_batch *batch) {
    size_t own = OWN_NUMBERS;
    size_t shared = 0;
    for (int i = 0; i < batch->factor->argument_count; i++) {
        *(batch->operands[i].values.stride > 0 ? &own : &shared) +=
            batch->factor->arguments[i].size;
    }
    return fg_max_size(fg_max_size(CACHED_NUMBERS / own, FEWEST_ROWS), shared / SHARED_PER_ROW);
}

bool fg_is_long(const fg_batch *batch) {
    return batch->count > FG_BRANCHES * stretch_length(batch);
}

static bool has_gradient_by_row(const fg_batch *batch, int i) {
    return batch->factor->arguments[i].source == FG_FROM_VARIABLE &&
           batch->operands[i].gradient.data && batch->operands[i].gradient.stride > 0;
}

/* Whether rows of different branches may add to one number, as with x[1:] and x[:-1]. */
static bool has_overlaps(const fg_batch *batch) {
    const fg_argument *arguments = batch->factor->arguments;
    bool has = false;
    for (int i = 0; i < batch->factor->argument_count; i++) {
        for (int j = 0; j < i && has_gradient_by_row(batch, i); j++) {
            has |= has_gradient_by_row(batch, j) &&
                   arguments[i].reference.variable == arguments[j].reference.variable;
        }
    }
    return has;
}

typedef struct {
    fg_stretch_task *task;
    void *user;
    fg_batch shares[FG_BRANCHES];
    size_t firsts[FG_BRANCHES];
} division;

static fg_status run_share(void *user, size_t branch, fg_context *context) {
    const division *d = user;
    const fg_batch *share = &d->shares[branch];
    const size_t length = stretch_length(share);
    fg_status status = FG_OK;
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    for (size_t first = 0; first < share->count && status == FG_OK; first += length) {
        fg_arena_clear(&scratch);
        fg_stretch stretch = {context, branch, d->firsts[branch] + first, .scratch = &scratch};
        status = fg_rows_of(share, first, fg_min_size(length, share->count - first), &scratch,
                            &stretch.batch);
        status = status == FG_OK ? d->task(d->user, &stretch) : status;
    }
    fg_arena_free(&scratch);
    return status;
}

static bool has_shared_gradient(const fg_batch *batch, int i) {
    return batch->operands[i].gradient.data && batch->operands[i].gradient.stride == 0;
}

/* Each branch has its own sums for the gradients that rows share, a cache line apart. */
static fg_status run_apart(fg_context *context, const fg_batch *whole, division *d,
                           fg_arena *scratch) {
    enum { LINE = 8 };
    const fg_factor *factor = whole->factor;
    for (size_t b = 0; b < FG_BRANCHES; b++) {
        d->firsts[b] = whole->count * b / FG_BRANCHES;
        FG_TRY(fg_rows_of(whole, d->firsts[b], whole->count * (b + 1) / FG_BRANCHES - d->firsts[b],
                          scratch, &d->shares[b]));
        for (int i = 0; i < factor->argument_count; i++) {
            if (has_shared_gradient(whole, i)) {
                d->shares[b].operands[i].gradient.data =
                    FG_ZEROS(scratch, double, factor->arguments[i].size + LINE);
            }
        }
    }
    FG_TRY(scratch->status);
    FG_TRY(fg_fork(context, run_share, d));
    for (int i = 0; i < factor->argument_count; i++) {
        for (size_t b = 0; b < FG_BRANCHES && has_shared_gradient(whole, i); b++) {
            fg_axpy(factor->arguments[i].size, 1, d->shares[b].operands[i].gradient.data,
                    whole->operands[i].gradient.data);
        }
    }
    return FG_OK;
}

fg_status fg_for_stretches(fg_context *context, const fg_batch *whole, fg_stretch_task *task,
                           void *user) {
    division d = {task, user, .shares = {*whole}};
    if (!fg_is_long(whole) || has_overlaps(whole)) {
        return run_share(&d, 0, context);
    }
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = run_apart(context, whole, &d, &scratch);
    fg_arena_free(&scratch);
    return status;
}
