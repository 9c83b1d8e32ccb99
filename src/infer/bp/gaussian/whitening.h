/* Linear terms as whitened equations: T (matrix x - offset) is standard normal in its first rows
 * and zero in the others. They are worked out at each use, unless they are kept. */
#ifndef FG_INFER_BP_GAUSSIAN_WHITENING_H
#define FG_INFER_BP_GAUSSIAN_WHITENING_H

#include "infer/component.h"

typedef struct {
    const double *numbers; /* height x (unknowns + 1) */
    uint32_t height, soft, unknowns;
} fg_white_term;

/* What follows from a term's covariance alone. */
typedef struct {
    const double *cov;
    size_t height, soft;
    double *transform; /* T */
    double log_normaliser;
} fg_white_noise;

typedef struct {
    const fg_component *component;
    const double *exponents; /* by term, or NULL */
    fg_white_term *kept;     /* likewise */
    fg_white_term last;
    fg_white_noise noise;                       /* the last that was needed */
    double *numbers, *matrix, *offset, *square; /* scratch */
} fg_whitener;

/* No term has a greater height, or more entries in its matrix. Refuses a covariance that is none.
 */
fg_status fg_whitener_open(const fg_component *component, const double *exponents, size_t height,
                           size_t entries, fg_arena *arena, fg_whitener *whitener);
fg_status fg_whitener_keep(fg_whitener *whitener, fg_arena *arena);

/* Each holds until it is asked of another term. */
const fg_white_term *fg_whiten_term(fg_whitener *whitener, uint32_t term);
const fg_white_noise *fg_noise_of(fg_whitener *whitener, uint32_t term);

#endif
