/* `bernoulli`: a yes or a no. */
#include "factors/counting.h"

enum { OF, LOGIT, PROBABILITY };

static const fg_channel channels[] = {
    [OF] = {"of", FG_TAKES_VARIABLE, FG_BIDIRECTIONAL, FG_CHANNEL_REQUIRED,
            "The outcome: a discrete variable with two states.", NULL},
    [LOGIT] = {"logit", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, FG_CHANNEL_CONCAVE,
               "The log odds of state 1.", NULL},
    [PROBABILITY] = {"probability", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, 0,
                     "In place of `logit`, the probability of state 1.", NULL},
    {0},
};

static const fg_polarity polarities[] = {{"of", ""}, {"logit", ""}, {"probability", ""}, {0}};

static fg_status check(fg_context *context, const fg_factor *factor) {
    fg_error *error = &context->error;
    const fg_batch batch = fg_unbound(factor);
    FG_TRY(fg_require_binary(error, factor));
    FG_TRY(fg_require_either(error, factor, LOGIT, PROBABILITY));
    FG_TRY(fg_require_numbers(error, factor, fg_either(factor, LOGIT, PROBABILITY), 1));
    return fg_require_range(context, &batch, PROBABILITY, FG_ZERO_TO_ONE);
}

static fg_status lower(fg_context *context, const fg_batch *batch, fg_arena *arena, fg_form *form) {
    static const fg_counting counting = {FG_BERNOULLI, .linked = LOGIT, .plain = PROBABILITY};
    if (!fg_parameters_known(batch)) {
        return FG_OK;
    }
    FG_TRY(fg_require_range(context, batch, PROBABILITY, FG_ZERO_TO_ONE));
    return fg_lower_counts(context, &counting, batch, arena, form);
}

static fg_conjugacy conjugacy(const fg_factor *factor) {
    return (fg_conjugacy){fg_argument_of(factor, LOGIT) ? FG_IS_OTHER : FG_IS_BERNOULLI, OF, -1,
                          PROBABILITY};
}

const fg_factor_type fg_bernoulli_type = {
    .name = "bernoulli",
    .about = "A two-state outcome, from its log odds or its probability.",
    .role = FG_ROLE_DENSITY,
    .channels = channels,
    .polarities = polarities,
    .check = check,
    .conjugacy = conjugacy,
    .lower = lower,
    .pull_back = fg_pull_back_counts,
};
