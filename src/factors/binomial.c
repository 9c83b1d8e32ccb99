/* `binomial`: the successes among independent trials. */
#include "factors/counting.h"
#include "math/dense.h"
#include "math/gamma.h"
#include "math/special.h"

enum { OF, TRIALS, LOGIT, PROBABILITY };

static const fg_channel channels[] = {
    [OF] = {"of", FG_TAKES_VARIABLE, FG_BIDIRECTIONAL, FG_CHANNEL_REQUIRED | FG_CHANNEL_COUNTS,
            "The successes: a real variable whose data are whole numbers.", NULL},
    [TRIALS] = {"trials", FG_TAKES_NUMBERS, FG_ABSORBING, FG_CHANNEL_REQUIRED,
                "How many there were: a constant or data.", NULL},
    [LOGIT] = {"logit", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, FG_CHANNEL_CONCAVE,
               "The log odds of a success.", NULL},
    [PROBABILITY] = {"probability", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, 0,
                     "In place of `logit`, the probability of a success.", NULL},
    {0},
};

static const fg_polarity polarities[] = {
    {"of", "trials"}, {"logit", "trials"}, {"probability", "trials"}, {0}};

typedef struct {
    fg_input of, trials, chance;
    bool is_logit;
} inputs;

/* One component of one row. The successes are NaN in a gap. */
typedef struct {
    double successes, trials, chance;
} outcome;

static inputs inputs_of(const fg_batch *batch) {
    const int channel = fg_either(batch->factor, LOGIT, PROBABILITY);
    return (inputs){fg_input_of(batch, OF, 0), fg_input_of(batch, TRIALS, 0),
                    fg_input_of(batch, channel, 0), channel == LOGIT};
}

static outcome outcome_at(const inputs *in, size_t row, size_t i) {
    return (outcome){fg_number_at(&in->of, row, i), fg_number_at(&in->trials, row, i),
                     fg_number_at(&in->chance, row, i)};
}

static fg_status check_ranges(fg_context *context, const fg_batch *batch) {
    FG_TRY(fg_require_range(context, batch, TRIALS, FG_WHOLE_NUMBER));
    return fg_require_range(context, batch, PROBABILITY, FG_ZERO_TO_ONE);
}

static fg_status check(fg_context *context, const fg_factor *factor) {
    fg_error *error = &context->error;
    const fg_batch batch = fg_unbound(factor);
    const size_t size = fg_argument_of(factor, OF)->size;
    if (fg_argument_of(factor, OF)->domain != FG_REAL) {
        return fg_refuse_channel(error, factor, OF, "must be a `real` variable, to hold counts");
    }
    FG_TRY(fg_require_either(error, factor, LOGIT, PROBABILITY));
    FG_TRY(fg_require_numbers(error, factor, TRIALS, size));
    FG_TRY(fg_require_numbers(error, factor, fg_either(factor, LOGIT, PROBABILITY), size));
    return check_ranges(context, &batch);
}

static fg_status lower(fg_context *context, const fg_batch *batch, fg_arena *arena, fg_form *form) {
    static const fg_counting counting = {FG_BINOMIAL, LOGIT, PROBABILITY, TRIALS};
    FG_TRY(fg_require_range(context, batch, OF, FG_WHOLE_NUMBER));
    if (!fg_parameters_known(batch)) {
        return FG_OK;
    }
    FG_TRY(check_ranges(context, batch));
    return fg_lower_counts(context, &counting, batch, arena, form);
}

static fg_status predict(fg_context *context, const fg_batch *batch, const fg_form *form,
                         size_t row, fg_arena *arena, double *mean, double *cov) {
    (void)context;
    (void)form;
    (void)arena;
    const inputs in = inputs_of(batch);
    const size_t size = in.of.size;
    fg_fill(size * size, 0, cov);
    for (size_t i = 0; i < size; i++) {
        const outcome o = outcome_at(&in, row, i);
        mean[i] = o.successes;
        if (isnan(o.successes)) {
            mean[i] = o.trials * (in.is_logit ? fg_logistic(o.chance) : o.chance);
            cov[i * size + i] = mean[i] * (in.is_logit ? fg_logistic(-o.chance) : 1 - o.chance);
        }
    }
    return FG_OK;
}

static void draw(const fg_batch *batch, const fg_form *form, size_t row, fg_random *random,
                 double *value) {
    (void)form;
    const inputs in = inputs_of(batch);
    for (size_t i = 0; i < in.of.size; i++) {
        const outcome o = outcome_at(&in, row, i);
        const double chance = in.is_logit ? fg_logistic(o.chance) : o.chance;
        value[i] = isnan(o.successes) ? fg_random_binomial(random, o.trials, chance) : o.successes;
    }
}

static fg_conjugacy conjugacy(const fg_factor *factor) {
    return (fg_conjugacy){fg_argument_of(factor, LOGIT) ? FG_IS_OTHER : FG_IS_BINOMIAL, OF, TRIALS,
                          PROBABILITY};
}

const fg_factor_type fg_binomial_type = {
    .name = "binomial",
    .about = "The successes among some trials, from the log odds or the probability of one.",
    .role = FG_ROLE_DENSITY,
    .channels = channels,
    .polarities = polarities,
    .check = check,
    .lower = lower,
    .pull_back = fg_pull_back_counts,
    .predict = predict,
    .draw = draw,
    .conjugacy = conjugacy,
};
