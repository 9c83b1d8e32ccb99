#include "learn/em/moments.h"

#include "math/block.h"

enum { BLOCK = 64 }; /* rows */

fg_em_moments fg_em_moments_new(fg_isa isa, size_t width, fg_arena *arena) {
    return (fg_em_moments){.isa = isa,
                           .width = width,
                           .rows = FG_TAKE(arena, double, width *BLOCK),
                           .weighted = FG_TAKE(arena, double, width *BLOCK),
                           .weights = FG_TAKE(arena, double, BLOCK)};
}

void fg_em_flush_rows(fg_em_moments *moments) {
    const size_t width = moments->width;
    if (moments->count == 0) {
        return;
    }
    for (size_t row = 0; row < moments->count; row++) {
        for (size_t i = row * width; i < (row + 1) * width; i++) {
            moments->weighted[i] = moments->weights[row] * moments->rows[i];
        }
    }
    FG_KERNELS_FOR(fg_blocks, moments->isa)
        ->multiply(width, width, moments->count, 1,
                   fg_block_transposed((fg_block){moments->weighted, width}),
                   (fg_block){moments->rows, width}, (fg_block){moments->sums, width});
    moments->count = 0;
}

double *fg_em_next_row(fg_em_moments *moments, double weight, double *sums) {
    if (moments->count == BLOCK || sums != moments->sums) {
        fg_em_flush_rows(moments);
    }
    moments->sums = sums;
    moments->weights[moments->count] = weight;
    return moments->rows + moments->count++ * moments->width;
}
