/* A graph, described for people and for drawing. */
#include "graph/describe.h"

#include <math.h>

#include "base/memory.h"
#include "base/record.h"
#include "graph/attachment.h"
#include "graph/draft.h"
#include "graph/open/interface.h"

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

static fg_value describe_edge(fg_arena *arena, const fg_channel *channel,
                              const fg_variable *variable) {
    static const char *const keys[] = {"channel", "variable", "direction"};
    const fg_value values[] = {fg_text(channel->name), fg_text(variable->name),
                               fg_text(fg_direction_names[channel->direction])};
    return fg_record_of(arena, keys, values, FG_LENGTH(keys));
}

static fg_value describe_factor(fg_arena *arena, const fg_graph *graph, const fg_factor *factor) {
    static const char *const keys[] = {"name", "type", "count", "edges"};
    fg_builder edges = fg_build(arena, (size_t)factor->argument_count);
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (argument->source == FG_FROM_VARIABLE) {
            fg_push(&edges, describe_edge(arena, &factor->type->channels[argument->channel],
                                          fg_variable_at(graph, argument->reference.variable)));
        }
    }
    const fg_value values[] = {fg_text(factor->name), fg_text(factor->type->name),
                               fg_number((double)factor->count), fg_built_list(&edges)};
    return fg_record_of(arena, keys, values, FG_LENGTH(keys));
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
