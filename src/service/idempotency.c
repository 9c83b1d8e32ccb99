#include "service/idempotency.h"

#include <inttypes.h>
#include <string.h>

#include "base/cache.h"
#include "service/service.h"
#include "service/writes.h"

static const double HASH_WORK_PER_BYTE = 0.1;

static fg_key mix_text(fg_key key, const char *text) {
    return fg_key_mix(key, text ? text : "", text ? strlen(text) + 1 : 0);
}

fg_status idempotency_take_fingerprint(call *self) {
    const request *asked = &self->request;
    if (!self->key || self->fingerprint) {
        return FG_OK;
    }
    FG_TRY(fg_spend(&self->context, HASH_WORK_PER_BYTE * (double)asked->length));
    fg_key key = mix_text(fg_key_start(self->operation->name), asked->item);
    for (size_t i = 0; i < asked->query.length; i++) {
        key = mix_text(mix_text(key, asked->query.keys[i]), asked->query.items[i].text);
    }
    key = fg_key_mix(key, asked->length > 0 ? asked->body : "", asked->length);
    self->fingerprint =
        fg_arena_printf(&self->head, "%016" PRIx64 "%016" PRIx64, key.high, key.low);
    return self->head.status;
}

fg_status idempotency_seal(call *self) {
    const reply *out = &self->reply;
    fg_builder record = fg_build(&self->arena, 5);
    fg_put(&record, "request", fg_text(self->fingerprint));
    fg_put(&record, "status", fg_number(out->status));
    fg_put(&record, "revision", fg_number((double)out->revision));
    fg_put(&record, "location", out->location ? fg_text(out->location) : fg_null());
    fg_put(&record, "document", out->document);
    self->record = fg_built_record(&record);
    return self->arena.status;
}

static fg_status replay(call *self) {
    fg_error *error = &self->context.error;
    const fg_value *record = &self->recall.answer;
    FG_TRY(idempotency_take_fingerprint(self));
    const fg_value print = fg_text(self->fingerprint);
    const fg_value *first = fg_field(record, "request");
    const fg_value *document = fg_field(record, "document");
    if (!first || !document || !fg_value_equal(first, &print)) {
        return FG_FAIL(error, FG_INVALID,
                       "this Idempotency-Key was used for a different request; give each new "
                       "request a new key");
    }
    size_t status = 200;
    size_t number = 0;
    FG_TRY(fg_read_count(error, record, "status", 200, 299, &status));
    FG_TRY(fg_read_count(error, record, "revision", 0, SIZE_MAX, &number));
    self->reply =
        (reply){.status = (int)status, .document = *document, .revision = number, .replayed = true};
    FG_TRY(fg_read_text(error, record, "location", &self->reply.location));
    return call_encode(self);
}

static void on_recalled(letter *stored) {
    call *self = OWNER_OF(stored, call, stored);
    const store_read *recall = &self->recall;
    self->status = recall->call.error.status;
    if (self->status != FG_OK) {
        self->context.error = recall->call.error;
        service_finish(self);
    } else if (recall->answer.kind == FG_NULL) {
        writes_submit(self);
    } else {
        call_run(self, replay, service_finish);
    }
}

static bool has_same_key(const call *self, const call *other) {
    return other->key && strcmp(other->key, self->key) == 0;
}

const char *idempotency_prefix(fg_arena *arena, const char *graph) {
    return fg_arena_printf(arena, "%s ", graph);
}

static fg_status scope_key(call *self) {
    const request *asked = &self->request;
    const size_t length = strlen(asked->idempotency_key);
    if (length == 0 || length > MAX_IDEMPOTENCY_KEY) {
        return FG_FAIL(&self->context.error, FG_MALFORMED, "Idempotency-Key takes 1 to %d bytes",
                       MAX_IDEMPOTENCY_KEY);
    }
    /* Neither name can hold a space. */
    self->key = fg_arena_printf(&self->head, "%s %s %s", asked->graph, asked->grant.holder,
                                asked->idempotency_key);
    return self->head.status;
}

static void recall(call *self) {
    self->recall = (store_read){
        .call = service_store_call(self, on_recalled), .subject = self->key, .arena = &self->kept};
    store_find_reply(self->service->store, &self->recall);
}

void idempotency_submit(call *self) {
    if (!self->key && (self->status = scope_key(self)) != FG_OK) {
        service_finish(self);
    } else if (!service_follow(self, has_same_key)) {
        (store_may_have_reply(self->service->store, self->key) ? recall : writes_submit)(self);
    }
}
