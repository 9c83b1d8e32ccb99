/* The complete rows of a mixture that is `in_blocks`, at most FG_STRIP of them at a time.
 *
 * A state's residual is the child plus its coefficients times the regressors, which are the parents
 * and then a constant 1. Each thread works with a reader of its own, and shares the rest. */
#ifndef FG_FACTORS_MIXTURE_BLOCKS_H
#define FG_FACTORS_MIXTURE_BLOCKS_H

#include "factors/mixture.h"
#include "factors/mixture_kernel.h"

typedef struct {
    const fg_mixture_kernels *kernels;
    const fg_strip_kernels *strips;
    const fg_mixture *mixture;
    const fg_linear *linear; /* of the first state */
    size_t height, width;
    size_t moment_count;  /* of one state */
    bool is_diagonal;     /* the noise is; then only the diagonal of each state's d_cov is right */
    double *coefficients; /* states x height x width */
    double *inverses, *peaks; /* by state, for scoring */
} fg_mixture_blocks;

typedef struct {
    double *children; /* strips */
    double *strips;   /* the residuals, and then the regressors */
    double *complete; /* a strip: 1 for each row that has no gaps, and otherwise 0 */
    double *moments;  /* by state, of the rows that it has weighed */
} fg_mixture_reader;

fg_status fg_mixture_open_blocks(const fg_context *context, const fg_mixture *mixture,
                                 fg_arena *arena, fg_mixture_blocks *b);

/* Comes before scoring. FG_DECLINED if a covariance is singular. */
fg_status fg_mixture_whiten(fg_context *context, fg_arena *arena, fg_mixture_blocks *b);

fg_status fg_mixture_reader_init(const fg_mixture_blocks *b, bool weighs, fg_arena *arena,
                                 fg_mixture_reader *reader);

/* Each state's log densities, as a strip, with zeros for rows that have gaps. */
void fg_mixture_score_block(const fg_mixture_blocks *b, const fg_mixture_reader *reader,
                            size_t first, size_t count, double *scores);

/* Adds to the reader's moments, and to each state's total. Spoils the strips of weights. */
void fg_mixture_weigh_block(const fg_mixture_blocks *b, const fg_mixture_reader *reader,
                            size_t first, size_t count, double *weights, double *totals);

/* Adds to the states' adjoints, from the mixture's totals and what all the readers have weighed.
 * Spoils their moments. */
fg_status fg_mixture_hand_in(fg_context *context, const fg_mixture_blocks *b,
                             const fg_mixture_reader *readers, size_t count, fg_arena *scratch);

#endif
