/* A Gaussian prior on many known numbers, such as a network's weights.
 *
 * A linear form is dense, so for n numbers it takes n x n. Where they are known, and the mean and
 * the noise are constants that keep them independent, the prior is a table with no ports instead.
 */
#ifndef FG_FACTORS_LONG_PRIOR_H
#define FG_FACTORS_LONG_PRIOR_H

#include "factors/linear.h"

/* Makes that form from the prior's relation, or leaves it FG_FORM_NONE. It keeps the relation as
 * its `working`. */
fg_status fg_long_prior_lower(fg_context *context, fg_linear *linear, fg_arena *arena,
                              fg_form *form);

fg_status fg_long_prior_pull_back(fg_context *context, const fg_form *form);

/* Of one number in one row. */
typedef struct {
    double residual, precision;
} fg_prior_term;
fg_prior_term fg_long_prior_term(const fg_linear *linear, size_t row, size_t i);

#endif
