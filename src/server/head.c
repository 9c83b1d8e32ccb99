#include "server/head.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"

enum { MAX_PARAMETERS = 64 };

#define HEADER(name, field)                                                                        \
    { name, sizeof(name) - 1, offsetof(head, field) }

static const struct {
    const char *name;
    size_t length, offset;
} wanted[] = {
    HEADER("Host", host),
    HEADER("Content-Length", content_length),
    HEADER("Content-Type", content_type),
    HEADER("Accept", accept),
    HEADER("Authorization", authorization),
    HEADER("Inference-Header-Content-Length", json_length),
    HEADER("Idempotency-Key", idempotency_key),
    HEADER("If-Match", if_match),
    HEADER("Prefer", prefer),
    HEADER("Origin", origin),
    HEADER("Sec-Fetch-Site", fetch_site),
    HEADER("X-Request-Id", request_id),
    HEADER("Transfer-Encoding", transfer_encoding),
    HEADER("Expect", expect),
    HEADER("Last-Event-ID", last_event_id),
    HEADER("Factord-No-Create", no_create),
    HEADER("Factord-Last-Revision", last_revision),
};

typedef struct {
    head *headers;
    fg_arena *arena;
} header_reader;

/* The daemon leaves white space at the end of a value. */
static const char *trim(fg_arena *arena, const char *value, size_t length) {
    size_t kept = length;
    while (kept > 0 && (value[kept - 1] == ' ' || value[kept - 1] == '\t')) {
        kept--;
    }
    return kept < length ? fg_arena_text(arena, value, kept) : value;
}

/* The first of a name counts. */
static enum MHD_Result gather_header(void *user, enum MHD_ValueKind kind, const char *name,
                                     size_t length, const char *value, size_t value_length) {
    (void)kind;
    const header_reader *reader = user;
    head *headers = reader->headers;
    for (size_t i = 0; i < FG_LENGTH(wanted); i++) {
        if (length == wanted[i].length && strcasecmp(name, wanted[i].name) == 0) {
            const char **field = (const char **)((char *)headers + wanted[i].offset);
            if (field == &headers->transfer_encoding) {
                *field = value; /* as the daemon reads it */
            } else if (!*field) {
                *field = trim(reader->arena, value, value_length);
            }
            headers->framings +=
                field == &headers->content_length || field == &headers->transfer_encoding;
            break;
        }
    }
    return MHD_YES;
}

void head_gather(struct MHD_Connection *link, fg_arena *arena, head *headers) {
    *headers = (head){0};
    MHD_get_connection_values_n(link, MHD_HEADER_KIND, gather_header,
                                &(header_reader){headers, arena});
}

fg_status head_check_framing(const head *headers, fg_error *error) {
    const char *coding = headers->transfer_encoding;
    if (headers->framings > 1 || (coding && strcasecmp(coding, "chunked") != 0)) {
        return FG_FAIL(error, FG_MALFORMED,
                       "give a body either one Content-Length or Transfer-Encoding: chunked");
    }
    return FG_OK;
}

static fg_status unescape(call *target, const char *text, size_t length, const char **plain) {
    char *copy = fg_arena_text(&target->head, text, length);
    FG_TRY(target->head.status);
    *plain = copy;
    if (memchr(copy, '%', length)) {
        const size_t decoded = MHD_http_unescape(copy);
        if (decoded != strlen(copy)) {
            return FG_FAIL(&target->context.error, FG_MALFORMED, "a URL may not hold %%00");
        }
    }
    return FG_OK;
}

fg_status head_read_path(call *target, const char *url, route_path *path) {
    if (*url != '/') {
        return FG_FAIL(&target->context.error, FG_MALFORMED, "the path must start with a slash");
    }
    size_t count = 0;
    for (const char *c = url; *c; c++) {
        count += *c == '/';
    }
    const char **segments = FG_TAKE(&target->head, const char *, count);
    FG_TRY(target->head.status);
    for (size_t i = 0; i < count; i++) {
        const char *start = url + 1;
        url = strchrnul(start, '/');
        FG_TRY(unescape(target, start, (size_t)(url - start), &segments[i]));
    }
    *path = (route_path){segments, count};
    return FG_OK;
}

typedef struct {
    call *target;
    fg_builder parameters;
    fg_status status;
} query_reader;

static fg_status add_parameter(query_reader *reader, const char *name, const char *value) {
    call *target = reader->target;
    FG_TRY(unescape(target, name, strlen(name), &name));
    FG_TRY(unescape(target, value, strlen(value), &value));
    const fg_value so_far = fg_built_record(&reader->parameters);
    if (fg_field(&so_far, name)) {
        return FG_FAIL(&target->context.error, FG_MALFORMED,
                       "the query gives \"%s\" twice; separate a list's items with commas", name);
    }
    if (so_far.length == MAX_PARAMETERS) {
        return FG_FAIL(&target->context.error, FG_MALFORMED, "the query has over %d parameters",
                       MAX_PARAMETERS);
    }
    fg_put(&reader->parameters, name, fg_text(value));
    return target->head.status;
}

static enum MHD_Result gather_parameter(void *user, enum MHD_ValueKind kind, const char *name,
                                        const char *value) {
    (void)kind;
    query_reader *reader = user;
    if (*name || value) {
        reader->status = add_parameter(reader, name, value ? value : "");
    }
    return reader->status == FG_OK ? MHD_YES : MHD_NO;
}

fg_status head_read_query(call *target, struct MHD_Connection *link) {
    query_reader reader = {target, fg_build(&target->head, 0), FG_OK};
    FG_TRY(target->head.status);
    MHD_get_connection_values(link, MHD_GET_ARGUMENT_KIND, gather_parameter, &reader);
    target->request.query = fg_built_record(&reader.parameters);
    return reader.status;
}

/* The first form that the header names; its weights are not read. */
static reply_form accepted_form(const char *accept) {
    static const char *const types[] = {[ACCEPT_JSON] = "application/json",
                                        [ACCEPT_BINARY] = "application/octet-stream",
                                        [ACCEPT_CSV] = "text/csv"};
    reply_form form = ACCEPT_JSON;
    const char *first = NULL;
    for (size_t i = 0; accept && i < FG_LENGTH(types); i++) {
        const char *at = strcasestr(accept, types[i]);
        if (at && (!first || at < first)) {
            first = at;
            form = (reply_form)i;
        }
    }
    return form;
}

static const char *keep(call *target, const char *text) {
    return text ? fg_arena_text(&target->head, text, strlen(text)) : NULL;
}

size_t head_declared_length(const head *headers) {
    return headers->content_length ? strtoull(headers->content_length, NULL, 10) : 0;
}

/* Leaves *number as it was if the header is absent. */
static bool read_positive(const char *text, uint64_t *number) {
    if (text) {
        *number = strtoull(text, NULL, 10);
    }
    return !text || (*number > 0 && text[strspn(text, "0123456789")] == '\0');
}

fg_status head_read_headers(call *target, const head *headers) {
    fg_error *error = &target->context.error;
    request *asked = &target->request;
    if (!read_positive(headers->json_length, &asked->json_length)) {
        return FG_FAIL(error, FG_MALFORMED,
                       "Inference-Header-Content-Length must be the JSON's length in bytes");
    }
    if (!read_positive(headers->last_revision, &asked->last_revision) ||
        asked->last_revision > MAX_GIVEN_REVISION) {
        return FG_FAIL(error, FG_MALFORMED, "Factord-Last-Revision must be a revision");
    }
    asked->content_type = keep(target, headers->content_type);
    asked->if_match = keep(target, headers->if_match);
    asked->idempotency_key = keep(target, headers->idempotency_key);
    asked->last_event_id = keep(target, headers->last_event_id);
    asked->authorization = keep(target, headers->authorization);
    asked->no_create = headers->no_create != NULL;
    asked->accept = accepted_form(headers->accept);
    asked->async = headers->prefer && strcasestr(headers->prefer, "respond-async");
    return target->head.status;
}
