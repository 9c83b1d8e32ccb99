/* Writing messages over those of a store, by their addresses. */
#include <stdlib.h>
#include <string.h>

#include "infer/bp/store/addresses.h"
#include "infer/bp/store/contents.h"
#include "infer/bp/store/store.h"

enum { WORK_PER_EDGE = 60, WORK_PER_RECORD = 500 };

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
            strcmp(fg_label_argument(at->factor, at->argument).text, label) == 0) {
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
    FG_TRY(fg_in_field(error, "factor",
                       fg_find_addressed_factor(error, graph, name, FG_INVALID, &at->factor)));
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
        address key = {.factor = fg_edge_factor(passing, edge),
                       .row = fg_edge_row(passing, edge),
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
                              fg_label_argument(at->factor, at->argument).text, at->row,
                              at->factor->name, fault));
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
    FG_TRY(fg_store_visit_all(context, graph, from, write_all, &self, scratch, to));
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
