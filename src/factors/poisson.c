/* `poisson`: counts of independent events. */
#include "base/memory.h"
#include "factors/likelihood.h"
#include "math/gamma.h"
#include "math/tails.h"
#include "math/vector.h"

enum { OF, RATE, LOG_RATE };

static const fg_channel channels[] = {
    [OF] = {"of", FG_TAKES_VARIABLE, FG_BIDIRECTIONAL, FG_CHANNEL_REQUIRED | FG_CHANNEL_COUNTS,
            "The counts: a real variable whose data are whole numbers.", NULL},
    [RATE] = {"rate", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, 0,
              "The expected count: one number, or one for each component.", NULL},
    [LOG_RATE] = {"log_rate", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, 0,
                  "In place of `rate`, its logarithm.", NULL},
    {0},
};

static const fg_polarity polarities[] = {{"of", ""}, {"rate", ""}, {"log_rate", ""}, {0}};

/* Both the rates and their logarithms, whichever of them was given. */
typedef struct {
    fg_input rate, log_rate;
} rates;

static fg_status check(fg_context *context, const fg_factor *factor) {
    fg_error *error = &context->error;
    const fg_batch batch = fg_unbound(factor);
    const fg_argument *of = fg_argument_of(factor, OF);
    if (of->domain != FG_REAL) {
        return fg_refuse_channel(error, factor, OF, "must be a `real` variable, to hold counts");
    }
    FG_TRY(fg_require_either(error, factor, RATE, LOG_RATE));
    FG_TRY(fg_require_numbers(error, factor, fg_either(factor, RATE, LOG_RATE), of->size));
    return fg_require_range(context, &batch, RATE, FG_AT_LEAST_ZERO);
}

static fg_status find_rates(fg_isa isa, const fg_batch *batch, fg_arena *arena, rates *both) {
    const int channel = fg_either(batch->factor, RATE, LOG_RATE);
    const fg_input given = fg_input_of(batch, channel, 0);
    const size_t rows = fg_distinct_rows(given.values.stride, batch->count);
    double *values = FG_TAKE(arena, double, rows *given.size);
    FG_TRY(arena->status);
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < given.size; i++) {
            values[row * given.size + i] = fg_row(given.values, row)[i];
        }
    }
    fg_input other = given;
    other.values = (fg_rows){values, given.values.stride ? given.size : 0};
    other.gradient.data = NULL;
    if (channel == RATE) {
        fg_log_all(isa, rows * given.size, values, values);
        *both = (rates){given, other};
    } else {
        fg_exp_all(isa, rows * given.size, values, 0, values);
        *both = (rates){other, given};
    }
    return FG_OK;
}

/* One component of an input, down the rows. */
static fg_rows column_of(const fg_input *input, size_t i) {
    return (fg_rows){input->values.data + (input->size > 1 ? i : 0), input->values.stride};
}

/* A count of zero is certain at a rate of zero, though their product in logarithms is no number. */
static void add_terms(size_t rows, fg_rows counts, fg_rows means, fg_rows log_means,
                      double *tables) {
    fg_factorials memory = {0};
    for (size_t row = 0; row < rows; row++) {
        const double count = *fg_row(counts, row);
        if (!isnan(count)) {
            const double events = count * *fg_row(log_means, row);
            tables[row] += (isnan(events) ? 0 : events) - *fg_row(means, row) -
                           fg_log_factorial(&memory, count);
        }
    }
}

static fg_status lower(fg_context *context, const fg_batch *batch, fg_arena *arena, fg_form *form) {
    FG_TRY(fg_require_range(context, batch, OF, FG_WHOLE_NUMBER));
    if (!fg_parameters_known(batch)) {
        return FG_OK;
    }
    const fg_input of = fg_input_of(batch, OF, 0);
    double *tables;
    size_t rows;
    FG_TRY(fg_require_range(context, batch, RATE, FG_AT_LEAST_ZERO));
    FG_TRY(fg_make_log_table(context, batch, arena, form, &tables, &rows));
    rates *both = form->working = FG_TAKE(arena, rates, 1);
    FG_TRY(arena->status);
    FG_TRY(find_rates(context->isa, batch, arena, both));
    fg_fill(rows, 0, tables);
    for (size_t i = 0; i < of.size; i++) {
        add_terms(rows, column_of(&of, i), column_of(&both->rate, i), column_of(&both->log_rate, i),
                  tables);
    }
    return FG_OK;
}

static fg_status pull_back(fg_context *context, const fg_batch *batch, const fg_form *form,
                           fg_arena *arena) {
    (void)arena;
    const rates *both = form->working;
    const fg_input of = fg_input_of(batch, OF, 0);
    const size_t rows = fg_distinct_rows(form->counts.stride, batch->count);
    FG_TRY(fg_spend(context, 5 * (double)rows * (double)of.size));
    const bool by_logarithm = both->log_rate.gradient.data != NULL;
    const fg_input given = by_logarithm ? both->log_rate : both->rate;
    for (size_t i = 0; i < of.size; i++) {
        const fg_rows counts = column_of(&of, i);
        const fg_rows means = column_of(&both->rate, i);
        double pending = 0; /* in a register, while the rows share one gradient */
        for (size_t row = 0; row < rows; row++) {
            const double weight = *fg_sum_row(form->counts, row);
            const double count = *fg_row(counts, row);
            const double rate = *fg_row(means, row);
            if (weight != 0 && !isnan(count)) {
                pending += weight * (by_logarithm ? rate - count
                                     : count > 0  ? 1 - count / rate
                                                  : 1);
            }
            if (given.gradient.stride > 0 || row + 1 == rows) {
                fg_add_slope(&given, row, i, pending);
                pending = 0;
            }
        }
    }
    return FG_OK;
}

static fg_status predict(fg_context *context, const fg_batch *batch, const fg_form *form,
                         size_t row, fg_arena *arena, double *mean, double *cov) {
    (void)context;
    (void)arena;
    const rates *both = form->working;
    const fg_input of = fg_input_of(batch, OF, 0);
    fg_fill(of.size * of.size, 0, cov);
    for (size_t i = 0; i < of.size; i++) {
        mean[i] = fg_number_at(&of, row, i);
        if (isnan(mean[i])) {
            mean[i] = cov[i * of.size + i] = fg_number_at(&both->rate, row, i);
        }
    }
    return FG_OK;
}

static fg_conjugacy conjugacy(const fg_factor *factor) {
    return (fg_conjugacy){fg_argument_of(factor, RATE) ? FG_IS_POISSON : FG_IS_OTHER, OF, -1, RATE};
}

static void draw(const fg_batch *batch, const fg_form *form, size_t row, fg_random *random,
                 double *value) {
    const rates *both = form->working;
    const fg_input of = fg_input_of(batch, OF, 0);
    for (size_t i = 0; i < of.size; i++) {
        const double count = fg_number_at(&of, row, i);
        value[i] =
            isnan(count) ? fg_random_poisson(random, fg_number_at(&both->rate, row, i)) : count;
    }
}

const fg_factor_type fg_poisson_type = {
    .name = "poisson",
    .about = "Counts, from their expected value or its logarithm.",
    .role = FG_ROLE_DENSITY,
    .channels = channels,
    .polarities = polarities,
    .check = check,
    .conjugacy = conjugacy,
    .lower = lower,
    .pull_back = pull_back,
    .predict = predict,
    .draw = draw,
};
