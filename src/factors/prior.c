/* `prior`: a distribution with no parents. Which one follows from the variable's type. */
#include "factors/family.h"
#include "factors/long_prior.h"
#include "factors/pose_relation.h"
#include "factors/tabular.h"
#include "factors/types.h"

enum { OF, MEAN, COV, PRECISION, PROBS };

static const fg_channel channels[] = {
    [OF] = {"of", FG_TAKES_VARIABLE, FG_EMITTING, FG_CHANNEL_REQUIRED, "The variable.", NULL},
    [MEAN] = {"mean", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, 0, "Of a Gaussian. Default: 0.", NULL},
    [COV] = {"cov", FG_TAKES_NUMBERS, FG_ABSORBING, 0,
             "Of a Gaussian: a number, a diagonal or a matrix.", NULL},
    [PRECISION] = {"precision", FG_TAKES_NUMBERS, FG_ABSORBING, 0,
                   "In place of `cov`, its inverse.", NULL},
    [PROBS] = {"probs", FG_TAKES_NUMBERS, FG_ABSORBING, 0,
               "Of a discrete variable: the probability of each state.", NULL},
    FG_FAMILY_CHANNELS,
    {0},
};

static const fg_polarity polarities[] = {
    {"of", "cov precision probs"}, {"mean", "cov precision"}, {0}};

static const fg_tabular categorical = {-1, OF, PROBS, FG_PROBABILITIES};
static const fg_linear_channels normal = {
    .child = OF, .vectors = -1, .matrices = -1, .offset = MEAN, .cov = COV, .precision = PRECISION};

static bool is_discrete(const fg_factor *factor) {
    return fg_argument_of(factor, OF)->domain == FG_DISCRETE;
}

static fg_status check(fg_context *context, const fg_factor *factor) {
    fg_error *error = &context->error;
    if (fg_has_family(factor)) {
        return fg_family_check(context, factor);
    }
    if (!is_discrete(factor)) {
        FG_TRY(fg_require_empty(error, factor, PROBS, "for a variable that is not discrete"));
        FG_TRY(fg_require_either(error, factor, COV, PRECISION));
        return fg_is_pose_relation(factor) ? fg_pose_relation_check(context, factor)
                                           : fg_linear_check(context, factor, &normal, 1);
    }
    for (int channel = MEAN; channel <= PRECISION; channel++) {
        FG_TRY(fg_require_empty(error, factor, channel, "for a discrete variable: give `probs`"));
    }
    if (!fg_argument_of(factor, PROBS)) {
        return fg_refuse_channel(error, factor, PROBS, "is needed for a discrete variable");
    }
    return fg_tabular_check(context, factor, &categorical);
}

static fg_status prepare(fg_context *context, const fg_factor *factor, fg_arena *own,
                         const void **prepared) {
    return fg_tabular_prepare(context, factor, &categorical, own, prepared);
}

static fg_status lower(fg_context *context, const fg_batch *batch, fg_arena *arena, fg_form *form) {
    if (fg_has_family(batch->factor)) {
        return fg_family_lower(context, batch, arena, form);
    }
    if (is_discrete(batch->factor)) {
        return fg_tabular_lower(context, batch, &categorical, arena, form);
    }
    if (fg_is_pose_relation(batch->factor)) {
        return fg_pose_relation_lower(context, batch, arena, form);
    }
    fg_linear *linear;
    FG_TRY(fg_linear_read(batch, &normal, 0, arena, &linear));
    FG_TRY(fg_long_prior_lower(context, linear, arena, form));
    return form->kind == FG_FORM_NONE ? fg_linear_form(context, linear, arena, form) : FG_OK;
}

static fg_status pull_back(fg_context *context, const fg_batch *batch, const fg_form *form,
                           fg_arena *arena) {
    if (fg_has_family(batch->factor)) {
        return fg_family_pull_back(context, batch, form, arena);
    }
    if (is_discrete(batch->factor)) {
        return fg_tabular_pull_back(context, batch, &categorical, form);
    }
    if (fg_is_pose_relation(batch->factor)) {
        return fg_pose_relation_pull_back(context, batch, form, arena);
    }
    return form->kind == FG_FORM_TABLE ? fg_long_prior_pull_back(context, form)
                                       : fg_linear_pull_back(context, batch, form, arena);
}

static fg_conjugacy conjugacy(const fg_factor *factor) {
    if (fg_has_family(factor)) {
        return fg_family_conjugacy(factor);
    }
    if (is_discrete(factor)) {
        return (fg_conjugacy){FG_IS_CATEGORICAL, OF, -1, PROBS};
    }
    const int noise = fg_either(factor, COV, PRECISION);
    return (fg_conjugacy){noise == COV ? FG_IS_NORMAL_BY_COV : FG_IS_NORMAL_BY_PRECISION, OF, -1,
                          noise};
}

const fg_factor_type fg_prior_type = {
    .name = "prior",
    .about = "A distribution over one variable. On a parameter, it gives the MAP estimate.",
    .role = FG_ROLE_DENSITY,
    .channels = channels,
    .polarities = polarities,
    .check = check,
    .conjugacy = conjugacy,
    .prepare = prepare,
    .lower = lower,
    .pull_back = pull_back,
    .predict = fg_family_predict,
    .support = fg_family_support,
};
