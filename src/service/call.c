#include "service/call.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "service/service.h"

/* The work, in rough nanoseconds, that a call may do on the loop. Going to a worker and back costs
 * a tenth of this, and it is as long as a small call should wait behind each other one. */
static const double INLINE_ALLOWANCE = 300e3;

enum { USUAL_FIELDS = 8 };

static void finish_call(void *object) {
    call *self = object;
    fg_arena_free(&self->arena);
    fg_arena_free(&self->kept);
    fg_arena_free(&self->upload);
    fg_arena_free(&self->parsed);
    fg_arena_free(&self->head);
    revision_clear(&self->revision);
    revision_clear(&self->base);
    revision_clear(&self->snapshot);
    fg_release(self->lender);
    fg_release(self->asker);
    pthread_mutex_destroy(&self->progress_lock);
}

static bool carry_on(void *user) {
    call *self = user;
    if (self->on_worker && self->order != CALL_CANCEL) {
        scheduler_yield(self->service->scheduler, &self->task);
    }
    if (self->order == CALL_STOP) {
        self->context.deadline = 0;
    }
    return self->order != CALL_CANCEL;
}

static void note_progress(void *user, const fg_progress *progress) {
    call *self = user;
    pthread_mutex_lock(&self->progress_lock);
    self->progress = *progress;
    self->reports++;
    pthread_mutex_unlock(&self->progress_lock);
}

size_t call_progress(call *self, fg_progress *latest) {
    pthread_mutex_lock(&self->progress_lock);
    *latest = self->progress;
    const size_t reports = self->reports;
    pthread_mutex_unlock(&self->progress_lock);
    return reports;
}

call *call_new(service *owner) {
    fg_context unbudgeted = owner->context;
    unbudgeted.budget = NULL;
    call *self = fg_shared_new(&unbudgeted, sizeof *self, finish_call);
    if (!self) {
        return NULL;
    }
    self->service = owner;
    self->arrived = fg_clock();
    self->context = unbudgeted;
    self->context.monitor = (fg_monitor){carry_on, note_progress, self};
    self->progress_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    fg_arena_init(&self->head, &self->context);
    TAILQ_INIT(&self->followers);
    return self;
}

void call_address(call *self, const operation *wanted) {
    self->operation = wanted;
    self->context.budget = self->service->context.budget;
    fg_arena_init(&self->upload, &self->context);
    if (wanted->essential) {
        self->context.budget = NULL;
    }
    fg_arena_init(&self->arena, &self->context);
    fg_arena_init(&self->kept, &self->context);
    fg_arena_init(&self->parsed, &self->context);
}

fg_status call_check_wanted(call *self) {
    if (self->order == CALL_CANCEL) {
        return FG_FAIL(&self->context.error, FG_CANCELLED,
                       "the call was cancelled, and changed nothing");
    }
    return FG_OK;
}

static fg_status try_stage(call *self, double allowance) {
    fg_arena_free(&self->arena);
    revision_assign(&self->revision, &self->base);
    self->context.allowance = allowance;
    self->context.deadline = self->order == CALL_STOP ? 0 : INFINITY;
    self->reply = (reply){.status = 200};
    self->change = (change){.kind = STORE_NO_CHANGE};
    self->free_energy = NAN;
    self->fields = fg_build(&self->arena, USUAL_FIELDS);
    FG_TRY(self->arena.status);
    FG_TRY(call_check_wanted(self));
    return self->stage(self);
}

static void leave_worker(letter *finished) {
    call *self = OWNER_OF(finished, call, task.finished);
    self->on_worker = false;
    self->then(self);
}

static void run_on_worker(scheduler_task *task) {
    call *self = OWNER_OF(task, call, task);
    self->errand(self);
}

void call_offload(call *self, call_step *errand, call_step *then) {
    service *owner = self->service;
    self->errand = errand;
    self->then = then;
    self->on_worker = true;
    self->task = (scheduler_task){.run = run_on_worker,
                                  .finished.deliver = leave_worker,
                                  .share = self->entry ? &self->entry->share : &owner->share};
    scheduler_submit(owner->scheduler, &self->task);
    service_keep_time(owner);
}

static void try_unbounded(call *self) {
    self->status = try_stage(self, INFINITY);
    if (self->status == FG_OK) { /* a training that is cancelled still returns its best */
        self->status = call_check_wanted(self);
    }
}

void call_run(call *self, call_handler *stage, call_step *then) {
    self->stage = stage;
    const bool bounded = self->operation->kind == OPERATION_SERVICE;
    self->status = try_stage(self, bounded ? INFINITY : INLINE_ALLOWANCE);
    if (self->status == FG_DEFERRED) {
        self->service->metrics.deferred++;
        self->progress = (fg_progress){0}; /* it was made by the try that has been dropped */
        self->reports = self->reports_told;
        call_offload(self, try_unbounded, then);
    } else {
        then(self);
    }
}

fg_status call_read_body(call *self, body_reader *read, size_t size, void *contents) {
    if (self->request.body) {
        fg_arena_free(&self->parsed);
        self->contents = fg_arena_take(&self->parsed, 1, size);
        FG_TRY(self->parsed.status);
        FG_TRY(read(self, &self->parsed, self->contents));
        self->request.body = NULL;
        if (self->request.json_length == 0) {
            fg_arena_free(&self->upload);
        }
    }
    memcpy(contents, self->contents, size);
    return FG_OK;
}

fg_status call_encode(call *self) {
    reply *out = &self->reply;
    FG_TRY(self->arena.status);
    if (out->document.kind == FG_NULL && self->fields.length > 0) {
        out->document = fg_built_record(&self->fields);
    }
    if (out->content_type || out->document.kind == FG_NULL) {
        return FG_OK;
    }
    out->binary = self->request.accept == ACCEPT_BINARY;
    out->content_type = out->binary ? "application/octet-stream" : "application/json";
    return (out->binary ? wire_write_binary : wire_write_json)(&self->context, &out->document,
                                                               &self->arena, &out->body);
}

fg_status call_answer(call *self) {
    FG_TRY(self->operation->run(self));
    if (self->revision.graph) {
        self->reply.revision = self->revision.number;
    }
    return call_encode(self);
}

fg_status call_leave_loop(call *self) {
    if (self->on_worker) {
        return FG_OK;
    }
    FG_TRY(service_check_ready(self->service, &self->context.error));
    return FG_FAIL(&self->context.error, FG_DEFERRED, "this call needs a worker");
}

void call_begin_waiting(call *self) {
    scheduler_step_aside(self->service->scheduler, &self->task);
}

void call_end_waiting(call *self) {
    scheduler_rejoin(self->service->scheduler, &self->task);
}

fg_status call_read_store(call *self, void (*ask)(store *, store_read *), store_read *read) {
    FG_TRY(call_leave_loop(self));
    read->arena = &self->arena;
    call_begin_waiting(self);
    ask(self->service->store, read);
    call_end_waiting(self);
    if (read->call.error.status != FG_OK) {
        self->context.error = read->call.error;
    }
    return read->call.error.status;
}

fg_status call_send_bytes(call *self, const char *content_type, const void *bytes, size_t length) {
    const wire_segment *whole =
        fg_arena_copy(&self->arena, &(wire_segment){bytes, length}, 1, sizeof *whole);
    self->reply.content_type = content_type;
    self->reply.body = (wire_body){.segments = whole, .count = 1, .length = length};
    return self->arena.status;
}

void call_borrow_reply(call *self, call *finished) {
    self->lender = fg_retain(finished);
    self->status = finished->status;
    self->context.error = finished->context.error;
    self->reply = finished->reply;
}

void call_park(call *self, struct call_queue *queue) {
    self->queue = queue;
    TAILQ_INSERT_TAIL(queue, self, link);
}

void call_unpark(call *self) {
    TAILQ_REMOVE(self->queue, self, link);
    self->queue = NULL;
}
