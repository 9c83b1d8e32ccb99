#include "infer/ep/bundler.h"

#include "base/memory.h"
#include "base/parallel.h"
#include "math/dense.h"

/* Of a round of chunks: the least that is worth a second thread, and the most. */
static const double shared_work = 5e4;
static const double round_work = 4e6;

fg_status fg_bundler_new(fg_context *context, size_t count, const fg_bundle *bundles,
                         fg_arena *arena, fg_bundler **bundler) {
    size_t width = 0;
    size_t height = 0;
    for (const fg_bundle *bundle = bundles; bundle < bundles + count; bundle++) {
        width = fg_max_size(width, bundle->width);
        height =
            fg_max_size(height, fg_min_size(bundle->count, FG_CHUNK_ROWS) * bundle->shared->size);
    }
    const size_t stride = fg_padded(width + 1);
    fg_bundler *made = *bundler = FG_TAKE(arena, fg_bundler, 1);
    FG_TRY(arena->status);
    *made = (fg_bundler){context,
                         arena,
                         FG_KERNELS_FOR(fg_blocks, context->isa),
                         FG_KERNELS_FOR(fg_tall, context->isa),
                         .zeros = FG_ZEROS(arena, double, stride),
                         .diagonal = FG_TAKE(arena, double, stride)};
    for (int part = 0; part < FG_BUNDLE_PARTS; part++) {
        made->chunks[part] = FG_ZEROS(arena, double, height *stride);
        made->squares[part] = FG_ZEROS(arena, double, width *stride);
        made->sums[part] = FG_TAKE(arena, double, (FG_SUMMED_ROWS + 2) * stride); /* a line apart */
    }
    return arena->status;
}

typedef struct {
    fg_chunk all; /* of the round's rows */
    size_t parts;
    fg_chunk_task *task;
    const void *user;
} chunk_round;

static void run_part(void *user, size_t part, int lane) {
    const chunk_round *round = user;
    fg_chunk chunk = round->all;
    const size_t end = chunk.first + chunk.count * (part + 1) / round->parts;
    (void)lane;
    chunk.part = part;
    for (chunk.first += chunk.count * part / round->parts; chunk.first < end;
         chunk.first += FG_CHUNK_ROWS) {
        chunk.count = fg_min_size(FG_CHUNK_ROWS, end - chunk.first);
        round->task(&chunk, round->user);
    }
}

fg_status fg_for_chunks(const fg_bundler *bundler, const fg_bundle *bundle, fg_chunk_work work,
                        fg_chunk_task *task, const void *user) {
    const double width = bundle->width;
    const double each = (double)bundle->shared->size *
                        (5 + width + (work == FG_SQUARE_WORK ? width * width / 32 : 0));
    const size_t most = (size_t)(round_work / each) + 1;
    for (size_t first = 0; first < bundle->count; first += most) {
        const size_t count = fg_min_size(most, bundle->count - first);
        chunk_round round = {{bundler, bundle, 0, first, count}, 1, task, user};
        FG_TRY(fg_spend(bundler->context, each * (double)count));
        if (each * (double)count < shared_work) {
            run_part(&round, 0, 0);
        } else {
            round.parts = FG_BUNDLE_PARTS;
            fg_parallel(bundler->context, round.parts, run_part, &round);
        }
    }
    return FG_OK;
}

fg_status fg_sum_chunks(const fg_bundler *bundler, const fg_bundle *bundle, fg_chunk_work work,
                        fg_chunk_task *task, const void *user) {
    const size_t length = FG_SUMMED_ROWS * fg_stride_of(bundle);
    for (int part = 0; part < FG_BUNDLE_PARTS; part++) {
        fg_fill(length, 0, bundler->sums[part]);
    }
    FG_TRY(fg_for_chunks(bundler, bundle, work, task, user));
    for (int part = 1; part < FG_BUNDLE_PARTS; part++) {
        fg_axpy(length, 1, bundler->sums[part], bundler->sums[0]);
    }
    return FG_OK;
}
