/* What has happened to a graph, and what is happening: GET /history and GET /events. */
#include "routes/input.h"
#include "routes/route.h"
#include "service/service.h"

enum { CHANGES_IN_A_PAGE = 100 };

/* A deleted graph still has its history, which says who deleted it. */
static fg_status get_history(call *self) {
    fg_error *error = &self->context.error;
    fg_value input;
    FG_TRY(input_read_query(self, NAMES("before", "limit"), &input));
    size_t before = 0;
    store_read read = {.subject = self->request.graph, .limit = CHANGES_IN_A_PAGE};
    FG_TRY(fg_read_count(error, &input, "before", 1, INT64_MAX, &before));
    FG_TRY(fg_read_count(error, &input, "limit", 1, STORE_HISTORY_KEPT, &read.limit));
    read.before = before;
    FG_TRY(call_read_store(self, store_read_history, &read));
    if (read.answer.length == 0 && before == 0) {
        return registry_refuse_missing(self->request.graph, error);
    }
    fg_put(&self->fields, "history", read.answer);
    return FG_OK;
}

static fg_status get_events(call *self) {
    FG_TRY(input_read_none(self));
    graph_entry *entry = registry_find_held(&self->service->registry, self->request.graph);
    if (!entry) {
        return registry_refuse_missing(self->request.graph, &self->context.error);
    }
    self->reply.content_type = "text/event-stream";
    self->reply.stream = entry;
    return FG_OK;
}

const route history_route = {"GET", GRAPH_PATH "/history",
                             .operation = {"history", OPERATION_SERVICE, .run = get_history}};

const route events_route = {"GET", GRAPH_PATH "/events",
                            .operation = {"events", OPERATION_SERVICE, .run = get_events}};
