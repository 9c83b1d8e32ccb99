/* `inverse`: an amortised inversion. It is no part of the model: it yields a posterior, not a
 * message, so it has no form, and infer/neural/staged.c draws from it. */
#include <math.h>

#include "factors/neural.h"
#include "factors/types.h"
#include "graph/revision.h"

enum { OF = FG_NETWORK_OF, GIVEN = FG_NETWORK_GIVEN, SAMPLES = GIVEN + FG_ACTIVATION_AFTER + 1 };
enum { DEFAULT_SAMPLES = 8, MOST_SAMPLES = 100000 };

static const fg_channel channels[] = {
    [OF] = {"of", FG_TAKES_VARIABLE, FG_EMITTING, FG_CHANNEL_REQUIRED,
            "A real variable. The outputs are its components' means, then their log variances.",
            NULL},
    [GIVEN] = {"given", FG_TAKES_NUMBERS, FG_ABSORBING, FG_CHANNEL_REQUIRED | FG_CHANNEL_LIST,
               "The observations, which are laid side by side.", NULL},
    FG_PERCEPTRON_CHANNELS,
    [SAMPLES] = {"samples", FG_TAKES_NUMBERS, FG_ABSORBING, 0,
                 "How many draws estimate the free energy: an even number. Default: 8.", NULL},
    {0},
};

static const fg_polarity polarities[] = {{"of", "given weights biases"}, {0}};

size_t fg_inverse_pairs(const fg_factor *factor) {
    const fg_argument *samples = fg_argument_of(factor, SAMPLES);
    return (samples ? (size_t)samples->numbers[0] : DEFAULT_SAMPLES) / 2;
}

static fg_status check(fg_context *context, const fg_factor *factor) {
    fg_error *error = &context->error;
    const fg_argument *of = fg_argument_of(factor, OF);
    const fg_argument *samples = fg_argument_of(factor, SAMPLES);
    const fg_reference *reference = &of->reference;
    if (of->domain != FG_REAL || reference->count != factor->count || reference->start != 0 ||
        fg_run_length(reference) != reference->count) {
        return fg_refuse_channel(error, factor, OF,
                                 "must be a whole real variable, with an element for each row");
    }
    if (samples &&
        (samples->source != FG_FROM_CONSTANT || samples->size != 1 || samples->numbers[0] < 2 ||
         samples->numbers[0] > MOST_SAMPLES || fmod(samples->numbers[0], 2) != 0)) {
        return fg_refuse_channel(error, factor, SAMPLES, "must be an even number from 2 to %d",
                                 MOST_SAMPLES);
    }
    return fg_perceptron_check(error, factor, GIVEN, 2 * of->size);
}

const fg_factor_type fg_inverse_type = {
    .name = "inverse",
    .about = "A perceptron gives the posterior of a variable from observations, in place of "
             "inference. It trains on the same free energy as the model.",
    .role = FG_ROLE_INVERSE,
    .channels = channels,
    .polarities = polarities,
    .check = check,
};
