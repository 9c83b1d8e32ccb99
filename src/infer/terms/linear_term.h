/* A component's linear terms as equations of a sparse system (gaussian/system.h), for solvers that
 * add equations of their own making. */
#ifndef FG_INFER_TERMS_LINEAR_TERM_H
#define FG_INFER_TERMS_LINEAR_TERM_H

#include "infer/gaussian/system.h"

/* `transform` and `hard` are as in fg_equations. */
typedef struct {
    const double *cov, *transform;
    uint32_t hard;
    double log_det; /* of the transform */
} fg_term_noise;

/* *noise comes in as the last term's, or as zeros, and stays if this term shares its covariance.
 * Makes room for the term in the source. FG_DECLINED if that is not semidefinite. */
fg_status fg_find_term_noise(const fg_component *component, uint32_t term, fg_arena *arena,
                             fg_term_noise *noise, fg_source_of_rows *source);

/* Fills in the rest of the equations, once `hard` is set. */
void fg_read_linear_term(const fg_component *component, uint32_t term, fg_equations *equations);

#endif
