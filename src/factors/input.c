#include "factors/input.h"

#include <math.h>

#include "math/dense.h"

fg_input fg_input_of(const fg_batch *batch, int channel, int index) {
    const fg_argument *first = fg_argument_of(batch->factor, channel);
    if (!first) {
        return (fg_input){.known = true};
    }
    const fg_argument *argument = first + index;
    fg_input input = {.argument = argument,
                      .rank = argument->rank,
                      .shape = argument->shape,
                      .size = argument->size};
    if (batch->operands) {
        const fg_operand *operand = &batch->operands[argument - batch->factor->arguments];
        input.values = operand->values;
        input.known = operand->known;
        input.gradient = operand->gradient;
    } else if (fg_is_constant(argument)) {
        input.values = fg_constant_rows(argument);
        input.known = true;
    }
    return input;
}

fg_input fg_input_part(fg_input input, size_t index) {
    input.size /= input.shape[0];
    input.shape++;
    input.rank--;
    if (input.values.data) {
        input.values.data += index * input.size;
    }
    if (input.gradient.data) {
        input.gradient.data += index * input.size;
    }
    return input;
}

fg_input fg_input_in_state(fg_input input, size_t state) {
    return input.argument && input.argument->by_state ? fg_input_part(input, state) : input;
}

/* A finite sum settles it, but finite numbers may also overflow one. */
bool fg_all_finite(size_t n, const double *x) {
    size_t i = isfinite(fg_sum(n, x)) ? n : 0;
    while (i < n && isfinite(x[i])) {
        i++;
    }
    return i == n;
}

bool fg_is_unchecked(const fg_batch *batch, const fg_input *input) {
    return input->argument && input->known &&
           (!batch->operands || !fg_is_constant(input->argument));
}

bool fg_has_shape(const fg_input *input, int rank, const size_t *shape) {
    int matched = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (matched < input->rank && input->shape[matched] == shape[axis]) {
            matched++;
        } else if (shape[axis] != 1) {
            return false;
        }
    }
    return matched == input->rank;
}

static fg_status require_kind(fg_error *error, const fg_factor *factor, int channel, bool discrete,
                              const char *complaint) {
    const fg_argument *arguments = fg_argument_of(factor, channel);
    const int count = fg_arguments_in(factor, channel);
    for (int i = 0; i < count; i++) {
        if ((arguments[i].domain == FG_DISCRETE) != discrete) {
            return fg_refuse_channel(error, factor, channel, "%s", complaint);
        }
    }
    return FG_OK;
}

fg_status fg_require_discrete(fg_error *error, const fg_factor *factor, int channel) {
    return require_kind(error, factor, channel, true, "takes only discrete variables");
}

fg_status fg_require_continuous(fg_error *error, const fg_factor *factor, int channel) {
    return require_kind(error, factor, channel, false, "takes numbers, not a discrete variable");
}

fg_status fg_require_either(fg_error *error, const fg_factor *factor, int first, int second) {
    const fg_channel *channels = factor->type->channels;
    const bool has_first = fg_argument_of(factor, first) != NULL;
    const bool has_second = fg_argument_of(factor, second) != NULL;
    if (has_first && has_second) {
        return fg_refuse_channel(error, factor, second, "cannot be given together with `%s`",
                                 channels[first].name);
    }
    if (!has_first && !has_second) {
        return fg_refuse_channel(error, factor, first, "is missing: give it, or `%s`",
                                 channels[second].name);
    }
    return FG_OK;
}

int fg_either(const fg_factor *factor, int first, int second) {
    return fg_argument_of(factor, first) ? first : second;
}

fg_status fg_require_empty(fg_error *error, const fg_factor *factor, int channel,
                           const char *situation) {
    if (fg_argument_of(factor, channel)) {
        return fg_refuse_channel(error, factor, channel, "has no meaning %s", situation);
    }
    return FG_OK;
}
