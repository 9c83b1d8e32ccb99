/* With a = U' D U, the result is inverse(sqrt D) inverse(U'). */
#include "learn/search/inverse_root.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factord/arena.h"
#include "math/block.h"
#include "math/dense.h"

enum { BAND = FG_MAX_WIDTH };

/* x = inverse(U'), given zeros. A band of rows takes what it owes to those above it in one product.
 */
static void invert_unit(const fg_block_kernels *kernels, size_t n, fg_block panel, fg_block x) {
    for (size_t first = 0; first < n; first += BAND) {
        const size_t rows = fg_min_size(BAND, n - first);
        kernels->multiply(rows, first, first, -1, fg_block_transposed(fg_block_at(panel, 0, first)),
                          x, fg_block_at(x, first, 0));
        for (size_t i = first; i < first + rows; i++) {
            fg_block_row(x, i)[i] = 1;
            kernels->multiply(1, fg_padded(i), i - first, -1,
                              fg_block_transposed(fg_block_at(panel, first, i)),
                              fg_block_at(x, first, 0), fg_block_at(x, i, 0));
        }
    }
}

static fg_status invert(fg_context *context, size_t n, double *a, fg_arena *scratch) {
    const fg_block_kernels *kernels = FG_KERNELS_FOR(fg_blocks, context->isa);
    const fg_front_shape shape = {n, n, fg_padded(n)};
    const fg_block front = {FG_ZEROS(scratch, double, n *shape.stride), shape.stride};
    const fg_block panel = {FG_TAKE(scratch, double, n *shape.stride), shape.stride};
    FG_TRY(scratch->status);
    FG_TRY(fg_spend(context, (double)(n * n) * (2 + (double)n / 32)));
    for (size_t i = 0; i < n; i++) {
        memcpy(fg_block_row(front, i) + i, a + i * (n + 1), (n - i) * sizeof *a);
    }
    kernels->factor(shape, front.data, panel.data);
    for (size_t i = 0; i < n; i++) {
        FG_TRY(fg_block_row(front, i)[i] > 0 ? FG_OK : FG_DECLINED);
    }
    fg_fill(n * shape.stride, 0, front.data);
    invert_unit(kernels, n, panel, front);
    for (size_t i = 0; i < n; i++) {
        memcpy(a + i * n, fg_block_row(front, i), n * sizeof *a);
        fg_scale(i + 1, sqrt(fg_block_row(panel, i)[i]), a + i * n);
    }
    return FG_OK;
}

fg_status fg_invert_root(fg_context *context, size_t n, double *a) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = invert(context, n, a, &scratch);
    fg_arena_free(&scratch);
    return status;
}
