/* `poisson`: counts of independent events. */
#include <math.h>

#include "factors/counting.h"
#include "math/dense.h"
#include "math/gamma.h"

enum { OF, RATE, LOG_RATE };

static const fg_channel channels[] = {
    [OF] = {"of", FG_TAKES_VARIABLE, FG_BIDIRECTIONAL, FG_CHANNEL_REQUIRED | FG_CHANNEL_COUNTS,
            "The counts: a real variable whose data are whole numbers.", NULL},
    [RATE] = {"rate", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, 0,
              "The expected count: one number, or one for each component.", NULL},
    [LOG_RATE] = {"log_rate", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, FG_CHANNEL_CONCAVE,
                  "In place of `rate`, its logarithm.", NULL},
    {0},
};

static const fg_polarity polarities[] = {{"of", ""}, {"rate", ""}, {"log_rate", ""}, {0}};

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

static fg_status lower(fg_context *context, const fg_batch *batch, fg_arena *arena, fg_form *form) {
    static const fg_counting counting = {FG_POISSON, .linked = LOG_RATE, .plain = RATE};
    FG_TRY(fg_require_range(context, batch, OF, FG_WHOLE_NUMBER));
    if (!fg_parameters_known(batch)) {
        return FG_OK;
    }
    FG_TRY(fg_require_range(context, batch, RATE, FG_AT_LEAST_ZERO));
    return fg_lower_counts(context, &counting, batch, arena, form);
}

static double rate_at(const fg_batch *batch, size_t row, size_t i) {
    const int channel = fg_either(batch->factor, RATE, LOG_RATE);
    const fg_input given = fg_input_of(batch, channel, 0);
    return channel == RATE ? fg_number_at(&given, row, i) : exp(fg_number_at(&given, row, i));
}

static fg_status predict(fg_context *context, const fg_batch *batch, const fg_form *form,
                         size_t row, fg_arena *arena, double *mean, double *cov) {
    (void)context;
    (void)arena;
    (void)form;
    const fg_input of = fg_input_of(batch, OF, 0);
    fg_fill(of.size * of.size, 0, cov);
    for (size_t i = 0; i < of.size; i++) {
        mean[i] = fg_number_at(&of, row, i);
        if (isnan(mean[i])) {
            mean[i] = cov[i * of.size + i] = rate_at(batch, row, i);
        }
    }
    return FG_OK;
}

static fg_conjugacy conjugacy(const fg_factor *factor) {
    return (fg_conjugacy){fg_argument_of(factor, RATE) ? FG_IS_POISSON : FG_IS_OTHER, OF, -1, RATE};
}

static void draw(const fg_batch *batch, const fg_form *form, size_t row, fg_random *random,
                 double *value) {
    (void)form;
    const fg_input of = fg_input_of(batch, OF, 0);
    for (size_t i = 0; i < of.size; i++) {
        const double count = fg_number_at(&of, row, i);
        value[i] = isnan(count) ? fg_random_poisson(random, rate_at(batch, row, i)) : count;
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
    .pull_back = fg_pull_back_counts,
    .predict = predict,
    .draw = draw,
};
