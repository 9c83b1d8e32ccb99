#include "server/respond.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/digits.h"
#include "server/server.h"
#include "server/stream.h"

enum {
    TAG_ROOM = sizeof "\"18446744073709551615\"",
    LARGEST_JOINED = 32 << 10, /* bytes: to copy as many costs less than a second write */
};

static const char request_headers[] =
    "Authorization, Content-Type, Idempotency-Key, If-Match, Inference-Header-Content-Length, "
    "Last-Event-ID, Prefer, X-Request-Id";
static const char reply_headers[] =
    "ETag, Idempotent-Replayed, Inference-Header-Content-Length, Location, Retry-After, "
    "X-Request-Id";

/* In the head arena, since the refusal may be that the budget is spent. */
static fg_status describe_problem(call *refused) {
    const fg_error *error = &refused->context.error;
    const int status = fg_status_http(refused->status);
    fg_builder problem = fg_build(&refused->head, 7);
    fg_put(&problem, "title", fg_text(MHD_get_reason_phrase_for((unsigned)status)));
    fg_put(&problem, "status", fg_number(status));
    fg_put(&problem, "code", fg_text(fg_status_code(refused->status)));
    fg_put(&problem, "detail", fg_text(error->detail));
    if (*error->pointer) {
        fg_put(&problem, "pointer", fg_text(error->pointer));
    }
    if (error->line > 0) {
        fg_put(&problem, "line", fg_number((double)error->line));
    }
    fg_put(&problem, "request_id", fg_text(refused->request.id));
    FG_TRY(refused->head.status);

    refused->reply = (reply){.status = status,
                             .document = fg_built_record(&problem),
                             .content_type = "application/problem+json"};
    fg_context context;
    fg_context_init(&context);
    return wire_write_json(&context, &refused->reply.document, &refused->head,
                           &refused->reply.body);
}

/* Only a plain buffer goes out in the same write as the head. */
static struct MHD_Response *carry_body(call *answered) {
    const wire_body *body = &answered->reply.body;
    if (body->count == 1 || body->length <= LARGEST_JOINED) {
        const void *bytes =
            body->count == 1 ? body->segments[0].bytes : wire_join(&answered->head, body);
        return bytes ? MHD_create_response_from_buffer(body->length, (void *)bytes,
                                                       MHD_RESPMEM_PERSISTENT)
                     : NULL;
    }
    struct MHD_IoVec *pieces = FG_TAKE(&answered->head, struct MHD_IoVec, body->count);
    if (!pieces) {
        return NULL;
    }
    for (size_t i = 0; i < body->count; i++) {
        pieces[i] = (struct MHD_IoVec){body->segments[i].bytes, body->segments[i].length};
    }
    return MHD_create_response_from_iovec(pieces, (unsigned)body->count, NULL, NULL);
}

/* Adds the header unless its value is NULL. Returns false if there is no memory. */
static bool add(struct MHD_Response *response, const char *name, const char *value) {
    return !value || MHD_add_response_header(response, name, value) == MHD_YES;
}

/* The number in quotes. */
static const char *entity_tag(uint64_t number, char room[TAG_ROOM]) {
    char *start = room + TAG_ROOM;
    *--start = '\0';
    *--start = '"';
    start = fg_digits_before(start, number);
    *--start = '"';
    return start;
}

static bool add_reply_headers(struct MHD_Response *response, const reply *out) {
    char tag[TAG_ROOM];
    char split[24];
    if (out->binary) {
        (void)snprintf(split, sizeof split, "%zu", out->body.json_length);
    }
    for (const char *const *extra = out->headers; extra && *extra; extra += 2) {
        if (!add(response, extra[0], extra[1])) {
            return false;
        }
    }
    return add(response, "Content-Type", out->content_type) &&
           add(response, "ETag", out->revision > 0 ? entity_tag(out->revision, tag) : NULL) &&
           add(response, "Inference-Header-Content-Length", out->binary ? split : NULL) &&
           add(response, "Location", out->location) &&
           add(response, "Idempotent-Replayed", out->replayed ? "true" : NULL) &&
           add(response, "WWW-Authenticate", out->status == 401 ? "Bearer" : NULL) &&
           add(response, "Retry-After", out->status == 503 ? "1" : NULL);
}

/* Other clients are spared these: parsing a header costs Python as much as a small call does. */
static bool add_browser_headers(struct MHD_Response *response, const exchange *current) {
    if (!current->from_browser) {
        return true;
    }
    const bool preflight = current->origin && current->allow;
    return add(response, "X-Content-Type-Options", "nosniff") &&
           add(response, "Cache-Control", "no-store") &&
           add(response, "Access-Control-Allow-Origin", current->origin) &&
           add(response, "Access-Control-Expose-Headers", current->origin ? reply_headers : NULL) &&
           add(response, "Access-Control-Allow-Methods", preflight ? current->allow : NULL) &&
           add(response, "Access-Control-Allow-Headers", preflight ? request_headers : NULL) &&
           add(response, "Access-Control-Max-Age", preflight ? "600" : NULL);
}

/* Tells a proxy what to pass on to the shard that it tries next, so that no revision repeats. */
static bool add_last_revision(struct MHD_Response *response, const call *answered) {
    if (!answered->request.no_create || answered->base.graph || answered->base.number == 0) {
        return true;
    }
    char number[TAG_ROOM];
    (void)snprintf(number, sizeof number, "%" PRIu64, answered->base.number);
    return add(response, "Factord-Last-Revision", number);
}

static bool add_headers(struct MHD_Response *response, const connection *self) {
    const exchange *current = &self->exchange;
    const bool last = self->surplus || self->server->stopping_since > 0;
    return add_reply_headers(response, &current->call->reply) &&
           add_last_revision(response, current->call) && add_browser_headers(response, current) &&
           add(response, "Allow", current->allow) &&
           add(response, "X-Request-Id", current->call->request.id) &&
           add(response, "Connection", last ? "close" : NULL);
}

enum MHD_Result respond(connection *self) {
    call *answered = self->exchange.call;
    reply *out = &answered->reply;
    if (out->stream && strcmp(self->exchange.method, "HEAD") == 0) {
        out->stream = NULL; /* or the daemon would send a last chunk after the head */
    }
    if (answered->status == FG_OK && out->stream) {
        answered->status = stream_open(self);
    }
    if (answered->status != FG_OK && describe_problem(answered) != FG_OK) {
        return MHD_NO;
    }
    struct MHD_Response *response = out->stream ? stream_response(self) : carry_body(answered);
    if (!response) {
        return MHD_NO;
    }
    const enum MHD_Result queued =
        add_headers(response, self)
            ? MHD_queue_response(self->link, (unsigned)out->status, response)
            : MHD_NO;
    MHD_destroy_response(response);
    burst_add(&self->server->burst, self->socket, out->body.length);
    self->exchange.status = out->status;
    connection_enter(self, out->stream ? STREAMING : SENDING);
    connection_allow_bytes(self, out->body.length);
    return queued;
}
