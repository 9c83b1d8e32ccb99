/* The path of a call through the service: see service.h. */
#include "service/idempotency.h"
#include "service/service.h"
#include "service/writes.h"

static bool reads_the_same(const call *self, const call *other) {
    return other->operation == self->operation && other->on_worker &&
           other->order == CALL_CARRY_ON && other->base.number == self->base.number &&
           other->base.messages == self->base.messages &&
           other->request.accept == self->request.accept &&
           fg_value_equal(&other->request.query, &self->request.query);
}

static void start_read(call *self) {
    if (!self->operation->shared || !service_follow(self, reads_the_same)) {
        call_run(self, call_answer, service_finish);
    }
}

static void start(call *self) {
    if (self->operation->kind == OPERATION_SERVICE) {
        call_run(self, call_answer, service_finish);
    } else if (self->operation->kind == OPERATION_READ) {
        start_read(self);
    } else if (self->request.idempotency_key) {
        idempotency_submit(self);
    } else {
        writes_submit(self);
    }
}

static fg_status admit(call *self) {
    service *owner = self->service;
    fg_error *error = &self->context.error;
    const bool on_graph = self->operation->kind != OPERATION_SERVICE;
    if (on_graph || !self->operation->essential) {
        FG_TRY(service_check_ready(owner, error));
    }
    if (!on_graph) {
        return FG_OK;
    }
    self->entry = registry_enter(&owner->registry, self->request.graph, error);
    if (!self->entry) {
        return error->status;
    }
    const revision *published = &self->entry->published;
    if (self->operation->kind == OPERATION_READ || !published->graph) {
        revision_assign(&self->base, published);
    }
    /* The first reply may be on record though the graph has since gone. */
    const bool may_be_repeat =
        operation_writes(self->operation) && self->request.idempotency_key && !self->request.async;
    if (!published->graph && !call_may_create(self) && !may_be_repeat) {
        return registry_refuse_missing(self->request.graph, error);
    }
    return FG_OK;
}

void service_submit(call *self) {
    self->active = true;
    TAILQ_INSERT_TAIL(&self->service->active, self, active_link);
    if ((self->status = admit(self)) != FG_OK) {
        service_finish(self);
    } else if (self->request.async && self->entry && !self->asker) {
        self->status = jobs_start(self);
        service_finish(self);
    } else {
        start(self);
    }
}

bool service_follow(call *self, bool (*alike)(const call *self, const call *other)) {
    call *other;
    TAILQ_FOREACH (other, &self->service->active, active_link) {
        if (other != self && other->entry == self->entry && !other->following &&
            alike(self, other)) {
            self->following = true;
            call_park(self, &other->followers);
            return true;
        }
    }
    return false;
}

/* A follower shares a read's reply. After a write, or a failure, it sees for itself. */
static void release_followers(call *leader) {
    const bool share = leader->operation->kind == OPERATION_READ && leader->status == FG_OK &&
                       leader->order == CALL_CARRY_ON;
    call *follower;
    while ((follower = TAILQ_FIRST(&leader->followers))) {
        call_unpark(follower);
        follower->following = false;
        if (share) {
            call_borrow_reply(follower, leader);
            leader->service->metrics.shared++;
            service_finish(follower);
        } else {
            start(follower);
        }
    }
}

void service_finish(call *self) {
    service *owner = self->service;
    graph_entry *entry = self->entry;
    TAILQ_REMOVE(&owner->active, self, active_link);
    self->active = false;
    self->entry = NULL;
    if (entry && entry->trainer == self) {
        entry->trainer = NULL;
    }
    release_followers(self);
    if (entry) {
        registry_leave(&owner->registry, entry);
    }
    self->on_finish(self);
}

void service_order(call *self, call_order order) {
    if (!self->active || order <= self->order) {
        return;
    }
    self->order = order;
    if (self->on_worker) {
        scheduler_expedite(self->service->scheduler, &self->task);
    } else if (self->queue && order == CALL_CANCEL) {
        call_unpark(self);
        self->status = call_check_wanted(self);
        service_finish(self);
    }
}

static void post_stored(store_call *done) {
    call *self = done->user;
    mailbox_post(&self->service->mailbox, &self->stored);
}

store_call service_store_call(call *self, void (*deliver)(letter *stored)) {
    self->stored.deliver = deliver;
    return (store_call){.done = post_stored, .user = self};
}
