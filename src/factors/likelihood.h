/* What the distributions that are neither tables nor Gaussians have in common.
 *
 * Each is normalised over its first channel, `of`; the others are its parameters. While any
 * parameter is unknown it has no form. Otherwise it is a table of logarithms: over `of` if that is
 * discrete, and else with no ports at all and `of` integrated out where it is missing. */
#ifndef FG_FACTORS_LIKELIHOOD_H
#define FG_FACTORS_LIKELIHOOD_H

#include "factors/input.h"
#include "factors/types.h"
#include "math/tails.h"

typedef enum {
    FG_ANY_NUMBER,
    FG_ABOVE_ZERO,
    FG_AT_LEAST_ZERO,
    FG_ZERO_TO_ONE,
    FG_WHOLE_NUMBER,
} fg_range;

/* Refuses the channel's numbers, if they still have to be checked, unless all are in the range. */
fg_status fg_require_range(fg_context *context, const fg_batch *batch, int channel, fg_range range);

/* Refuses a filled channel unless it is continuous, with one number or with `size` of them. */
fg_status fg_require_numbers(fg_error *error, const fg_factor *factor, int channel, size_t size);

/* Refuses the factor unless `of` is discrete with two states. */
fg_status fg_require_binary(fg_error *error, const fg_factor *factor);

bool fg_parameters_known(const fg_batch *batch);

/* Makes the form, and leaves its `rows` tables to be filled in: one if the plate shares it. */
fg_status fg_make_log_table(fg_context *context, const fg_batch *batch, fg_arena *arena,
                            fg_form *form, double **tables, size_t *rows);

/* The same, where a discrete `of` that is known need not be a port. */
fg_status fg_make_log_table_with(fg_context *context, const fg_batch *batch, bool has_port,
                                 fg_arena *arena, fg_form *form, double **tables, size_t *rows);

/* Component i in one row, where a lone number stands for all and an empty channel for zero. */
static inline double fg_number_at(const fg_input *input, size_t row, size_t i) {
    return input->argument ? fg_row(input->values, row)[input->size > 1 ? i : 0] : 0;
}

/* Adds to the gradient of the same number, if that is wanted. */
static inline void fg_add_slope(const fg_input *input, size_t row, size_t i, double slope) {
    if (input->gradient.data) {
        fg_sum_row(input->gradient, row)[input->size > 1 ? i : 0] += slope;
    }
}

#endif
