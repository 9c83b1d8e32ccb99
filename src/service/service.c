/* Opening and closing the service, and its clock. The path of a call is in dispatch.c. */
#include "service/service.h"

#include "base/memory.h"
#include "service/events.h"

enum { TICK_MILLISECONDS = 50, PLANS_SHARE_OF_MEMORY = 8 };

void service_tell_progress(call *self) {
    event news = {.action = self->operation->name};
    const size_t reports = call_progress(self, &news.progress);
    if (reports != self->reports_told) {
        self->reports_told = reports;
        news.type = news.progress.stage;
        news.revision = self->base.number;
        events_publish(self->entry, &news);
    }
}

static void tick(uv_timer_t *clock) {
    service *self = clock->data;
    call *active;
    TAILQ_FOREACH (active, &self->active, active_link) {
        if (active->on_worker && operation_writes(active->operation)) {
            service_tell_progress(active);
        }
    }
    if (!jobs_tick(&self->jobs) && TAILQ_EMPTY(&self->active)) {
        uv_timer_stop(clock);
    }
}

void service_keep_time(service *self) {
    if (!uv_is_active((uv_handle_t *)&self->clock)) {
        uv_timer_start(&self->clock, tick, TICK_MILLISECONDS, TICK_MILLISECONDS);
    }
}

static fg_status restore(void *user, const store_graph *stored) {
    service *self = user;
    graph_entry *entry = registry_enter(&self->registry, stored->name, &self->context.error);
    if (!entry) {
        return self->context.error.status;
    }
    const revision state = {stored->revision, stored->graph, stored->messages, stored->place};
    registry_set_tip(&self->registry, entry, &state);
    registry_publish(&self->registry, entry, &state);
    registry_leave(&self->registry, entry);
    return FG_OK;
}

static fg_status start(service *self, uv_loop_t *loop, const service_settings *settings) {
    fg_context *shared = &self->context;
    FG_TRY(shards_open(shared, settings->shards, settings->shard_url, &self->shards));
    const int threads = (int)self->limits.threads;
    shared->budget = fg_budget_new(self->limits.memory);
    shared->cache = fg_cache_new(self->limits.memory / PLANS_SHARE_OF_MEMORY);
    shared->pool = fg_pool_new(threads - 1); /* a caller works too */
    if (!shared->budget || !shared->cache || !shared->pool || !mailbox_open(&self->mailbox, loop) ||
        !(self->scheduler = scheduler_new(threads, &self->mailbox))) {
        return FG_FAIL(&shared->error, FG_OVERLOADED, "cannot get the memory or threads to start");
    }
    return store_open(shared, settings->folder, restore, self, &self->store);
}

fg_status service_open(service *self, uv_loop_t *loop, const service_settings *settings,
                       fg_error *error) {
    *self = (service){.limits = settings->limits, .clock.data = self};
    fg_context_init(&self->context);
    self->context.isa = settings->isa;
    registry_init(&self->registry);
    TAILQ_INIT(&self->active);
    jobs_init(&self->jobs);
    uv_timer_init(loop, &self->clock);
    const fg_status status = start(self, loop, settings);
    *error = self->context.error;
    return status;
}

fg_status service_check_ready(const service *self, fg_error *error) {
    return self->draining ? FG_FAIL(error, FG_OVERLOADED, "the server is shutting down; try again")
                          : FG_OK;
}

/* The first active call that has not had this order yet. */
static call *first_uninstructed(service *self, call_order order) {
    call *active;
    TAILQ_FOREACH (active, &self->active, active_link) {
        if (active->order < order) {
            break;
        }
    }
    return active;
}

void service_drain(service *self, call_order order) {
    self->draining = true;
    jobs_stop_all(&self->jobs);
    for (call *next; (next = first_uninstructed(self, order));) { /* an order may end any call */
        service_order(next, order);
    }
}

void service_close(service *self) {
    jobs_free(&self->jobs);
    if (self->store) {
        store_close(self->store);
    }
    scheduler_free(self->scheduler);
    mailbox_close(&self->mailbox);
    close_if_open(&self->clock);
}

void service_free(service *self) {
    registry_free(&self->registry);
    shards_close(&self->shards);
    fg_cache_free(self->context.cache);
    fg_pool_free(self->context.pool);
    fg_budget_free(self->context.budget);
}
