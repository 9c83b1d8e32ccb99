#include "service/writes.h"

#include <assert.h>

#include "service/change.h"
#include "service/events.h"
#include "service/idempotency.h"
#include "service/service.h"

static void advance(graph_entry *entry);

static bool changes_graph(const call *self) {
    return self->change.kind != STORE_NO_CHANGE;
}

static bool changes_messages(const call *self) {
    return self->revision.messages != self->base.messages;
}

static bool drops_graph(const call *self) {
    return self->base.graph && changes_graph(self) && self->change.kind != STORE_EDIT;
}

/* Freeing a graph takes time that follows its size. */
static void free_old_graph(call *self) {
    revision_clear(&self->base);
}

static void publish(call *self) {
    graph_entry *entry = self->entry;
    self->revision.place = changes_graph(self) ? self->write.place : entry->published.place;
    registry_publish(&self->service->registry, entry, &self->revision);
    service_tell_progress(self);
    if (self->change.departs) {
        events_drop_listeners(entry);
    } else if (changes_graph(self)) {
        const event made = events_about(&self->revision, self->operation->name, self->free_energy);
        events_publish(entry, &made);
    }
}

/* The outcome of a write whose handler succeeded, now that all before it have theirs. */
static fg_status judge(call *self) {
    graph_entry *entry = self->entry;
    const bool outdated = self->rollbacks != entry->rollbacks;
    if (!self->write.name) {
        return outdated ? FG_FAIL(&self->context.error, FG_STORAGE,
                                  "an earlier write that this one relied on could not be stored")
                        : FG_OK;
    }
    if (self->write.call.error.status == FG_OK) {
        return FG_OK;
    }
    if (!outdated && (changes_graph(self) || TAILQ_EMPTY(&entry->settling))) {
        entry->rollbacks++;
        registry_set_tip(&self->service->registry, entry, &entry->published);
    }
    self->context.error = self->write.call.error;
    return self->context.error.status;
}

/* Answers the writes at the front that wait for nothing more. Refusals wait their turn too, so a
 * client that is told of a conflict can at once read what it conflicted with. */
static void settle(graph_entry *entry) {
    call *first;
    while ((first = TAILQ_FIRST(&entry->settling)) && !first->at_store) {
        TAILQ_REMOVE(&entry->settling, first, link);
        if (first->status == FG_OK && (first->status = judge(first)) == FG_OK) {
            publish(first);
        }
        if (first->status == FG_OK && drops_graph(first)) {
            call_offload(first, free_old_graph, service_finish);
        } else {
            service_finish(first);
        }
    }
}

/* Runs a step of the queue's work and then serves the queue, keeping the entry alive meanwhile. */
static void with_entry(call *self, call_step *step) {
    registry *all = &self->service->registry;
    graph_entry *entry = self->entry;
    entry->users++;
    step(self);
    advance(entry);
    registry_leave(all, entry);
}

static void note_stored(call *self) {
    self->at_store = false;
    if (self->entry->writer == self) {
        self->entry->writer = NULL;
    }
}

static void on_stored(letter *stored) {
    with_entry(OWNER_OF(stored, call, stored), note_stored);
}

static void send_to_store(call *self) {
    const change *made = &self->change;
    const char *holder = self->request.grant.holder;
    self->write = (store_write){
        .call = service_store_call(self, on_stored),
        .change = made->kind,
        .name = self->entry->name,
        .base = self->base.number,
        .revision = self->revision.number,
        .graph = self->revision.graph,
        .edit = made->edit.kind == FG_NULL ? NULL : &made->edit,
        .flags = made->flags,
        .source = made->source,
        .source_place = self->revision.place,
        .sets_messages = changes_messages(self),
        .messages = self->revision.messages,
        .actor = *holder ? holder : NULL,
        .action = self->operation->name,
        .detail = made->detail,
        .key = self->key,
        .reply = &self->record,
        .history = made->history,
        .replies = made->replies,
    };
    self->at_store = true;
    store_submit(self->service->store, &self->write);
}

static fg_status commit(call *self) {
    service *owner = self->service;
    graph_entry *entry = self->entry;
    const bool adds_graph = self->revision.graph && !self->base.graph;
    if (adds_graph && owner->registry.graphs >= owner->limits.graphs) {
        return FG_FAIL(
            &self->context.error, FG_TOO_EXPENSIVE,
            "the server holds its limit of %zu graphs; delete one, or raise --max-graphs",
            owner->limits.graphs);
    }
    registry_set_tip(&owner->registry, entry, &self->revision);
    if (entry->trainer && drops_graph(self)) {
        service_order(entry->trainer, CALL_CANCEL);
    }
    if (drops_graph(self)) {
        jobs_end_rounds(&owner->jobs, entry->name);
    }
    if (changes_graph(self) || changes_messages(self) || self->key) {
        send_to_store(self);
    }
    if (changes_messages(self) && !changes_graph(self)) {
        entry->writer = self; /* with no revision, the store could not refuse what builds on it */
    }
    return FG_OK;
}

static void end_turn(call *self) {
    graph_entry *entry = self->entry;
    entry->writer = NULL;
    if (self->status == FG_OK) {
        self->status = call_check_wanted(self); /* the last moment at which it can be cancelled */
    }
    if (self->status == FG_OK && self->rollbacks != entry->rollbacks) {
        call_park(self, &entry->waiting); /* the tip that it built on was given up */
        return;
    }
    if (self->status == FG_OK) {
        self->status = commit(self);
    }
    TAILQ_INSERT_TAIL(&entry->settling, self, link);
}

static void on_applied(call *self) {
    with_entry(self, end_turn);
}

static void on_prepared(call *self) {
    if (self->status != FG_OK) {
        service_finish(self);
        return;
    }
    fg_arena_free(&self->kept);
    self->kept = self->arena;
    fg_arena_init(&self->arena, &self->context);
    revision_assign(&self->snapshot, &self->base);
    writes_submit(self);
}

static fg_status prepare(call *self) {
    FG_TRY(idempotency_take_fingerprint(self));
    return self->operation->prepare(self);
}

static fg_status apply(call *self) {
    FG_TRY(idempotency_take_fingerprint(self));
    FG_TRY(call_answer(self));
    return self->key ? idempotency_seal(self) : FG_OK;
}

static fg_status check_turn(call *self) {
    fg_error *error = &self->context.error;
    const char *name = self->entry->name;
    const char *if_match = self->request.if_match;
    FG_TRY(call_check_wanted(self));
    if (!self->base.graph && !call_may_create(self)) {
        return registry_refuse_missing(name, error);
    }
    if (if_match && !self->base.graph) {
        return FG_FAIL(error, FG_STALE_REVISION, "If-Match was given, but \"%s\" does not exist",
                       name);
    }
    if (if_match && !if_match_holds(if_match, self->base.number)) {
        return FG_FAIL(error, FG_STALE_REVISION,
                       "\"%s\" is at revision %llu, which If-Match does not name; read it again",
                       name, (unsigned long long)self->base.number);
    }
    return self->operation->prepare ? change_check_not_training(self) : FG_OK;
}

static void take_turn(call *self) {
    graph_entry *entry = self->entry;
    revision_assign(&self->base, &entry->tip);
    self->next_number = entry->issued + 1;
    self->rollbacks = entry->rollbacks;
    self->training = entry->trainer && entry->trainer != self;
    self->write.name = NULL;
    if ((self->status = check_turn(self)) != FG_OK) {
        end_turn(self);
    } else if (self->operation->prepare && !entry->trainer) {
        entry->trainer = self;
        call_run(self, prepare, on_prepared);
    } else {
        entry->writer = self;
        call_run(self, apply, on_applied);
    }
}

static void advance(graph_entry *entry) {
    if (entry->advancing) {
        return;
    }
    entry->advancing = true;
    settle(entry);
    call *next;
    while (!entry->writer && (next = TAILQ_FIRST(&entry->waiting))) {
        call_unpark(next);
        take_turn(next);
        settle(entry);
    }
    entry->advancing = false;
}

static void line_up(call *self) {
    call_park(self, &self->entry->waiting);
}

void writes_submit(call *self) {
    assert(self->entry);
    with_entry(self, line_up);
}
