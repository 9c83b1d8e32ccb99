/* The graphs of one server and the calls under way on them, apart from HTTP. For the loop's thread.
 *
 *     service_submit --+-- a service's own route, or a read ---------------+-- service_finish
 *                      +-- a write: idempotency.h, writes.h, the store ----+
 *                      +-- an asynchronous call: jobs.h submits a copy ----+
 */
#ifndef SERVICE_SERVICE_H
#define SERVICE_SERVICE_H

#include "service/call.h"
#include "service/jobs.h"
#include "service/metrics.h"
#include "service/shards.h"

typedef struct {
    size_t threads, memory, graphs, jobs;
} service_limits;

typedef struct {
    const char *folder; /* NULL to keep the graphs in memory alone */
    service_limits limits;
    fg_isa isa;
    const char *shards, *shard_url; /* as shards_open takes them */
} service_settings;

struct service {
    service_limits limits;
    fg_context context; /* what each call's starts as */
    store *store;
    shard_list shards;
    registry registry;
    mailbox mailbox;
    scheduler *scheduler;
    scheduler_share share; /* of calls that have no graph */
    struct call_queue active;
    job_table jobs;
    metrics metrics;
    uv_timer_t clock; /* ticks while there is progress to tell of, or a job to look after */
    bool draining;
};

/* Loads the graphs. Whatever the outcome, end with service_close, a last run of the loop, and
 * service_free. */
fg_status service_open(service *self, uv_loop_t *loop, const service_settings *settings,
                       fg_error *error);

/* Fails as FG_OVERLOADED once the service is draining. */
fg_status service_check_ready(const service *self, fg_error *error);

/* Refuses further calls, and passes the order to those under way. */
void service_drain(service *self, call_order order);

/* No call may be active. Both accept a zeroed service. */
void service_close(service *self);
void service_free(service *self);

/* Carries out a call that has its operation and request. Its on_finish runs exactly once, perhaps
 * before this returns; the caller keeps a reference until then. */
void service_submit(call *self);

/* CALL_STOP makes an iteration return its best so far. CALL_CANCEL makes the call fail and change
 * nothing, unless the store already has it. Either may finish the call before returning. */
void service_order(call *self, call_order order);

/* The rest is for the service's own modules. */

void service_finish(call *self);

/* If an active call on the same graph is `alike`, makes this one wait for it, and returns true. */
bool service_follow(call *self, bool (*alike)(const call *self, const call *other));

/* The head of a call to the store, after which `deliver` gets self->stored on the loop. */
store_call service_store_call(call *self, void (*deliver)(letter *stored));

/* Tells the graph's listeners how far a write has come, if that is news. */
void service_tell_progress(call *self);

/* Starts the clock if it has stopped. */
void service_keep_time(service *self);

#endif
