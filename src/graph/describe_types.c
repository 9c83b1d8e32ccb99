/* The factor types, described from their own declarations. */
#include <string.h>

#include "graph/describe.h"

const char *const fg_direction_names[] = {
    [FG_EMITTING] = "emitting", [FG_ABSORBING] = "absorbing", [FG_BIDIRECTIONAL] = "bidirectional"};

static fg_value describe_channel(fg_arena *arena, const fg_channel *channel) {
    static const char *const takes[] = {[FG_TAKES_VARIABLE] = "variable",
                                        [FG_TAKES_NUMBERS] = "numbers",
                                        [FG_TAKES_WORD] = "word",
                                        [FG_TAKES_DOCUMENT] = "value"};
    fg_builder record = fg_build(arena, 8);
    fg_put(&record, "name", fg_text(channel->name));
    fg_put(&record, "about", fg_text(channel->about));
    fg_put(&record, "takes", fg_text(takes[channel->takes]));
    fg_put(&record, "required", fg_boolean(channel->flags & FG_CHANNEL_REQUIRED));
    fg_put(&record, "list", fg_boolean(channel->flags & (FG_CHANNEL_LIST | FG_CHANNEL_PAIRED)));
    fg_put(&record, "by_state", fg_boolean(channel->flags & FG_CHANNEL_BY_STATE));
    if (channel->takes == FG_TAKES_VARIABLE || channel->takes == FG_TAKES_NUMBERS) {
        fg_put(&record, "direction", fg_text(fg_direction_names[channel->direction]));
    }
    if (channel->words) {
        fg_builder words = fg_build(arena, 0);
        for (const char *const *word = channel->words; *word; word++) {
            fg_push(&words, fg_text(*word));
        }
        fg_put(&record, "words", fg_built_list(&words));
    }
    return fg_built_record(&record);
}

static fg_value split_names(fg_arena *arena, const char *names) {
    fg_builder list = fg_build(arena, 0);
    while (names && *names != '\0') {
        const size_t length = strcspn(names, " ");
        fg_push(&list, fg_text(fg_arena_text(arena, names, length)));
        names += length + strspn(names + length, " ");
    }
    return fg_built_list(&list);
}

static fg_value describe_type(fg_arena *arena, const fg_factor_type *type) {
    fg_builder channels = fg_build(arena, 0);
    for (const fg_channel *channel = type->channels; channel->name; channel++) {
        fg_push(&channels, describe_channel(arena, channel));
    }
    fg_builder polarities = fg_build(arena, 0);
    for (const fg_polarity *polarity = type->polarities; polarity && polarity->solves; polarity++) {
        fg_builder record = fg_build(arena, 2);
        fg_put(&record, "solves", split_names(arena, polarity->solves));
        fg_put(&record, "given", split_names(arena, polarity->given));
        fg_push(&polarities, fg_built_record(&record));
    }
    fg_builder record = fg_build(arena, 4);
    fg_put(&record, "name", fg_text(type->name));
    fg_put(&record, "about", fg_text(type->about));
    fg_put(&record, "channels", fg_built_list(&channels));
    fg_put(&record, "polarities", fg_built_list(&polarities));
    return fg_built_record(&record);
}

fg_status fg_factor_types_describe(fg_arena *arena, fg_value *types) {
    fg_builder list = fg_build(arena, 0);
    for (const fg_factor_type *const *type = fg_factor_types; *type; type++) {
        fg_push(&list, describe_type(arena, *type));
    }
    *types = fg_built_list(&list);
    return arena->status;
}
