/* What factor types use to read a factor, and to refuse one. */
#include "graph/factor.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* How many arguments belong to earlier channels. A list may have very many, so this bisects. */
static int arguments_before(const fg_factor *factor, int channel) {
    int low = 0;
    for (int high = factor->argument_count; low < high;) {
        const int middle = low + (high - low) / 2;
        if (factor->arguments[middle].channel < channel && !factor->arguments[middle].in_formula) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

const fg_argument *fg_argument_of(const fg_factor *factor, int channel) {
    const int place = arguments_before(factor, channel);
    const fg_argument *first = place < factor->argument_count ? &factor->arguments[place] : NULL;
    return first && first->channel == channel && !first->in_formula ? first : NULL;
}

int fg_channel_named(const fg_factor_type *type, const char *name) {
    for (int i = 0; type->channels[i].name; i++) {
        if (type->channels[i].name[0] == name[0] && strcmp(type->channels[i].name, name) == 0) {
            return i;
        }
    }
    return -1;
}

const fg_argument *fg_argument_named(const fg_factor *factor, const char *channel) {
    return fg_argument_of(factor, fg_channel_named(factor->type, channel));
}

int fg_arguments_in(const fg_factor *factor, int channel) {
    return arguments_before(factor, channel + 1) - arguments_before(factor, channel);
}

fg_status fg_refuse_channel(fg_error *error, const fg_factor *factor, int channel,
                            const char *format, ...) {
    char reason[sizeof error->detail];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    const char *name = factor->type->channels[channel].name;
    fg_error_set(error, FG_INVALID, "factor \"%.80s\": `%s` %s", factor->name, name, reason);
    return fg_in_field(error, name, FG_INVALID);
}
