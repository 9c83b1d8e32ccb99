/* Working through a bundle's rows: scratch, and the division into chunks and among threads. */
#ifndef FG_INFER_EP_BUNDLER_H
#define FG_INFER_EP_BUNDLER_H

#include "infer/ep/bundle.h"
#include "math/tall.h"

/* Rows go through the kernels a chunk at a time, and a large bundle's are shared among a few parts.
 * Only one triangle of a symmetric product is worked out, in bands. */
enum { FG_CHUNK_ROWS = 128, FG_BUNDLE_PARTS = 2, FG_BAND = 24, FG_SUMMED_ROWS = 2 };

/* Each has the rows of the widest bundle that needs it, and a column to spare. */
struct fg_bundler {
    fg_context *context;
    fg_arena *arena;
    const fg_block_kernels *kernels;
    const fg_tall_kernels *tall;
    double *chunks[FG_BUNDLE_PARTS];
    double *squares[FG_BUNDLE_PARTS];
    double *sums[FG_BUNDLE_PARTS]; /* FG_SUMMED_ROWS each */
    double *zeros, *diagonal;      /* one row each */
};

static inline size_t fg_stride_of(const fg_bundle *bundle) {
    return fg_padded(bundle->width + 1);
}

typedef struct {
    const fg_bundler *bundler;
    const fg_bundle *bundle;
    size_t part;
    size_t first, count; /* among the bundle's rows */
} fg_chunk;

/* It has `size` rows for each of the chunk's. */
static inline fg_rows fg_chunk_matrix(const fg_chunk *chunk) {
    return (fg_rows){fg_bundle_matrix(chunk->bundle, chunk->first), chunk->bundle->width};
}

/* Adds the rows of that matrix, with a weight for each, to the first of its part's sums. */
static inline void fg_add_chunk_rows(const fg_chunk *chunk, const double *weights) {
    chunk->bundler->tall->add_rows(chunk->count * chunk->bundle->shared->size, chunk->bundle->width,
                                   weights, fg_chunk_matrix(chunk),
                                   chunk->bundler->sums[chunk->part]);
}

typedef void fg_chunk_task(const fg_chunk *chunk, const void *user);

/* How a task's work on a row grows with the width. */
typedef enum { FG_LINEAR_WORK, FG_SQUARE_WORK } fg_chunk_work;

/* Runs the task on each chunk of the bundle's rows, with no two at once in the same part. */
fg_status fg_for_chunks(const fg_bundler *bundler, const fg_bundle *bundle, fg_chunk_work work,
                        fg_chunk_task *task, const void *user);

/* The same for a task that adds to its part's sums. Leaves the totals in the first part's. */
fg_status fg_sum_chunks(const fg_bundler *bundler, const fg_bundle *bundle, fg_chunk_work work,
                        fg_chunk_task *task, const void *user);

#endif
