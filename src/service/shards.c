#include "service/shards.h"

#include <stdlib.h>
#include <string.h>

#include "service/service.h"
#include "wire/json.h"

enum { CONNECT_SECONDS = 2 };

static const char split_header[] = "Inference-Header-Content-Length";

/* One exchange with a shard. */
typedef struct {
    call *caller;
    const libcurl *curl;
    CURL *handle;
    struct curl_slist *headers;
    bool incomplete; /* a header or an option could not be set */
    char *received;
    size_t length, capacity;
} transfer;

static bool is_base_url(const char *url) {
    const char *host = strstr(url, "://");
    return (strncmp(url, "http://", 7) == 0 || strncmp(url, "https://", 8) == 0) && host[3] &&
           !strpbrk(host + 3, "/?#@");
}

fg_status shards_open(fg_context *context, const char *urls, const char *own, shard_list *shards) {
    *shards = (shard_list){.own = own};
    if (!urls) {
        return FG_OK;
    }
    fg_arena_init(&shards->arena, context);
    char *text = fg_arena_text(&shards->arena, urls, strlen(urls));
    shards->urls = FG_ZEROS(&shards->arena, const char *, strlen(urls) + 1);
    FG_TRY(shards->arena.status);
    size_t count = 0;
    char *rest;
    for (char *url = strtok_r(text, ", ", &rest); url; url = strtok_r(NULL, ", ", &rest)) {
        if (!is_base_url(url)) {
            return FG_FAIL(&context->error, FG_INVALID,
                           "--shards takes URLs such as http://host:8470, with no path");
        }
        shards->urls[count++] = url;
    }
    if (fg_word_index(shards->urls, own) < 0) {
        return FG_FAIL(&context->error, FG_INVALID, "--shard-url must be one of --shards");
    }
    FG_TRY(libcurl_open(&shards->curl, &context->error));
    shards->count = count;
    return FG_OK;
}

void shards_close(shard_list *shards) {
    if (shards->count > 0) {
        shards->curl.global_cleanup();
    }
    fg_arena_free(&shards->arena);
}

fg_status shards_check(call *self) {
    if (self->service->shards.count == 0) {
        return FG_FAIL(&self->context.error, FG_INVALID,
                       "this server is no shard; start it with --shards and --shard-url");
    }
    return FG_OK;
}

fg_status shards_read(call *self, const fg_value *input, const char *field, const char **url) {
    if (!fg_given(input, field)) {
        return FG_OK;
    }
    const char *const *urls = self->service->shards.urls;
    int chosen = 0;
    FG_TRY(shards_check(self));
    FG_TRY(fg_read_choice(&self->context.error, input, field, urls, &chosen));
    *url = urls[chosen];
    return FG_OK;
}

static size_t take_bytes(char *bytes, size_t one, size_t length, void *user) {
    (void)one;
    transfer *self = user;
    self->received = fg_arena_grow(&self->caller->arena, self->received, &self->capacity,
                                   self->length + length, 1);
    if (!self->received) {
        return 0;
    }
    memcpy(self->received + self->length, bytes, length);
    self->length += length;
    return length;
}

static int is_abandoned(void *caller, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                        curl_off_t sent) {
    (void)to_get, (void)got, (void)to_send, (void)sent;
    return ((call *)caller)->order == CALL_CANCEL;
}

static void add_header(transfer *self, const char *name, const char *value) {
    const char *line = fg_arena_printf(&self->caller->arena, "%s: %s", name, value);
    struct curl_slist *longer = line ? self->curl->slist_append(self->headers, line) : NULL;
    self->incomplete |= !longer;
    self->headers = longer ? longer : self->headers;
}

#define SET(self, option, value)                                                                   \
    ((self)->incomplete |= (self)->curl->easy_setopt((self)->handle, option, value) != CURLE_OK)

static fg_status set_body(transfer *self, const fg_value *document) {
    fg_arena *arena = &self->caller->arena;
    wire_body body;
    FG_TRY(wire_write_binary(&self->caller->context, document, arena, &body));
    const char *bytes = wire_join(arena, &body);
    const char *split = fg_arena_printf(arena, "%zu", body.json_length);
    FG_TRY(arena->status);
    add_header(self, "Content-Type", "application/octet-stream");
    add_header(self, split_header, split);
    SET(self, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.length);
    SET(self, CURLOPT_POSTFIELDS, bytes);
    return FG_OK;
}

static fg_status set_up(transfer *self, const char *url, const shard_request *asked) {
    call *caller = self->caller;
    const char *target = fg_arena_printf(&caller->arena, "%s%s", url, asked->path);
    FG_TRY(asked->body ? set_body(self, asked->body) : FG_OK);
    add_header(self, "Accept", "application/octet-stream");
    add_header(self, "X-Request-Id", caller->request.id);
    if (caller->request.authorization) {
        add_header(self, "Authorization", caller->request.authorization);
    }
    FG_TRY(caller->arena.status);
    SET(self, CURLOPT_URL, target);
    SET(self, CURLOPT_CUSTOMREQUEST, asked->method);
    SET(self, CURLOPT_HTTPHEADER, self->headers);
    SET(self, CURLOPT_PROXY, ""); /* whatever the environment says */
    SET(self, CURLOPT_NOSIGNAL, 1L);
    SET(self, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    SET(self, CURLOPT_LOW_SPEED_LIMIT, 1L);
    SET(self, CURLOPT_LOW_SPEED_TIME, asked->patience);
    SET(self, CURLOPT_WRITEFUNCTION, take_bytes);
    SET(self, CURLOPT_WRITEDATA, self);
    SET(self, CURLOPT_NOPROGRESS, 0L);
    SET(self, CURLOPT_XFERINFOFUNCTION, is_abandoned);
    SET(self, CURLOPT_XFERINFODATA, caller);
    return self->incomplete
               ? FG_FAIL(&caller->context.error, FG_OVERLOADED, "no memory to call a shard")
               : FG_OK;
}

/* The number in a reply's header, quoted or not; 0 if there is none. */
static uint64_t header_number(const transfer *self, const char *name) {
    struct curl_header *header;
    if (self->curl->easy_header(self->handle, name, 0, CURLH_HEADER, -1, &header) != CURLHE_OK) {
        return 0;
    }
    return strtoull(header->value + strspn(header->value, "\""), NULL, 10);
}

static fg_status pass_on_refusal(const char *url, const fg_value *problem, fg_error *error) {
#define CODE_OF(constant, code, http) code,
    static const char *const codes[] = {FG_STATUSES(CODE_OF) NULL};
    const fg_value *code = fg_field(problem, "code");
    const fg_value *detail = fg_field(problem, "detail");
    const int status = code && code->kind == FG_TEXT ? fg_word_index(codes, code->text) : -1;
    if (status <= FG_OK || status > FG_STORAGE || !detail || detail->kind != FG_TEXT) {
        return FG_FAIL(error, FG_OVERLOADED, "the shard %s did not answer as factord does", url);
    }
    return FG_FAIL(error, (fg_status)status, "the shard %s says: %s", url, detail->text);
}

static fg_status read_reply(transfer *self, const char *url, shard_reply *answer) {
    fg_context *context = &self->caller->context;
    const size_t split = header_number(self, split_header);
    long code = 0;
    self->curl->easy_getinfo(self->handle, CURLINFO_RESPONSE_CODE, &code);
    answer->revision = header_number(self, "ETag");
    const fg_status parsed = wire_parse_binary(context, self->length > 0 ? self->received : "",
                                               self->length, split > 0 ? split : self->length,
                                               &self->caller->arena, &answer->document);
    if (parsed == FG_MALFORMED) {
        return pass_on_refusal(url, &(fg_value){.kind = FG_NULL}, &context->error);
    }
    FG_TRY(parsed);
    return code < 300 ? FG_OK : pass_on_refusal(url, &answer->document, &context->error);
}

static fg_status perform(transfer *self, const char *url, const shard_request *asked,
                         shard_reply *answer) {
    call *caller = self->caller;
    FG_TRY(set_up(self, url, asked));
    call_begin_waiting(caller);
    const CURLcode outcome = self->curl->easy_perform(self->handle);
    call_end_waiting(caller);
    FG_TRY(caller->arena.status);
    FG_TRY(call_check_wanted(caller));
    if (outcome != CURLE_OK) {
        return FG_FAIL(&caller->context.error, FG_OVERLOADED, "the shard %s does not answer: %s",
                       url, self->curl->easy_strerror(outcome));
    }
    return read_reply(self, url, answer);
}

fg_status shards_ask(call *self, const char *url, const shard_request *asked, shard_reply *answer) {
    FG_TRY(self->arena.status);
    FG_TRY(call_leave_loop(self));
    const libcurl *curl = &self->service->shards.curl;
    transfer exchange = {.caller = self, .curl = curl, .handle = curl->easy_init()};
    if (!exchange.handle) {
        return FG_FAIL(&self->context.error, FG_OVERLOADED, "no memory to call a shard");
    }
    const fg_status status = perform(&exchange, url, asked, answer);
    curl->easy_cleanup(exchange.handle);
    curl->slist_free_all(exchange.headers);
    return status;
}

fg_status shards_fetch(call *self, const char *name, revision *fetched) {
    const shard_list *shards = &self->service->shards;
    fg_error *error = &self->context.error;
    const shard_request export = {"GET",
                                  fg_arena_printf(&self->arena, "/v1/graphs/%s/export", name),
                                  .patience = SHARD_COPY_SECONDS};
    fg_error silence = {0}; /* of a shard that may have it */
    for (size_t i = 0; i < shards->count && is_graph_name(name); i++) {
        shard_reply answer;
        const fg_status status = strcmp(shards->urls[i], shards->own) == 0
                                     ? FG_NOT_FOUND
                                     : shards_ask(self, shards->urls[i], &export, &answer);
        if (status == FG_OK) {
            fetched->number = answer.revision;
            return fg_graph_edit(&self->context, NULL, &answer.document, 0, &fetched->graph);
        }
        if (status == FG_OVERLOADED) {
            silence = *error;
        } else if (status != FG_NOT_FOUND) {
            return status;
        }
    }
    *error = silence;
    return silence.status != FG_OK ? silence.status : registry_refuse_missing(name, error);
}
