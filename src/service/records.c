#include "service/records.h"

#include "service/change.h"
#include "service/idempotency.h"
#include "service/service.h"

fg_status records_put(call *self) {
    const char *name = self->request.graph;
    store_read history = {.subject = name, .limit = STORE_HISTORY_KEPT};
    store_read replies = {.subject = idempotency_prefix(&self->arena, name)};
    FG_TRY(self->arena.status);
    FG_TRY(call_read_store(self, store_read_history, &history));
    FG_TRY(call_read_store(self, store_list_replies, &replies));
    fg_put(&self->fields, "history", history.answer);
    fg_put(&self->fields, "replies", replies.answer);
    if (self->revision.messages) {
        fg_put(&self->fields, "messages", fg_messages_save(self->revision.messages, &self->arena));
    }
    return self->arena.status;
}

fg_status records_fetch(call *self, const char *shard) {
    const shard_request asked = {
        "GET", fg_arena_printf(&self->arena, "/v1/graphs/%s/records", self->request.graph),
        .patience = SHARD_COPY_SECONDS};
    shard_reply answer;
    FG_TRY(shards_ask(self, shard, &asked, &answer));
    self->change.history = fg_field(&answer.document, "history");
    self->change.replies = fg_field(&answer.document, "replies");
    const fg_value *saved = fg_field(&answer.document, "messages");
    const fg_messages *messages = NULL;
    FG_TRY(saved ? fg_messages_restore(&self->context, saved, &messages) : FG_OK);
    change_messages(self, messages);
    return FG_OK;
}
