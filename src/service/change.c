#include "service/change.h"

#include <string.h>

#include "base/memory.h"
#include "base/packing.h"
#include "service/service.h"

enum { NAMES_IN_DETAIL = 3 };

/* The first few names that one field of an edit mentions: `data rain, wet and 3 more`. */
static const char *summarise_field(fg_arena *arena, const char *key, const fg_value *value) {
    fg_value start;
    if (fg_first_batch(value, arena, &start) != FG_OK) {
        return NULL;
    }
    const bool keyed = value->kind == FG_RECORD && !fg_field(value, "type");
    const size_t count = keyed || value->kind == FG_PACKED ? value->length : fg_length(value);
    const char *text = key;
    size_t shown = 0;
    for (; text && shown < fg_min_size(count, NAMES_IN_DETAIL); shown++) {
        const fg_value item = keyed ? fg_text(value->keys[shown]) : fg_item(&start, shown);
        const fg_value *name = item.kind == FG_RECORD ? fg_field(&item, "name") : &item;
        if (!name || name->kind != FG_TEXT || strlen(name->text) > FG_MAX_NAME) {
            break;
        }
        text = fg_arena_printf(arena, "%s%s %s", text, shown > 0 ? "," : "", name->text);
    }
    if (text && shown < count) {
        text =
            fg_arena_printf(arena, shown > 0 ? "%s and %zu more" : "%s (%zu)", text, count - shown);
    }
    return text;
}

static const char *summarise(fg_arena *arena, const fg_value *edit) {
    const char *text = NULL;
    for (size_t i = 0; i < edit->length; i++) {
        const char *part = summarise_field(arena, edit->keys[i], &edit->items[i]);
        text = text && part ? fg_arena_printf(arena, "%s; %s", text, part) : part;
    }
    return text;
}

/* Takes over the reference to the graph. */
static void move_on(call *self, change made, const fg_graph *graph) {
    if (made.kind != STORE_EDIT) {
        change_messages(self, NULL);
    }
    revision_set_graph(&self->revision, graph);
    self->revision.number = self->next_number;
    self->change = made;
}

static fg_status apply(call *self, store_change kind, const fg_value *edit, unsigned flags,
                       fg_builder *names) {
    const fg_graph *base = kind == STORE_EDIT ? self->revision.graph : NULL;
    const fg_graph *edited;
    FG_TRY(fg_graph_edit_naming(&self->context, base, edit, flags, names, &edited));
    if (edited == base) {
        fg_graph_release(edited);
        return FG_OK;
    }
    const char *detail = summarise(&self->arena, edit);
    move_on(self, (change){.kind = kind, .edit = *edit, .flags = flags, .detail = detail}, edited);
    return self->arena.status;
}

fg_status change_edit(call *self, const fg_value *edit, unsigned flags) {
    return apply(self, STORE_EDIT, edit, flags, NULL);
}

fg_status change_edit_naming(call *self, const fg_value *edit, unsigned flags, fg_builder *names) {
    return apply(self, STORE_EDIT, edit, flags, names);
}

fg_status change_create(call *self, const fg_value *edit) {
    return apply(self, STORE_CREATE, edit, 0, NULL);
}

void change_adopt(call *self, const fg_graph *graph, const char *detail) {
    move_on(self, (change){.kind = STORE_CREATE, .detail = detail}, graph);
}

/* *remote says that it is a copy from another shard, and so has no place in this one's store. */
static fg_status pin(call *self, const char *name, revision *pinned, bool *remote) {
    fg_error *error = &self->context.error;
    FG_TRY(grant_check(&self->request.grant, name, false, error));
    *remote = registry_pin(&self->service->registry, name, pinned, error) != FG_OK;
    return *remote ? shards_fetch(self, name, pinned) : FG_OK;
}

fg_status change_pin_operand(call *self, const char *name, revision *pinned) {
    bool remote;
    return pin(self, name, pinned, &remote);
}

fg_status change_take_operand(call *self, const char *name, const fg_graph **graph) {
    revision pinned = {0};
    FG_TRY(change_pin_operand(self, name, &pinned));
    *graph = fg_graph_retain(pinned.graph);
    revision_clear(&pinned);
    return FG_OK;
}

fg_status change_fork(call *self, const char *source) {
    revision pinned = {0};
    bool remote;
    FG_TRY(pin(self, source, &pinned, &remote));
    const char *detail = fg_arena_printf(&self->arena, "fork of %s at revision %llu", source,
                                         (unsigned long long)pinned.number);
    move_on(
        self,
        (change){.kind = remote ? STORE_CREATE : STORE_FORK, .source = source, .detail = detail},
        fg_graph_retain(pinned.graph));
    self->revision.place = pinned.place;
    revision_clear(&pinned);
    return self->arena.status;
}

void change_delete(call *self) {
    move_on(self, (change){.kind = STORE_DELETE}, NULL);
}

void change_depart(call *self, const char *shard) {
    const char *detail = fg_arena_printf(&self->arena, "to %s", shard);
    move_on(self, (change){.kind = STORE_DELETE, .detail = detail, .departs = true}, NULL);
}

void change_start_at(call *self, uint64_t least) {
    self->next_number = least > self->next_number ? least : self->next_number;
}

void change_messages(call *self, const fg_messages *messages) {
    fg_messages_release(self->revision.messages);
    self->revision.messages = messages;
}

fg_status change_check_not_training(call *self) {
    if (self->training) {
        return FG_FAIL(&self->context.error, FG_BUSY,
                       "\"%s\" is training; wait for that to end, or stop it (see its jobs)",
                       self->request.graph);
    }
    return FG_OK;
}
