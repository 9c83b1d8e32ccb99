/* One request, from its arrival to its reply.
 *
 * A route's handler turns the request into the reply. It is first tried on the loop with a small
 * allowance of work; if that runs out (FG_DEFERRED), all that it did is dropped and it runs again
 * on a worker. So a handler must touch nothing but its call: a write just describes its change,
 * through change.h, and the service commits and publishes it afterwards.
 *
 * A call is a shared object (base/memory.h). It belongs to the loop's thread, except while a worker
 * runs its handler or the store holds it. */
#ifndef SERVICE_CALL_H
#define SERVICE_CALL_H

#include <stdatomic.h>

#include "service/registry.h"
#include "service/request.h"

typedef struct call call;
typedef struct service service;

typedef fg_status call_handler(call *self);
typedef void call_step(call *self);

typedef enum {
    OPERATION_SERVICE, /* runs on the loop, with no graph pinned, and may use the service itself */
    OPERATION_READ,    /* sees the revision that was published when it arrived */
    OPERATION_WRITE,   /* takes its turn, and sees the outcome of the write before it */
    OPERATION_CREATE,  /* a write that does not need the graph to exist */
} operation_kind;

typedef struct {
    const char *name; /* as in api/openapi.yaml; for logs, metrics, history and events */
    operation_kind kind;
    call_handler *run;

    /* Makes a write a training: this long first part works on a snapshot, lets other writes pass,
     * and leaves its result in `prepared`. A graph has one training at a time. */
    call_handler *prepare;

    bool shared;    /* equal reads that overlap in time are worked out once */
    bool essential; /* is small, and must work when the memory budget is spent */
} operation;

static inline bool operation_writes(const operation *wanted) {
    return wanted->kind == OPERATION_WRITE || wanted->kind == OPERATION_CREATE;
}

/* What a write asks the service to commit. */
typedef struct {
    store_change kind;
    fg_value edit; /* null for a graph that no edit describes */
    unsigned flags;
    const char *source;                /* of a fork */
    const char *detail;                /* for the history */
    bool departs;                      /* for another shard */
    const fg_value *history, *replies; /* that come with a graph from another shard, or NULL */
} change;

typedef enum { CALL_CARRY_ON, CALL_STOP, CALL_CANCEL } call_order;

struct call {
    /* For handlers to read. */
    service *service;
    const operation *operation;
    request request;
    revision revision; /* follows the call's own change */
    double arrived;    /* on fg_clock */
    bool later_round;  /* of a continuous job */
    bool training;     /* another call is training this graph */

    /* For handlers to use. Each try starts with these afresh, but for `prepared`. */
    fg_context context;
    fg_arena arena;
    fg_builder fields; /* become the reply's document, unless the handler sets that or a body */
    reply reply;
    double free_energy; /* for events; NaN if none was found */
    bool continuous;    /* the job is to repeat this call until it is stopped */
    bool converged;     /* and need not, until the graph changes */
    void *prepared;

    /* The outcome. Unless it is FG_OK, context.error is the reply. */
    fg_status status;
    call_step *on_finish;
    void *owner;

    /* The rest is the service's own. First, what outlasts a try. */
    fg_arena head;        /* outside the budget: the request's texts */
    fg_arena upload;      /* the request's body */
    fg_arena parsed;      /* what was made of that */
    void *contents;       /* and its head */
    fg_arena kept;        /* what `prepare` made, or the reply that an idempotency key recalled */
    call *asker, *lender; /* unless NULL, these hold the request's memory and the reply's */
    graph_entry *entry;
    revision base; /* as pinned, before the call's change */

    /* A write: see writes.h. */
    revision snapshot;    /* what `prepare` worked on */
    uint64_t next_number; /* the revision that its change will take */
    uint64_t rollbacks;   /* the entry's count of them when its turn came */
    change change;
    store_write write; /* with no name until it is sent */
    letter stored;     /* comes when the store has answered */
    bool at_store;

    /* Its idempotency key, if it has one: see idempotency.h. */
    const char *key; /* within its graph and holder */
    const char *fingerprint;
    fg_value record; /* to be kept under the key */
    store_read recall;

    /* As call_run and call_offload were given them. */
    call_handler *stage;
    call_step *errand, *then;
    scheduler_task task;
    bool on_worker;
    _Atomic call_order order;

    pthread_mutex_t progress_lock;
    fg_progress progress; /* the latest; no stage until there is one */
    size_t reports;       /* how many there have been */
    size_t reports_told;  /* and had been when the graph's listeners were last told */

    struct call_queue followers; /* wait for this call, to share its reply or for its key */
    struct call_queue *queue;    /* the one that it waits in, if it may still leave that */
    TAILQ_ENTRY(call) link;      /* in that queue, or among its entry's settling writes */
    TAILQ_ENTRY(call) active_link;
    bool active; /* from service_submit to service_finish */
    bool following;
};

/* NULL if there is no memory. */
call *call_new(service *owner);

/* Sets the operation, and with it the budget. */
void call_address(call *self, const operation *wanted);

static inline bool call_may_create(const call *self) {
    return self->operation->kind == OPERATION_CREATE && !self->request.no_create;
}

/* Runs the stage, here or on a worker, and `then` on the loop with the outcome in self->status. */
void call_run(call *self, call_handler *stage, call_step *then);

/* Runs the errand on a worker, and `then` on the loop. */
void call_offload(call *self, call_step *errand, call_step *then);

/* For a handler whose body is not empty: fills in `contents`, of that size, with what `read` makes
 * of it in the arena. The first try that gets this far reads it, and later ones get the same. The
 * body is then gone, unless it has raw arrays, from which alone the contents may borrow. */
typedef fg_status body_reader(call *self, fg_arena *arena, void *contents);
fg_status call_read_body(call *self, body_reader *read, size_t size, void *contents);

/* The usual stage: the operation's handler and then call_encode. */
fg_status call_answer(call *self);

/* Gives the reply its body, in the form that the client accepts. */
fg_status call_encode(call *self);

/* For a handler that must block: fails as FG_DEFERRED on the loop. It then brackets each wait with
 * the other two, which let another call have the core meanwhile. */
fg_status call_leave_loop(call *self);
void call_begin_waiting(call *self);
void call_end_waiting(call *self);

/* For a handler: makes one of the store's reads, into the call's arena, and waits for it. */
fg_status call_read_store(call *self, void (*ask)(store *, store_read *), store_read *read);

/* Makes bytes that outlive the call, or come from its arena, the reply's body. */
fg_status call_send_bytes(call *self, const char *content_type, const void *bytes, size_t length);

/* Takes a finished call's reply, or its error, as this one's. */
void call_borrow_reply(call *self, call *finished);

/* From any thread. Returns how many reports there have been. */
size_t call_progress(call *self, fg_progress *latest);

/* Waits in a queue, which a cancellation may take the call out of. */
void call_park(call *self, struct call_queue *queue);
void call_unpark(call *self);

/* Fails as FG_CANCELLED if the call has been cancelled. */
fg_status call_check_wanted(call *self);

#endif
