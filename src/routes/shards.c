/* Placing graphs on shards: GET /shard, POST /move and GET /records. docs/deploying.md has the
 * whole procedure. */
#include <string.h>

#include "routes/input.h"
#include "routes/route.h"
#include "service/change.h"
#include "service/records.h"
#include "service/service.h"

enum { BUILD_SECONDS = 600 };

/* The proxy sends this to where the name belongs, whether or not the graph is there yet. */
static fg_status get_shard(call *self) {
    FG_TRY(input_read_none(self));
    FG_TRY(shards_check(self));
    fg_put(&self->fields, "shard", fg_text(self->service->shards.own));
    return FG_OK;
}

static fg_status copy_to(call *self, const char *url) {
    fg_value document;
    FG_TRY(call_leave_loop(self));
    FG_TRY(fg_graph_export(&self->context, self->revision.graph, &self->arena, &document));
    const char *path = fg_arena_printf(
        &self->arena, "/v1/graphs/%s?replace=true&revision=%llu&from=%s", self->request.graph,
        (unsigned long long)self->revision.number, self->service->shards.own);
    shard_reply answer;
    return shards_ask(self, url, &(shard_request){"PUT", path, &document, BUILD_SECONDS}, &answer);
}

/* All there is to move of a deleted graph is its last revision. The proxy, finding no graph on the
 * old shard, brings that here, where it is kept as a deletion. */
static fg_status adopt_deletion(call *self) {
    const request *asked = &self->request;
    if (asked->last_revision == 0) {
        return registry_refuse_missing(asked->graph, &self->context.error);
    }
    if (asked->last_revision > self->base.number) {
        change_start_at(self, asked->last_revision);
        change_delete(self);
    }
    return FG_OK;
}

/* This holds the graph's turn, so no write falls between the copy and the deletion. Those that wait
 * behind it find no graph, and the proxy takes them to the copy. */
static fg_status move_graph(call *self) {
    fg_error *error = &self->context.error;
    const shard_list *shards = &self->service->shards;
    fg_value input;
    const char *to = NULL;
    FG_TRY(input_read(self, NAMES("to"), &input));
    FG_TRY(shards_check(self));
    FG_TRY(fg_require(error, &input, "to"));
    FG_TRY(shards_read(self, &input, "to", &to));
    fg_put(&self->fields, "from", fg_text(shards->own));
    fg_put(&self->fields, "to", fg_text(to));
    if (!self->revision.graph) {
        return adopt_deletion(self);
    }
    if (strcmp(to, shards->own) == 0) {
        return FG_OK;
    }
    FG_TRY(change_check_not_training(self));
    FG_TRY(copy_to(self, to));
    change_depart(self, to);
    return self->arena.status;
}

/* For the shard that a graph is moving to, so it takes the token that could move it. */
static fg_status get_records(call *self) {
    FG_TRY(input_read_none(self));
    FG_TRY(shards_check(self));
    FG_TRY(grant_check(&self->request.grant, self->request.graph, true, &self->context.error));
    return records_put(self);
}

const route records_route = {"GET", GRAPH_PATH "/records",
                             .operation = {"records", OPERATION_READ, .run = get_records}};

const route shard_route = {"GET", GRAPH_PATH "/shard",
                           .operation = {"shard", OPERATION_SERVICE, .run = get_shard}};

const route move_route = {"POST", GRAPH_PATH "/move",
                          .operation = {"move", OPERATION_CREATE, .run = move_graph}};
