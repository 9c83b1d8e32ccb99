/* `loss`: a cost on what the graph believes. It is a sink, so it has no form and moves no belief.
 */
#include "factors/loss.h"

#include <math.h>

#include "factors/input.h"
#include "factors/types.h"
#include "math/formula/tape.h"

static const char *const functions[] = {
    [FG_SQUARED_LOSS] = "squared",
    [FG_ABSOLUTE_LOSS] = "absolute",
    [FG_HUBER_LOSS] = "huber",
    [FG_CROSS_ENTROPY] = "cross_entropy",
    NULL,
};

static const fg_channel channels[] = {
    [FG_LOSS_OF] = {"of", FG_TAKES_NUMBERS, FG_ABSORBING, FG_CHANNEL_REQUIRED,
                    "The prediction. For cross_entropy: logits if it is real, probabilities if it "
                    "is a simplex, and its belief if it is discrete.",
                    NULL},
    [FG_LOSS_TARGET] = {"target", FG_TAKES_NUMBERS, FG_ABSORBING, 0,
                        "What it should be. For cross_entropy: a class, or a probability for each.",
                        NULL},
    [FG_LOSS_FUNCTION] =
        {"function", FG_TAKES_WORD, FG_ABSORBING, FG_CHANNEL_OR_FORMULA,
         "Default: squared, which is half the squared distance. Or a formula, without a `target`.",
         functions},
    [FG_LOSS_WEIGHT] = {"weight", FG_TAKES_NUMBERS, FG_ABSORBING, 0,
                        "Multiplies the loss. Default: 1.", NULL},
    [FG_LOSS_DELTA] = {"delta", FG_TAKES_NUMBERS, FG_ABSORBING, 0,
                       "Where huber turns from squared to linear. Default: 1.", NULL},
    {0},
};

static const fg_polarity polarities[] = {{0}};

fg_loss_function fg_loss_function_of(const fg_factor *factor) {
    const fg_argument *function = fg_argument_of(factor, FG_LOSS_FUNCTION);
    if (function && function->source == FG_FROM_FORMULA) {
        return FG_FORMULA_LOSS;
    }
    return function ? (fg_loss_function)function->word : FG_SQUARED_LOSS;
}

bool fg_is_kinked_loss(const fg_factor *factor) {
    if (factor->type != &fg_loss_type) {
        return false;
    }
    const fg_loss_function function = fg_loss_function_of(factor);
    const fg_formula *formula =
        function == FG_FORMULA_LOSS ? fg_argument_of(factor, FG_LOSS_FUNCTION)->formula : NULL;
    bool is = function == FG_ABSOLUTE_LOSS || function == FG_HUBER_LOSS;
    for (size_t i = 0; formula && i < formula->length; i++) {
        const fg_opcode code = formula->operations[i].code;
        is |= code == FG_OP_ABS || code == FG_OP_MAX || code == FG_OP_MIN;
    }
    return is;
}

/* How many classes a cross-entropy has. One logit or probability is that of the second of two. */
static size_t count_classes(const fg_factor *factor) {
    const fg_argument *of = fg_argument_of(factor, FG_LOSS_OF);
    if (of->domain == FG_DISCRETE) {
        return of->states;
    }
    return of->size == 1 ? 2 : of->size;
}

/* What a value of the channel must be, if this one is not; otherwise NULL. */
static const char *unmet(const fg_factor *factor, int channel, double value) {
    if (channel == FG_LOSS_WEIGHT) {
        return value >= 0 ? NULL : "at least zero";
    }
    if (channel == FG_LOSS_DELTA) {
        return value > 0 ? NULL : "above zero";
    }
    if (channel != FG_LOSS_TARGET || fg_loss_function_of(factor) != FG_CROSS_ENTROPY) {
        return NULL;
    }
    const size_t classes = count_classes(factor);
    if (fg_argument_of(factor, channel)->size > 1 || classes == 2) {
        return value >= 0 && value <= 1 ? NULL : "between 0 and 1";
    }
    return value >= 0 && value < (double)classes && value == floor(value) ? NULL
                                                                          : "the index of a class";
}

fg_status fg_loss_check_values(fg_error *error, const fg_factor *factor, int channel,
                               fg_rows values, size_t rows) {
    const size_t size = fg_argument_of(factor, channel)->size;
    for (size_t row = 0; row < fg_distinct_rows(values.stride, rows); row++) {
        for (size_t i = 0; i < size; i++) {
            const double value = fg_row(values, row)[i];
            const char *wanted = unmet(factor, channel, value);
            if (wanted) {
                return fg_refuse_channel(error, factor, channel, "must be %s, not %g", wanted,
                                         value);
            }
        }
    }
    return FG_OK;
}

static fg_status check_target(fg_error *error, const fg_batch *batch) {
    const fg_factor *factor = batch->factor;
    const fg_argument *of = fg_argument_of(factor, FG_LOSS_OF);
    const fg_input target = fg_input_of(batch, FG_LOSS_TARGET, 0);
    if (fg_loss_function_of(factor) == FG_FORMULA_LOSS) {
        if (of->source != FG_FROM_VARIABLE) {
            return fg_refuse_channel(error, factor, FG_LOSS_OF,
                                     "must be a variable, where `function` is a formula");
        }
        return fg_require_empty(error, factor, FG_LOSS_TARGET,
                                "beside a formula; bind it in `with`");
    }
    if (!target.argument) {
        return fg_refuse_channel(error, factor, FG_LOSS_TARGET, "is missing, and a loss needs it");
    }
    const size_t states = target.argument->states;
    if (fg_loss_function_of(factor) != FG_CROSS_ENTROPY) {
        if (target.rank == 0 || fg_has_shape(&target, of->rank, of->shape) ||
            (target.size == 1 && of->size == 1)) {
            return FG_OK;
        }
        return fg_refuse_channel(error, factor, FG_LOSS_TARGET, "has %s, and `of` has %s",
                                 fg_name_shape(target.rank, target.shape).text,
                                 fg_name_shape(of->rank, of->shape).text);
    }
    if (of->rank > 1 || of->domain == FG_POSITIVE) {
        return fg_refuse_channel(error, factor, FG_LOSS_OF,
                                 "must be a vector of real logits, a simplex or discrete");
    }
    const size_t classes = count_classes(factor);
    if (states ? states != classes : target.size != 1 && target.size != classes) {
        return fg_refuse_channel(error, factor, FG_LOSS_TARGET, "has %zu classes, and `of` has %zu",
                                 states ? states : target.size, classes);
    }
    return FG_OK;
}

static fg_status check(fg_context *context, const fg_factor *factor) {
    fg_error *error = &context->error;
    const fg_batch batch = fg_unbound(factor);
    FG_TRY(check_target(error, &batch));
    if (fg_loss_function_of(factor) != FG_HUBER_LOSS) {
        FG_TRY(fg_require_empty(error, factor, FG_LOSS_DELTA, "but for huber"));
    }
    for (int channel = FG_LOSS_WEIGHT; channel <= FG_LOSS_DELTA; channel++) {
        FG_TRY(fg_require_continuous(error, factor, channel));
        if (fg_input_of(&batch, channel, 0).size > 1) {
            return fg_refuse_channel(error, factor, channel, "must be one number");
        }
    }
    for (int channel = FG_LOSS_TARGET; channel <= FG_LOSS_DELTA; channel++) {
        const fg_input input = fg_input_of(&batch, channel, 0);
        if (channel != FG_LOSS_FUNCTION && fg_is_unchecked(&batch, &input)) {
            FG_TRY(fg_loss_check_values(error, factor, channel, input.values, factor->count));
        }
    }
    return FG_OK;
}

const fg_factor_type fg_loss_type = {
    .name = "loss",
    .about = "Adds an expected cost to the free energy, and moves no belief.",
    .role = FG_ROLE_LOSS,
    .channels = channels,
    .polarities = polarities,
    .check = check,
};
