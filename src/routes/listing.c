/* GET /v1/graphs, on one server or across its shards. */
#include <stdlib.h>
#include <string.h>

#include "routes/answer.h"
#include "routes/input.h"
#include "routes/route.h"
#include "service/service.h"

enum { LISTING_SECONDS = 3 };

typedef struct {
    const char *prefix;
    bool deleted; /* the names that have had a graph, in place of those that have one */
} selection;

static bool starts_with(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static fg_status list_own(call *self, selection wanted) {
    const registry *all = &self->service->registry;
    fg_builder list = fg_build(&self->arena, all->graphs);
    for (size_t i = 0; i < all->count; i++) {
        const graph_entry *entry = all->entries[i];
        if (entry->published.number > 0 && (entry->published.graph == NULL) == wanted.deleted &&
            grant_covers(&self->request.grant, entry->name) &&
            starts_with(entry->name, wanted.prefix)) {
            fg_builder record = fg_build(&self->arena, 5);
            answer_put_heading(&record, entry->name, &entry->published);
            answer_put_text(&record, "shard", self->service->shards.own);
            fg_push(&list, fg_built_record(&record));
        }
    }
    fg_put(&self->fields, "graphs", fg_built_list(&list));
    return FG_OK;
}

static const char *name_of(const fg_value *heading) {
    const fg_value *name = fg_field(heading, "name");
    return name && name->kind == FG_TEXT ? name->text : "";
}

static int by_name(const void *a, const void *b) {
    return strcmp(name_of(a), name_of(b));
}

static fg_status gather(call *self, const char *url, selection wanted, fg_builder *list) {
    const char *path =
        wanted.deleted ? "/v1/graphs?local=true&deleted=true" : "/v1/graphs?local=true";
    const shard_request asked = {"GET", path, .patience = LISTING_SECONDS};
    shard_reply answer;
    FG_TRY(shards_ask(self, url, &asked, &answer));
    const fg_value *graphs = fg_given(&answer.document, "graphs");
    for (size_t i = 0; graphs && i < fg_length(graphs); i++) {
        const fg_value heading = fg_item(graphs, i);
        if (starts_with(name_of(&heading), wanted.prefix)) {
            fg_push(list, heading);
        }
    }
    return self->arena.status;
}

/* A shard that is down takes only its own graphs out of the list. */
static fg_status list_all_shards(call *self, selection wanted) {
    const shard_list *shards = &self->service->shards;
    fg_builder list = fg_build(&self->arena, 16);
    fg_builder unreachable = fg_build(&self->arena, 0);
    for (size_t i = 0; i < shards->count; i++) {
        const fg_status status = gather(self, shards->urls[i], wanted, &list);
        FG_TRY(status == FG_OVERLOADED ? self->arena.status : status);
        if (status != FG_OK) {
            fg_push(&unreachable, fg_text(shards->urls[i]));
        }
    }
    qsort(list.items, list.length, sizeof *list.items, by_name);
    fg_put(&self->fields, "graphs", fg_built_list(&list));
    fg_put(&self->fields, "unreachable", fg_built_list(&unreachable));
    return FG_OK;
}

static fg_status list_graphs(call *self) {
    fg_value input;
    fg_error *error = &self->context.error;
    FG_TRY(input_read_query(self, NAMES("prefix", "deleted", "local"), &input));
    selection wanted = {.prefix = ""};
    bool local = false;
    FG_TRY(fg_read_text(error, &input, "prefix", &wanted.prefix));
    FG_TRY(fg_read_boolean(error, &input, "deleted", &wanted.deleted));
    FG_TRY(fg_read_boolean(error, &input, "local", &local));
    return local || self->service->shards.count == 0 ? list_own(self, wanted)
                                                     : list_all_shards(self, wanted);
}

const route list_graphs_route = {
    "GET", "/v1/graphs",
    .operation = {"list_graphs", OPERATION_SERVICE, .run = list_graphs, .essential = true}};
