/* Reading and writing the store by directed edge. Soft evidence is no factor of the graph, and is
 * left out. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "infer/bp/contents.h"
#include "infer/bp/store.h"

const char *const fg_heading_names[] = {"variable", "factor", NULL};

enum { WORK_PER_EDGE = 60, WORK_PER_RECORD = 500 };

typedef struct {
    char text[64];
} channel_label;

static channel_label label_of_channel(const fg_factor *factor, const fg_argument *argument) {
    const fg_channel *channel = &factor->type->channels[argument->channel];
    channel_label label;
    if (channel->flags & (FG_CHANNEL_LIST | FG_CHANNEL_PAIRED)) {
        snprintf(label.text, sizeof label.text, "%s[%td]", channel->name,
                 argument - fg_argument_of(factor, argument->channel));
    } else {
        snprintf(label.text, sizeof label.text, "%s", channel->name);
    }
    return label;
}

/* What a formula reads goes by the formula's channel, and its own place among the inputs. */
static channel_label label_of(const fg_factor *factor, int argument) {
    if (!factor->arguments[argument].in_formula) {
        return label_of_channel(factor, &factor->arguments[argument]);
    }
    const fg_argument *formula = factor->arguments;
    while (formula->source != FG_FROM_FORMULA || argument < formula->first_input ||
           argument >= formula->first_input + formula->input_count) {
        formula++;
    }
    channel_label label = label_of_channel(factor, formula);
    const size_t length = strlen(label.text);
    snprintf(label.text + length, sizeof label.text - length, ".%d",
             argument - formula->first_input);
    return label;
}

static const fg_factor *factor_at(const fg_passing *passing, uint32_t edge) {
    return fg_plate_of(passing->component, fg_term_at(passing, edge))->batch.factor;
}

static uint32_t row_at(const fg_passing *passing, uint32_t edge) {
    return passing->network->terms[fg_term_at(passing, edge)].row;
}

static fg_status find_factor(fg_error *error, const fg_graph *graph, const char *name,
                             fg_status otherwise, const fg_factor **factor) {
    *factor = fg_factor_named(graph, name);
    return *factor ? FG_OK : FG_FAIL(error, otherwise, "there is no factor named \"%s\"", name);
}

static fg_status walk(fg_context *context, const fg_graph *graph, const fg_messages *from,
                      fg_store_visit *visit, void *user, fg_arena *scratch,
                      const fg_messages **to) {
    const fg_query query = fg_query_default();
    fg_answer unread;
    return fg_store_walk(context, graph, from, &query, visit, user, scratch, &unread, to);
}

typedef struct {
    const fg_message_filter *filter;
    const fg_factor *factor; /* or NULL */
    bool *chosen;            /* by element of the filter's variable, or NULL */
    fg_builder list;
    size_t total;
} exporter;

static bool factor_passes(const exporter *self, const fg_passing *passing,
                          const fg_factor *factor) {
    return self->factor
               ? factor == self->factor
               : fg_factor_named(passing->component->problem->graph, factor->name) == factor;
}

static bool node_passes(const exporter *self, const fg_network *network, uint32_t edge) {
    const fg_node *node = &network->nodes[network->edge_node[edge]];
    return !self->chosen ||
           (node->variable == self->filter->variables->variable && self->chosen[node->element]);
}

static fg_status export_one(exporter *self, fg_passing *passing, uint32_t edge, fg_heading to) {
    fg_arena *arena = self->list.arena;
    FG_TRY(fg_spend(passing->context, WORK_PER_RECORD));
    const double *message = fg_message_on(passing, edge);
    if (to == FG_TO_FACTOR) {
        message = passing->held && passing->held[edge] ? passing->held[edge] : passing->cavities;
        if (message == passing->cavities && !fg_cavity(passing, edge, passing->cavities)) {
            passing->algebra->flatten(fg_size_at(passing, edge), passing->cavities);
        }
    }
    const fg_factor *factor = factor_at(passing, edge);
    const fg_element_name variable =
        fg_name_node(passing->component, passing->network->edge_node[edge]);
    const channel_label channel =
        label_of(factor, fg_argument_at(passing, fg_term_at(passing, edge), edge));
    fg_builder record = fg_build(arena, 8);
    fg_put(&record, "factor", fg_text(factor->name));
    fg_put(&record, "row", fg_number(row_at(passing, edge)));
    fg_put(&record, "channel", fg_text(fg_arena_printf(arena, "%s", channel.text)));
    fg_put(&record, "to", fg_text(fg_heading_names[to]));
    fg_put(&record, "variable", fg_text(fg_arena_printf(arena, "%s", variable.text)));
    fg_content_put(passing, passing->network->edge_node[edge], message, &record);
    fg_push(&self->list, fg_built_record(&record));
    return arena->status;
}

static fg_status export_edge(exporter *self, fg_passing *passing, uint32_t edge) {
    const fg_message_filter *filter = self->filter;
    for (fg_heading to = 0; to < FG_TO_EITHER; to++) {
        if ((filter->to == to || filter->to == FG_TO_EITHER) && self->total++ >= filter->offset &&
            self->list.length < filter->limit) {
            FG_TRY(export_one(self, passing, edge, to));
        }
    }
    return FG_OK;
}

static fg_status export_all(void *user, fg_passing *passing, fg_outcome *outcome) {
    (void)outcome;
    exporter *self = user;
    const fg_network *network = passing->network;
    FG_TRY(fg_spend(passing->context, 5.0 * passing->edge_count));
    bool passes = false;
    for (uint32_t term = 0; term < network->term_count; term++) {
        if (term == 0 || network->terms[term].plate != network->terms[term - 1].plate) {
            passes =
                factor_passes(self, passing, fg_plate_of(passing->component, term)->batch.factor);
        }
        const uint32_t *edges = &network->first_edge[term];
        for (uint32_t edge = edges[0]; passes && edge < edges[1]; edge++) {
            FG_TRY(node_passes(self, network, edge) ? export_edge(self, passing, edge) : FG_OK);
        }
    }
    return FG_OK;
}

fg_status fg_messages_export(fg_context *context, const fg_graph *graph, const fg_messages *from,
                             const fg_message_filter *filter, fg_arena *arena, fg_value *document) {
    exporter self = {.filter = filter, .list = fg_build(arena, 0)};
    if (filter->factor) {
        FG_TRY(find_factor(&context->error, graph, filter->factor, FG_NOT_FOUND, &self.factor));
    }
    if (filter->variables) {
        self.chosen =
            FG_ZEROS(arena, bool, fg_variable_at(graph, filter->variables->variable)->count);
        FG_TRY(arena->status);
        for (size_t i = 0; i < filter->variables->count; i++) {
            self.chosen[fg_element(filter->variables, i)] = true;
        }
    }
    FG_TRY(walk(context, graph, from, export_all, &self, arena, NULL));
    fg_builder record = fg_build(arena, 2);
    fg_put(&record, "messages", fg_built_list(&self.list));
    fg_put(&record, "total", fg_number((double)self.total));
    *document = fg_built_record(&record);
    return arena->status;
}

typedef struct {
    const fg_factor *factor;
    size_t row;
    int argument;
    int to;
    size_t item; /* in the list */
    bool written;
} address;

typedef struct {
    const fg_value *list;
    address *addresses; /* sorted */
} writer;

static int compare(const void *left, const void *right) {
    const address *a = left;
    const address *b = right;
    if (a->factor != b->factor) {
        return (uintptr_t)a->factor < (uintptr_t)b->factor ? -1 : 1;
    }
    if (a->row != b->row) {
        return a->row < b->row ? -1 : 1;
    }
    return a->argument != b->argument ? a->argument - b->argument : a->to - b->to;
}

static fg_status find_argument(fg_error *error, const char *label, address *at) {
    for (at->argument = 0; at->argument < at->factor->argument_count; at->argument++) {
        if (at->factor->arguments[at->argument].source == FG_FROM_VARIABLE &&
            strcmp(label_of(at->factor, at->argument).text, label) == 0) {
            return FG_OK;
        }
    }
    return FG_FAIL(error, FG_INVALID,
                   "factor \"%s\" has no variable at `%s`; write a channel as in \"of\", or "
                   "\"over[0]\" where it takes a list",
                   at->factor->name, label);
}

static fg_status read_address(fg_error *error, const fg_graph *graph, const fg_value *record,
                              address *at) {
    if (record->kind != FG_RECORD) {
        return FG_FAIL(error, FG_INVALID, "a message must be an object");
    }
    const char *name = NULL;
    const char *label = NULL;
    FG_TRY(fg_require(error, record, "factor"));
    FG_TRY(fg_require(error, record, "channel"));
    FG_TRY(fg_read_text(error, record, "factor", &name));
    FG_TRY(fg_read_text(error, record, "channel", &label));
    FG_TRY(fg_read_choice(error, record, "to", fg_heading_names, &at->to));
    FG_TRY(fg_in_field(error, "factor", find_factor(error, graph, name, FG_INVALID, &at->factor)));
    FG_TRY(fg_read_count(error, record, "row", 0, at->factor->count - 1, &at->row));
    return fg_in_field(error, "channel", find_argument(error, label, at));
}

static fg_status write_one(const writer *self, fg_passing *passing, uint32_t edge, address *at) {
    double *message = fg_message_on(passing, edge);
    if (at->to == FG_TO_FACTOR) {
        message =
            FG_ZEROS(passing->arena, double, passing->algebra->width(fg_size_at(passing, edge)));
        FG_TRY(passing->arena->status);
        FG_TRY(fg_passing_hold(passing, edge, message));
    }
    at->written = true;
    const fg_value record = fg_item(self->list, at->item);
    return fg_in_item(
        &passing->context->error, at->item,
        fg_content_read(passing, passing->network->edge_node[edge], &record, message));
}

static fg_status write_all(void *user, fg_passing *passing, fg_outcome *outcome) {
    outcome->sweeps = 0;
    const writer *self = user;
    for (uint32_t edge = 0; edge < passing->edge_count; edge++) {
        FG_TRY(fg_spend(passing->context, WORK_PER_EDGE));
        address key = {.factor = factor_at(passing, edge),
                       .row = row_at(passing, edge),
                       .argument = fg_argument_at(passing, fg_term_at(passing, edge), edge)};
        for (; key.to < FG_TO_EITHER; key.to++) {
            address *at =
                bsearch(&key, self->addresses, fg_length(self->list), sizeof key, compare);
            FG_TRY(at ? write_one(self, passing, edge, at) : FG_OK);
        }
    }
    return FG_OK;
}

static fg_status refuse_address(fg_error *error, const address *at, const char *fault) {
    return fg_in_item(error, at->item,
                      FG_FAIL(error, FG_INVALID, "the edge at `%s` in row %zu of factor \"%s\" %s",
                              label_of(at->factor, at->argument).text, at->row, at->factor->name,
                              fault));
}

static fg_status write_in(fg_arena *scratch, fg_context *context, const fg_graph *graph,
                          const fg_messages *from, const fg_value *list, const fg_messages **to) {
    fg_error *error = &context->error;
    const size_t count = fg_length(list);
    writer self = {list, FG_ZEROS(scratch, address, count)};
    FG_TRY(scratch->status);
    for (size_t i = 0; i < count; i++) {
        FG_TRY(fg_spend(context, WORK_PER_RECORD));
        const fg_value record = fg_item(list, i);
        self.addresses[i].item = i;
        FG_TRY(fg_in_item(error, i, read_address(error, graph, &record, &self.addresses[i])));
    }
    qsort(self.addresses, count, sizeof(address), compare);
    for (size_t i = 1; i < count; i++) {
        if (compare(&self.addresses[i - 1], &self.addresses[i]) == 0) {
            return refuse_address(error, &self.addresses[i], "is written twice");
        }
    }
    FG_TRY(walk(context, graph, from, write_all, &self, scratch, to));
    for (size_t i = 0; i < count; i++) {
        if (!self.addresses[i].written) {
            return refuse_address(error, &self.addresses[i],
                                  "carries no message: its variable is observed or a parameter, "
                                  "or the factor is not a density");
        }
    }
    return FG_OK;
}

fg_status fg_messages_write(fg_context *context, const fg_graph *graph, const fg_messages *from,
                            const fg_value *list, const fg_messages **to) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_messages *written = NULL;
    const fg_status status = write_in(&scratch, context, graph, from, list, &written);
    fg_arena_free(&scratch);
    if (status == FG_OK) {
        *to = written;
    } else {
        fg_messages_release(written);
    }
    return status;
}
