/* `gaussian`: a child that is a linear function of its parents, plus noise. With a switch, each of
 * its states has such a relation. */
#include "factors/mixture.h"
#include "factors/robust.h"
#include "factors/switch.h"
#include "factors/types.h"

enum { OF, GIVEN, A, MEAN, COV, PRECISION, SWITCH, ROBUST };

static const fg_channel channels[] = {
    [OF] = {"of", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, FG_CHANNEL_REQUIRED, "The child.", NULL},
    [GIVEN] = {"given", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, FG_CHANNEL_LIST, "Its parents.", NULL},
    [A] = {"A", FG_TAKES_NUMBERS, FG_ABSORBING, FG_CHANNEL_PAIRED | FG_CHANNEL_BY_STATE,
           "A matrix or a number for each of `given`. Default: the identity.", NULL},
    [MEAN] = {"mean", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, FG_CHANNEL_BY_STATE,
              "Added to A given. Default: 0.", NULL},
    [COV] = {"cov", FG_TAKES_NUMBERS, FG_ABSORBING, FG_CHANNEL_BY_STATE,
             "A number, a diagonal or a matrix. It may be singular.", NULL},
    [PRECISION] = {"precision", FG_TAKES_NUMBERS, FG_ABSORBING, FG_CHANNEL_BY_STATE,
                   "In place of `cov`, its inverse.", NULL},
    [SWITCH] = {"switch", FG_TAKES_VARIABLE, FG_BIDIRECTIONAL, 0,
                "A discrete variable, whose state chooses from each {\"by_state\": X}.", NULL},
    FG_ROBUST_CHANNELS,
    {0},
};

static const fg_polarity polarities[] = {
    {"of", "A cov precision"},
    {"given", "A cov precision switch"},
    {"mean", "A cov precision switch"},
    {"A", "given cov precision switch"},
    {"switch", "given A mean cov precision"},
    {0},
};

static const fg_linear_channels parts = {OF, GIVEN, A, MEAN, COV, PRECISION};

static fg_status check(fg_context *context, const fg_factor *factor) {
    FG_TRY(fg_require_either(&context->error, factor, COV, PRECISION));
    FG_TRY(fg_switch_check(&context->error, factor, SWITCH));
    FG_TRY(fg_robust_check(&context->error, factor, ROBUST));
    FG_TRY(fg_is_robust(factor) ? fg_require_empty(&context->error, factor, SWITCH, "with `robust`")
                                : FG_OK);
    const fg_argument *noise = fg_argument_of(factor, fg_either(factor, COV, PRECISION));
    return fg_linear_check(context, factor, &parts, noise->by_state ? noise->shape[0] : 1);
}

static fg_status lower(fg_context *context, const fg_batch *batch, fg_arena *arena, fg_form *form) {
    const fg_input chooser = fg_input_of(batch, SWITCH, 0);
    if (!chooser.argument) {
        FG_TRY(fg_linear_lower(context, batch, &parts, arena, form));
        return fg_robust_lower(context, batch, arena, form);
    }
    return chooser.known ? fg_switch_lower(context, batch, &parts, chooser.values, arena, form)
                         : fg_mixture_lower(context, batch, &parts, chooser.argument, arena, form);
}

static fg_status stream(fg_context *context, const fg_batch *batch, fg_arena *arena,
                        fg_form *form) {
    const fg_input chooser = fg_input_of(batch, SWITCH, 0);
    if (!chooser.argument) {
        return fg_is_robust(batch->factor) ? FG_DECLINED
                                           : fg_linear_borrow(context, batch, &parts, arena, form);
    }
    return chooser.known ? FG_DECLINED
                         : fg_mixture_stream(context, batch, &parts, chooser.argument, arena, form);
}

static fg_status integrate(fg_context *context, const fg_batch *batch, fg_arena *arena,
                           fg_form *form) {
    const bool is_plain = !fg_argument_of(batch->factor, SWITCH) && !fg_is_robust(batch->factor);
    return is_plain ? fg_mixture_lower(context, batch, &parts, NULL, arena, form) : FG_OK;
}

static fg_status pull_back(fg_context *context, const fg_batch *batch, const fg_form *form,
                           fg_arena *arena) {
    FG_TRY(fg_robust_pull_back(context, batch, arena, &form));
    return form->kind == FG_FORM_TABLE ? fg_mixture_pull_back(context, batch, form, arena)
                                       : fg_switch_pull_back(context, batch, form, arena);
}

static fg_status predict(fg_context *context, const fg_batch *batch, const fg_form *form,
                         size_t row, fg_arena *arena, double *mean, double *cov) {
    (void)batch;
    return fg_mixture_predict(context, form, row, arena, mean, cov);
}

static fg_conjugacy conjugacy(const fg_factor *factor) {
    const int noise = fg_either(factor, COV, PRECISION);
    const fg_exponential_family normal =
        noise == COV ? FG_IS_NORMAL_BY_COV : FG_IS_NORMAL_BY_PRECISION;
    return (fg_conjugacy){fg_is_robust(factor) ? FG_IS_OTHER : normal, OF, -1, noise};
}

const fg_factor_type fg_gaussian_type = {
    .name = "gaussian",
    .about = "of ~ N(sum of A given + mean, cov).",
    .role = FG_ROLE_DENSITY,
    .channels = channels,
    .polarities = polarities,
    .check = check,
    .conjugacy = conjugacy,
    .lower = lower,
    .stream = stream,
    .integrate = integrate,
    .pull_back = pull_back,
    .predict = predict,
};
