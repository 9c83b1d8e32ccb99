#include "server/exchange.h"

#include <string.h>

#include "base/memory.h"
#include "server/guard.h"
#include "server/respond.h"
#include "server/server.h"
#include "server/stream.h"

enum {
    /* Many clients read nothing until they have sent all, so a refusal reaches them only if their
     * body is first read. Up to this much is. */
    MOST_DISCARDED = 64 << 20,
    STRAY_BODY = 1024, /* allowed where none is needed, and parsing it would have no bound */
    BODY_ALIGNMENT = 64,
    MAX_REQUEST_ID = 64,
    MAX_LOGGED_PATH = 512,
    STATUS_CLIENT_LEFT = 499, /* in the log alone */
};

/* The client's own if it is as harmless as a graph's name, and otherwise a new one. */
static const char *request_id(server *owner, const char *offered, fg_arena *arena) {
    const size_t length = offered ? strlen(offered) : 0;
    if (length > 0 && length <= MAX_REQUEST_ID && is_graph_name(offered)) {
        return fg_arena_text(arena, offered, length);
    }
    char id[16];
    uint64_t bits = fg_random_bits(&owner->random);
    for (size_t i = 0; i < sizeof id; i++, bits >>= 4) {
        id[i] = "0123456789abcdef"[bits & 15];
    }
    return fg_arena_text(arena, id, sizeof id);
}

/* Makes room for a body of that length, placed so that raw arrays after its JSON are aligned. */
static fg_status reserve_body(connection *self, size_t length) {
    exchange *current = &self->exchange;
    call *target = current->call;
    const size_t limit = current->limit;
    if (length > limit) {
        return FG_FAIL(&target->context.error, FG_TOO_LARGE,
                       "the body is over the limit of %zu bytes; %s", limit,
                       limit == self->server->options->max_body
                           ? "send it in parts, or raise --max-body"
                           : "this call needs none");
    }
    if (length <= current->capacity) {
        return FG_OK;
    }
    const size_t capacity = fg_min_size(fg_max_size(length, 2 * current->capacity), limit);
    fg_arena outgrown = target->upload;
    target->upload = (fg_arena){.error = outgrown.error, .budget = outgrown.budget};
    char *body = fg_arena_take(&target->upload, capacity + BODY_ALIGNMENT, 1);
    if (body) {
        body += -((uintptr_t)body + target->request.json_length) % BODY_ALIGNMENT;
        if (current->received > 0) {
            memcpy(body, current->body, current->received);
        }
    }
    fg_arena_free(&outgrown);
    current->body = body;
    current->capacity = capacity;
    return target->upload.status;
}

/* A path with no route for the method: a refusal, or the answer to OPTIONS. */
static fg_status answer_unrouted(exchange *current, route_path path) {
    call *target = current->call;
    current->allow = route_methods(path, &target->head);
    FG_TRY(target->head.status);
    if (!current->allow) {
        return FG_FAIL(&target->context.error, FG_NOT_FOUND,
                       "there is no such path; /v1/openapi.yaml lists them");
    }
    if (strcmp(current->method, "OPTIONS") != 0) {
        return FG_FAIL(&target->context.error, FG_METHOD_NOT_ALLOWED, "this path takes only %s",
                       current->allow);
    }
    target->reply.status = 204;
    return FG_OK;
}

static fg_status admit(connection *self, const char *url, const head *headers) {
    const server *owner = self->server;
    exchange *current = &self->exchange;
    call *target = current->call;
    fg_error *error = &target->context.error;
    if (self->surplus) {
        return FG_FAIL(error, FG_OVERLOADED, "the server has its limit of %zu connections open",
                       owner->options->max_connections);
    }
    bool listed;
    FG_TRY(guard_check_source(owner->options, headers, &listed, error));
    current->origin = listed ? headers->origin : NULL;

    route_path path;
    FG_TRY(head_read_path(target, url, &path));
    const char *method = strcmp(current->method, "HEAD") == 0 ? "GET" : current->method;
    const route *found = route_find(method, path, &target->request);
    if (!found) {
        return answer_unrouted(current, path);
    }
    call_address(target, &found->operation);
    FG_TRY(guard_authorise(owner->tokens, headers, found, target));
    FG_TRY(head_read_query(target, self->link));
    FG_TRY(head_read_headers(target, headers));
    const bool needs_none =
        found->operation.kind == OPERATION_SERVICE || found->operation.essential;
    current->limit = needs_none ? STRAY_BODY : owner->options->max_body;
    return reserve_body(self, head_declared_length(headers));
}

static enum MHD_Result begin(connection *self, const char *url, const char *method) {
    server *owner = self->server;
    call *target = call_new(&owner->service);
    if (!target) {
        return MHD_NO;
    }
    head headers;
    head_gather(self->link, &target->head, &headers);
    self->exchange = (exchange){
        .call = target,
        .method = fg_arena_text(&target->head, method, strlen(method)),
        .path = fg_arena_text(&target->head, url, strnlen(url, MAX_LOGGED_PATH)),
        .from_browser = headers.origin || headers.fetch_site,
        .began = target->arrived,
    };
    target->request.id = request_id(owner, headers.request_id, &target->head);
    if (target->head.status != FG_OK) {
        return MHD_NO;
    }
    target->status = head_check_framing(&headers, &target->context.error);
    if (target->status != FG_OK) {
        return respond(self); /* before the body, so the daemon closes the connection */
    }
    target->status = admit(self, url, &headers);
    if (target->status == FG_OK && target->operation) {
        connection_enter(self, RECEIVING);
        return MHD_YES;
    }
    if (headers.expect || head_declared_length(&headers) > MOST_DISCARDED) {
        return respond(self);
    }
    connection_enter(self, DISCARDING);
    return MHD_YES;
}

static enum MHD_Result receive(connection *self, const char *piece, size_t length) {
    exchange *current = &self->exchange;
    if (current->phase == RECEIVING) {
        current->call->status = reserve_body(self, current->received + length);
        if (current->call->status == FG_OK) {
            memcpy(current->body + current->received, piece, length);
            current->received += length;
            connection_allow_bytes(self, length);
            return MHD_YES;
        }
        fg_arena_free(&current->call->upload);
        connection_enter(self, DISCARDING);
    }
    current->discarded += length;
    return current->discarded <= MOST_DISCARDED ? MHD_YES : MHD_NO;
}

static void on_finish(call *finished) {
    connection *self = finished->owner;
    connection_enter(self, ANSWERED);
    connection_resume(self);
}

static enum MHD_Result submit(connection *self) {
    exchange *current = &self->exchange;
    call *target = current->call;
    target->request.body = current->body;
    target->request.length = current->received;
    target->on_finish = on_finish;
    target->owner = self;
    connection_enter(self, WORKING);
    service_submit(target);
    if (current->phase == ANSWERED) {
        return respond(self);
    }
    connection_suspend(self);
    return MHD_YES;
}

enum MHD_Result exchange_advance(void *owner, struct MHD_Connection *link, const char *url,
                                 const char *method, const char *version, const char *piece,
                                 size_t *piece_length, void **context) {
    (void)owner;
    (void)version;
    connection *self = *context;
    if (!self) {
        *context = self = connection_of(link);
        return self ? begin(self, url, method) : MHD_NO;
    }
    const size_t length = *piece_length;
    *piece_length = 0;
    if (length > 0) {
        return receive(self, piece, length);
    }
    if (self->exchange.abandoned && self->exchange.call->status == FG_CANCELLED) {
        return MHD_NO;
    }
    return self->exchange.phase == RECEIVING ? submit(self) : respond(self);
}

static void log_exchange(logger *log, const exchange *ended, int status, double seconds) {
    call *target = ended->call;
    const request *asked = &target->request;
    fg_builder line = log_begin(&target->head, "request");
    fg_put(&line, "id", fg_text(asked->id));
    fg_put(&line, "method", fg_text(ended->method));
    fg_put(&line, "path", fg_text(ended->path));
    fg_put(&line, "status", fg_number(status));
    if (target->status != FG_OK) {
        fg_put(&line, "code", fg_text(fg_status_code(target->status)));
    } else if (target->reply.revision > 0) {
        fg_put(&line, "revision", fg_number((double)target->reply.revision));
    }
    if (*asked->grant.holder) {
        fg_put(&line, "actor", fg_text(asked->grant.holder));
    }
    fg_put(&line, "bytes_in", fg_number((double)ended->received));
    fg_put(&line, "bytes_out", fg_number((double)target->reply.body.length));
    fg_put(&line, "microseconds", fg_number((double)(int64_t)(1e6 * seconds)));
    log_write(log, &line);
}

static void account(server *owner, const exchange *ended) {
    const call *target = ended->call;
    const int status = ended->status ? ended->status : STATUS_CLIENT_LEFT;
    const double seconds = fg_clock() - ended->began;
    metrics *counts = &owner->service.metrics;
    metrics_count_request(counts, target->operation ? target->operation->name : "none", status,
                          seconds);
    counts->bytes_in += ended->received;
    counts->bytes_out += target->reply.body.length;
    if (!owner->options->quiet) {
        log_exchange(owner->log, ended, status, seconds);
    }
}

void exchange_end(void *owner, struct MHD_Connection *link, void **context,
                  enum MHD_RequestTerminationCode how) {
    (void)link;
    (void)how;
    connection *self = *context;
    if (!self || !self->exchange.call) {
        return;
    }
    stream_close(self);
    account(owner, &self->exchange);
    fg_release(self->exchange.call);
    self->exchange = (exchange){0};
    connection_enter(self, IDLE);
}
