#include "infer/bp/store/addresses.h"

#include <stdio.h>
#include <string.h>

const char *const fg_heading_names[] = {"variable", "factor", NULL};

static fg_channel_label label_of_channel(const fg_factor *factor, const fg_argument *argument) {
    const fg_channel *channel = &factor->type->channels[argument->channel];
    fg_channel_label label;
    if (channel->flags & (FG_CHANNEL_LIST | FG_CHANNEL_PAIRED)) {
        snprintf(label.text, sizeof label.text, "%s[%td]", channel->name,
                 argument - fg_argument_of(factor, argument->channel));
    } else {
        snprintf(label.text, sizeof label.text, "%s", channel->name);
    }
    return label;
}

/* What a formula reads goes by the formula's channel, and its own place among the inputs. */
fg_channel_label fg_label_argument(const fg_factor *factor, int argument) {
    if (!factor->arguments[argument].in_formula) {
        return label_of_channel(factor, &factor->arguments[argument]);
    }
    const fg_argument *formula = factor->arguments;
    while (formula->source != FG_FROM_FORMULA || argument < formula->first_input ||
           argument >= formula->first_input + formula->input_count) {
        formula++;
    }
    fg_channel_label label = label_of_channel(factor, formula);
    const size_t length = strlen(label.text);
    snprintf(label.text + length, sizeof label.text - length, ".%d",
             argument - formula->first_input);
    return label;
}

fg_status fg_find_addressed_factor(fg_error *error, const fg_graph *graph, const char *name,
                                   fg_status otherwise, const fg_factor **factor) {
    *factor = fg_factor_named(graph, name);
    return *factor ? FG_OK : FG_FAIL(error, otherwise, "there is no factor named \"%s\"", name);
}
