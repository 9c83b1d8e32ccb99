#include "factors/long_prior.h"

#include <math.h>

#include "factors/likelihood.h"
#include "math/dense.h"

enum { SHORTEST = 32 };

static bool is_independent(const fg_linear *linear) {
    const fg_input *noise = &linear->noise.input;
    const fg_argument *mean = linear->offset.argument;
    bool fits = noise->rank < 2 && noise->argument->source == FG_FROM_CONSTANT &&
                (!mean || fg_is_constant(mean));
    for (size_t i = 0; fits && i < noise->size; i++) {
        fits = isnormal(noise->values.data[i]);
    }
    return fits;
}

fg_prior_term fg_long_prior_term(const fg_linear *linear, size_t row, size_t i) {
    const double noise = fg_number_at(&linear->noise.input, row, i);
    return (fg_prior_term){fg_number_at(&linear->products->vector, row, i) -
                               fg_number_at(&linear->offset, row, i),
                           linear->noise.is_precision ? noise : 1 / noise};
}

static double log_normaliser(const fg_linear *linear) {
    const size_t distinct = linear->noise.input.size;
    double sum = 0;
    for (size_t i = 0; i < distinct; i++) {
        sum += log(fg_long_prior_term(linear, 0, i).precision) - FG_LOG_TWO_PI;
    }
    return sum / 2 * ((double)linear->noise.height / (double)distinct);
}

fg_status fg_long_prior_lower(fg_context *context, fg_linear *linear, fg_arena *arena,
                              fg_form *form) {
    if (linear->noise.height < SHORTEST || linear->batch.count == 0 ||
        !linear->products->vector.known || !is_independent(linear)) {
        return FG_OK;
    }
    double *tables;
    size_t rows;
    FG_TRY(fg_make_log_table(context, &linear->batch, arena, form, &tables, &rows));
    form->working = linear;
    fg_fill(rows, log_normaliser(linear), tables);
    for (size_t row = 0; row < rows; row++) {
        double squares = 0;
        for (size_t i = 0; i < linear->noise.height; i++) {
            const fg_prior_term term = fg_long_prior_term(linear, row, i);
            squares += term.precision * term.residual * term.residual;
        }
        tables[row] -= squares / 2;
    }
    return FG_OK;
}

fg_status fg_long_prior_pull_back(fg_context *context, const fg_form *form) {
    const fg_linear *linear = form->working;
    for (size_t row = 0; row < fg_distinct_rows(form->counts.stride, linear->batch.count); row++) {
        FG_TRY(fg_spend(context, 3 * (double)linear->noise.height));
        const double count = *fg_sum_row(form->counts, row);
        for (size_t i = 0; i < linear->noise.height; i++) {
            const fg_prior_term term = fg_long_prior_term(linear, row, i);
            fg_add_slope(&linear->products->vector, row, i, count * term.precision * term.residual);
        }
    }
    return FG_OK;
}
