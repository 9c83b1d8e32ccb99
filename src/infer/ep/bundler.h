/* What the two halves of bundle.h share: bundle.c, and condense.c. */
#ifndef FG_INFER_EP_BUNDLER_H
#define FG_INFER_EP_BUNDLER_H

#include "infer/ep/bundle.h"
#include "math/block.h"

/* Rows go through the kernels a chunk at a time, and a large bundle's are shared among a few parts.
 * Only one triangle of a symmetric product is worked out, in bands. */
enum { FG_CHUNK = 64, FG_BUNDLE_PARTS = 2, FG_BAND = 24 };

/* Each has the rows of the widest bundle that needs it, and a column to spare. */
struct fg_bundler {
    fg_context *context;
    fg_arena *arena;
    const fg_block_kernels *kernels;
    double *chunks[FG_BUNDLE_PARTS];
    double *squares[FG_BUNDLE_PARTS];
    double *zeros, *diagonal; /* one row each */
};

static inline size_t fg_stride_of(const fg_bundle *bundle) {
    return fg_padded(bundle->width + 1);
}

/* Runs the task on each chunk of the bundle's rows, with no two at once in the same part. */
typedef void fg_chunk_task(const fg_bundler *bundler, const fg_bundle *bundle, int part,
                           size_t first, size_t count);
fg_status fg_for_chunks(const fg_bundler *bundler, const fg_bundle *bundle, fg_chunk_task *task);

#endif
