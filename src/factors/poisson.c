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

/* Counts repeat, and their factorials are the slow part. A slot holds the last that fell on it. */
enum { SLOTS = 64 };
typedef struct {
    double count, log_factorial;
} remembered;

static double log_factorial(double count, remembered memory[SLOTS]) {
    remembered *slot = &memory[(uint32_t)(count < UINT32_MAX ? count : 0) % SLOTS];
    if (slot->count != count) {
        *slot = (remembered){count, fg_log_gamma(count + 1)};
    }
    return slot->log_factorial;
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
    remembered memory[SLOTS] = {0};
    for (size_t row = 0; row < rows; row++) {
        tables[row] = 0;
        for (size_t i = 0; i < of.size; i++) {
            const double count = fg_number_at(&of, row, i);
            if (count > 0) {
                tables[row] +=
                    count * fg_number_at(&both->log_rate, row, i) - log_factorial(count, memory);
            }
            tables[row] -= isnan(count) ? 0 : fg_number_at(&both->rate, row, i);
        }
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
    for (size_t row = 0; row < rows; row++) {
        const double weight = *fg_sum_row(form->counts, row);
        for (size_t i = 0; i < of.size && weight != 0; i++) {
            const double count = fg_number_at(&of, row, i);
            const double rate = fg_number_at(&both->rate, row, i);
            if (!isnan(count)) {
                fg_add_slope(&both->log_rate, row, i, weight * (rate - count));
                fg_add_slope(&both->rate, row, i, count > 0 ? weight * (1 - count / rate) : weight);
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
