#include "infer/start/use.h"

#include <string.h>

#include "factors/family.h"
#include "factors/types.h"

static const char *channel_name(const fg_factor *factor, const fg_argument *argument) {
    return factor->type->channels[argument->channel].name;
}

/* The other half of A x, or NULL. */
static const fg_argument *partner_of(const fg_factor *factor, const fg_argument *argument) {
    const fg_channel *channel = &factor->type->channels[argument->channel];
    int other = 0;
    if (channel->flags & FG_CHANNEL_PAIRED) {
        other = argument->channel - 1;
    } else if (channel[1].flags & FG_CHANNEL_PAIRED) {
        other = argument->channel + 1;
    } else {
        return NULL;
    }
    const fg_argument *others = fg_argument_of(factor, other);
    return others ? others + (argument - fg_argument_of(factor, argument->channel)) : NULL;
}

fg_use fg_use_of(const fg_factor *factor, const fg_argument *argument) {
    static const char *const locations[] = {"of",     "over",   "given", "mean",
                                            "equals", "target", NULL};
    if (argument->in_formula) {
        return (fg_use){factor, argument, NULL, FG_AS_NUMBER};
    }
    const char *name = channel_name(factor, argument);
    if (strcmp(name, "weights") == 0) {
        return (fg_use){factor, argument, NULL, FG_AS_WEIGHT};
    }
    if (strcmp(name, "biases") == 0) {
        return (fg_use){factor, argument, NULL, FG_AS_BIAS};
    }
    fg_use use = {factor, argument, partner_of(factor, argument), FG_AS_NUMBER};
    if (use.partner) {
        use.meaning = FG_AS_COEFFICIENT;
    } else if (strcmp(name, "cov") == 0) {
        use.meaning = FG_AS_VARIANCE;
    } else if (strcmp(name, "precision") == 0) {
        use.meaning = FG_AS_PRECISION;
    } else if (fg_word_index(locations, name) >= 0) {
        use.meaning = FG_AS_LOCATION;
    }
    return use;
}

fg_interval fg_support_of(const fg_factor *factor, const fg_argument *argument) {
    const bool has_family =
        factor->type == &fg_prior_type && argument == factor->arguments && fg_has_family(factor);
    if ((has_family && fg_family_of(factor) == FG_FAMILY_BETA) ||
        (!argument->in_formula && strcmp(channel_name(factor, argument), "probability") == 0)) {
        return (fg_interval){0, 1};
    }
    const fg_argument *low = has_family ? fg_argument_of(factor, FG_PRIOR_LOW) : NULL;
    const fg_argument *high = has_family ? fg_argument_of(factor, FG_PRIOR_HIGH) : NULL;
    if (low && fg_is_constant(low) && fg_is_constant(high) && factor->count > 0) {
        return (fg_interval){low->numbers[0], high->numbers[0]};
    }
    return (fg_interval){0, 0};
}
