#include "factors/noise.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"

/* How far two mirrored entries may differ, as a correlation: well above what computing the matrix
 * in doubles leaves, and far below any slip of the pen. */
static const double ASYMMETRY = 1e-8;

fg_layout fg_noise_layout(const fg_noise *noise) {
    static const fg_spread by_rank[] = {FG_SPREAD_IDENTITY, FG_SPREAD_DIAGONAL, FG_SPREAD_DENSE};
    return (fg_layout){by_rank[noise->input.rank], noise->height, noise->height};
}

fg_status fg_noise_check_shape(fg_error *error, const fg_factor *factor, const fg_noise *noise) {
    const fg_input *input = &noise->input;
    const size_t n = noise->height;
    bool fits = input->rank <= 2;
    for (int axis = 0; axis < input->rank; axis++) {
        fits = fits && input->shape[axis] == n;
    }
    if (!fits) {
        return fg_refuse_channel(
            error, factor, input->argument->channel,
            "has %s, but must be a number, a diagonal of %zu or a %zu x %zu matrix",
            fg_name_shape(input->rank, input->shape).text, n, n, n);
    }
    return FG_OK;
}

static double work_per_row(const fg_noise *noise) {
    const double n = (double)noise->height;
    return noise->input.rank == 2 ? 20 + n * n * n : n;
}

/* What is wrong with one row's numbers, or NULL. `scratch` holds twice as many. */
static const char *fault_in(const fg_noise *noise, const double *values, double *scratch) {
    const size_t size = noise->input.size;
    if (noise->input.rank < 2 || size == 1) {
        for (size_t i = 0; i < size; i++) {
            if (noise->is_precision && !(values[i] > 0 && isfinite(1 / values[i]))) {
                return "must be above zero";
            }
            if (values[i] < 0) {
                return "must not be negative";
            }
        }
        return NULL;
    }
    if (!fg_is_symmetric(noise->height, values, ASYMMETRY)) {
        return "must be symmetric";
    }
    if (noise->is_precision) {
        memcpy(scratch, values, size * sizeof *scratch);
        return fg_cholesky(noise->height, scratch) ? NULL : "must be positive definite";
    }
    fg_whitening whitening;
    return fg_whiten(noise->height, values, scratch, scratch + size, &whitening)
               ? NULL
               : "must be positive semidefinite";
}

fg_status fg_noise_check_values(fg_context *context, const fg_batch *batch, const fg_noise *noise,
                                fg_arena *scratch) {
    const fg_input *input = &noise->input;
    if (!fg_is_unchecked(batch, input) ||
        (input->argument->domain == FG_COVARIANCE && input->rank == 2)) {
        return FG_OK;
    }
    double *room = FG_TAKE(scratch, double, 2 * input->size);
    FG_TRY(scratch->status);
    const size_t rows = fg_distinct_rows(input->values.stride, batch->count);
    for (size_t row = 0; row < rows; row++) {
        FG_TRY(fg_spend(context, work_per_row(noise)));
        const char *fault = fault_in(noise, fg_row(input->values, row), room);
        if (fault) {
            const int channel = input->argument->channel;
            return rows == 1
                       ? fg_refuse_channel(&context->error, batch->factor, channel, "%s", fault)
                       : fg_refuse_channel(&context->error, batch->factor, channel,
                                           "%s, which item %zu does not meet", fault, row);
        }
    }
    return FG_OK;
}

/* The inverses of the precisions, in the input's own layout. */
static fg_status invert(fg_context *context, const fg_noise *noise, size_t count, fg_arena *arena,
                        fg_rows *inverses) {
    const fg_input *input = &noise->input;
    const size_t rows = fg_distinct_rows(input->values.stride, count);
    double *numbers = FG_TAKE(arena, double, fg_multiply_sizes(rows, input->size));
    double *lower = FG_TAKE(arena, double, input->size);
    FG_TRY(arena->status);
    for (size_t row = 0; row < rows; row++) {
        FG_TRY(fg_spend(context, work_per_row(noise)));
        const double *precision = fg_row(input->values, row);
        double *inverse = numbers + row * input->size;
        if (input->rank == 2) {
            memcpy(lower, precision, input->size * sizeof *lower);
            fg_cholesky(noise->height, lower);
            fg_cholesky_inverse(noise->height, lower, inverse);
            continue;
        }
        for (size_t i = 0; i < input->size; i++) {
            inverse[i] = 1 / precision[i];
        }
    }
    *inverses = (fg_rows){numbers, input->values.stride ? input->size : 0};
    return FG_OK;
}

fg_status fg_noise_lower(fg_context *context, const fg_noise *noise, size_t count, fg_arena *arena,
                         fg_rows *cov) {
    static const double zero = 0;
    fg_rows values = noise->input.argument ? noise->input.values : (fg_rows){&zero, 0};
    if (noise->is_precision) {
        FG_TRY(invert(context, noise, count, arena, &values));
    }
    return fg_broadcast(context, fg_noise_layout(noise), values, 1, count, arena, cov);
}

fg_status fg_noise_pull_back(fg_context *context, const fg_noise *noise, size_t count,
                             const fg_form *form, fg_arena *scratch) {
    const fg_sums gradient = noise->input.gradient;
    if (!gradient.data) {
        return FG_OK;
    }
    const fg_layout layout = fg_noise_layout(noise);
    if (!noise->is_precision) {
        fg_broadcast_back(layout, form->d_cov, 1, count, gradient);
        return FG_OK;
    }

    /* d precision = -cov d_cov cov */
    const size_t n = noise->height;
    double *half = FG_ZEROS(scratch, double, 2 * n * n);
    FG_TRY(scratch->status);
    double *whole = half + n * n;
    const size_t rows = fg_distinct_rows(form->d_cov.stride, count);
    for (size_t row = 0; row < rows; row++) {
        const double *cov = fg_row(form->cov, row), *d_cov = fg_sum_row(form->d_cov, row);
        FG_TRY(fg_spend(context, 2 * work_per_row(noise) + (double)n));
        if (noise->input.rank == 2) {
            fg_set_product(n, n, n, cov, FG_AS_IS, d_cov, FG_AS_IS, half);
            fg_set_product(n, n, n, half, FG_AS_IS, cov, FG_AS_IS, whole);
        }
        for (size_t i = 0; noise->input.rank < 2 && i < n * n; i += n + 1) {
            whole[i] = cov[i] * d_cov[i] * cov[i];
        }
        fg_broadcast_back(layout, (fg_sums){whole, 0}, -1, 1,
                          (fg_sums){fg_sum_row(gradient, row), 0});
    }
    return FG_OK;
}
