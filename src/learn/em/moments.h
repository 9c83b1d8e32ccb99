/* Sums of weighted outer products, taken a block of rows at a time. */
#ifndef FG_LEARN_EM_MOMENTS_H
#define FG_LEARN_EM_MOMENTS_H

#include "factord/arena.h"

typedef struct {
    fg_isa isa;
    size_t width, count;
    double *sums; /* width x width, to which the rows that wait belong */
    double *rows, *weighted, *weights;
} fg_em_moments;

/* A failure shows in the arena. */
fg_em_moments fg_em_moments_new(fg_isa isa, size_t width, fg_arena *arena);

/* Room for a row z. By the next flush, `sums` has gained weight z z'. */
double *fg_em_next_row(fg_em_moments *moments, double weight, double *sums);
void fg_em_flush_rows(fg_em_moments *moments);

#endif
