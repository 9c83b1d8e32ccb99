/* Graphs and factor types, described for people and for drawing. */
#include <math.h>
#include <string.h>

#include "graph/attachment.h"
#include "graph/draft.h"
#include "graph/open/interface.h"

static const char *const direction_names[] = {
    [FG_EMITTING] = "emitting", [FG_ABSORBING] = "absorbing", [FG_BIDIRECTIONAL] = "bidirectional"};

/* How many elements have a number in the column for each of their components. */
static size_t count_whole(const fg_column *column, size_t count, size_t width) {
    size_t whole = 0;
    size_t present = 0; /* of the element that `at` is in */
    for (size_t at = 0, length; at < count * width; at += length) {
        length = count * width - at;
        const fg_cell *cells = fg_column_view(column, at, &length);
        for (size_t i = 0, component = at % width; cells && i < length; i++) {
            present = (component > 0 ? present : 0) + !isnan(cells[i].number);
            whole += present == width;
            component = component + 1 < width ? component + 1 : 0;
        }
        present = cells ? present : 0;
    }
    return whole;
}

static fg_value describe_variable(fg_arena *arena, const fg_variable *variable,
                                  const fg_holdings *holdings) {
    const size_t observed = count_whole(&holdings->data, variable->count, variable->size);
    fg_variable unstarted = *variable;
    unstarted.start = NULL;
    fg_builder record =
        fg_variable_fields(&unstarted, 2 + (holdings->likelihood.root != NULL), arena);
    const char *role = holdings->parameter ? "parameter" : observed > 0 ? "observed" : "inferred";
    fg_put(&record, "role", fg_text(role));
    fg_put(&record, "observed", fg_number((double)observed));
    if (holdings->likelihood.root) {
        const size_t soft = count_whole(&holdings->likelihood, variable->count, variable->states);
        fg_put(&record, "soft", fg_number((double)soft));
    }
    return fg_built_record(&record);
}

static fg_value describe_factor(fg_arena *arena, const fg_graph *graph, const fg_factor *factor) {
    fg_builder edges = fg_build(arena, (size_t)factor->argument_count);
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (argument->source != FG_FROM_VARIABLE) {
            continue;
        }
        const fg_channel *channel = &factor->type->channels[argument->channel];
        fg_builder edge = fg_build(arena, 3);
        fg_put(&edge, "channel", fg_text(channel->name));
        fg_put(&edge, "variable",
               fg_text(fg_variable_at(graph, argument->reference.variable)->name));
        fg_put(&edge, "direction", fg_text(direction_names[channel->direction]));
        fg_push(&edges, fg_built_record(&edge));
    }
    fg_builder record = fg_build(arena, 4);
    fg_put(&record, "name", fg_text(factor->name));
    fg_put(&record, "type", fg_text(factor->type->name));
    fg_put(&record, "count", fg_number((double)factor->count));
    fg_put(&record, "edges", fg_built_list(&edges));
    return fg_built_record(&record);
}

fg_status fg_graph_describe(fg_context *context, const fg_graph *graph, fg_arena *arena,
                            fg_value *summary) {
    fg_builder variables = fg_build(arena, graph->variable_count);
    for (size_t id = 0; id < graph->variable_count; id++) {
        const fg_variable *variable = fg_variable_at(graph, id);
        FG_TRY(fg_spend(context, 100 + (double)variable->count * (double)variable->size));
        fg_push(&variables, describe_variable(arena, variable, fg_holdings_of(graph, id)));
    }
    fg_builder factors = fg_build(arena, graph->factor_count);
    for (size_t id = 0; id < graph->factor_slots; id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        if (factor) {
            FG_TRY(fg_spend(context, 100 * (double)factor->argument_count));
            fg_push(&factors, describe_factor(arena, graph, factor));
        }
    }
    fg_builder record = fg_build(arena, 2);
    fg_put(&record, "variables", fg_built_list(&variables));
    fg_put(&record, "factors", fg_built_list(&factors));
    FG_TRY(fg_describe_interface(context, graph, &record));
    FG_TRY(fg_list_attachments(context, graph, false, &record));
    *summary = fg_built_record(&record);
    return arena->status;
}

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
        fg_put(&record, "direction", fg_text(direction_names[channel->direction]));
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
