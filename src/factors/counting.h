/* What `bernoulli`, `binomial` and `poisson` have in common: counts in `of`, each component with
 * one parameter that is given either as it is or through its link. */
#ifndef FG_FACTORS_COUNTING_H
#define FG_FACTORS_COUNTING_H

#include "factors/counting_kernel.h"
#include "factors/likelihood.h"

/* The numbers are channels. */
typedef struct {
    fg_count_family family;
    int linked, plain;
    int trials; /* of a binomial */
} fg_counting;

/* For a type's `lower`, once the parameters are known and checked. */
fg_status fg_lower_counts(fg_context *context, const fg_counting *counting, const fg_batch *batch,
                          fg_arena *arena, fg_form *form);

/* The type's `pull_back`. */
fg_status fg_pull_back_counts(fg_context *context, const fg_batch *batch, const fg_form *form,
                              fg_arena *arena);

#endif
