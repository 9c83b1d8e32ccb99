#include "service/jobs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "service/events.h"
#include "service/service.h"
#include "service/timestamp.h"

void jobs_init(job_table *jobs) {
    *jobs = (job_table){.random = fg_random_seeded((uint64_t)timestamp_now())};
    TAILQ_INIT(&jobs->all);
}

void jobs_forget(job_table *jobs, job *finished) {
    TAILQ_REMOVE(&jobs->all, finished, link);
    jobs->count--;
    fg_release(finished->round);
    fg_deallocate(NULL, finished, sizeof *finished);
}

void jobs_free(job_table *jobs) {
    while (!TAILQ_EMPTY(&jobs->all)) {
        jobs_forget(jobs, TAILQ_FIRST(&jobs->all));
    }
}

static void end_job(job *running) {
    running->finished = true;
    running->ended = timestamp_now();
    running->round->service->jobs.unfinished--;
}

static void end_round(call *round) {
    job *running = round->owner;
    const bool passing = round->status == FG_BUSY || round->status == FG_OVERLOADED;
    const bool repeats = round->status == FG_OK ? round->continuous : round->later_round && passing;
    if (!repeats || running->stopping) {
        end_job(running);
    }
}

/* The round that would come next, not yet submitted. NULL if there is no memory. */
static call *new_round(job *running, call *asker) {
    call *round = call_new(asker->service);
    if (round) {
        call_address(round, asker->operation);
        round->asker = fg_retain(asker);
        round->request = asker->request;
        round->on_finish = end_round;
        round->owner = running;
    }
    return round;
}

static void run_round(job *running, call *round) {
    fg_release(running->round);
    running->round = round;
    running->rounds++;
    service_submit(round);
}

/* Whether a resting job has anything to do. */
static bool is_due(const job *resting) {
    const call *last = resting->round;
    const graph_entry *entry = registry_find(&last->service->registry, last->request.graph);
    return !last->converged || entry->tip.number != last->revision.number ||
           entry->tip.messages != last->revision.messages ||
           (last->snapshot.graph && last->snapshot.number != last->base.number);
}

static void continue_job(job *resting) {
    call *round = is_due(resting) ? new_round(resting, resting->round->asker) : NULL;
    if (round) {
        round->request.if_match = round->request.idempotency_key = NULL; /* of the first alone */
        round->later_round = true;
        call_progress(resting->round, &round->progress);
        run_round(resting, round);
    }
}

static bool has_expired(const job *finished) {
    const fg_budget *budget = finished->round->service->context.budget;
    return timestamp_now() - finished->ended > (int64_t)JOB_KEPT_SECONDS * 1000000 ||
           (finished->collected && fg_budget_used(budget) > fg_budget_limit(budget) / 2);
}

bool jobs_tick(job_table *jobs) {
    for (job *known = TAILQ_FIRST(&jobs->all), *next; known; known = next) {
        next = TAILQ_NEXT(known, link);
        if (known->finished && has_expired(known)) {
            jobs_forget(jobs, known);
        } else if (!known->finished && !known->round->active) {
            continue_job(known);
        }
    }
    return jobs->count > 0;
}

static fg_status make_room(job_table *jobs, size_t limit, fg_error *error) {
    if (jobs->unfinished >= limit) {
        return FG_FAIL(error, FG_OVERLOADED,
                       "%zu jobs are running, which is the limit; wait for one, or cancel one",
                       limit);
    }
    if (jobs->count >= limit) {
        job *oldest = TAILQ_FIRST(&jobs->all);
        while (!oldest->finished) {
            oldest = TAILQ_NEXT(oldest, link);
        }
        jobs_forget(jobs, oldest);
    }
    return FG_OK;
}

/* Answers first, so that a job never starts unless its client can be told of it. */
static fg_status accept_job(call *asker, const job *made) {
    const char *graph = asker->request.graph;
    asker->reply = (reply){
        .status = 202,
        .document = jobs_describe(made, &asker->arena),
        .location = fg_arena_printf(&asker->arena, "/v1/graphs/%s/jobs/%s", graph, made->id),
    };
    return call_encode(asker);
}

fg_status jobs_start(call *asker) {
    service *owner = asker->service;
    job_table *jobs = &owner->jobs;
    fg_error *error = &asker->context.error;
    FG_TRY(make_room(jobs, owner->limits.jobs, error));
    job *made = fg_allocate(NULL, sizeof *made, error);
    if (!made) {
        return error->status;
    }
    *made = (job){.round = new_round(made, asker), .rounds = 1, .started = timestamp_now()};
    (void)snprintf(made->id, sizeof made->id, "%016" PRIx64, fg_random_bits(&jobs->random));
    TAILQ_INSERT_TAIL(&jobs->all, made, link);
    jobs->count++;
    const fg_status status = made->round ? accept_job(asker, made)
                                         : FG_FAIL(error, FG_OVERLOADED, "no memory for a job");
    if (status != FG_OK) {
        jobs_forget(jobs, made);
        return status;
    }
    jobs->unfinished++;
    service_keep_time(owner);
    service_submit(made->round);
    return FG_OK;
}

void jobs_order(job *running, call_order order) {
    if (running->finished) {
        return;
    }
    running->stopping = true;
    if (running->round->active) {
        service_order(running->round, order);
    } else {
        end_job(running);
    }
}

void jobs_stop_all(job_table *jobs) {
    job *known;
    TAILQ_FOREACH (known, &jobs->all, link) {
        jobs_order(known, CALL_STOP);
    }
}

void jobs_end_rounds(job_table *jobs, const char *graph) {
    job *known;
    TAILQ_FOREACH (known, &jobs->all, link) {
        const call *round = known->round;
        if ((round->later_round || !round->active) && strcmp(round->request.graph, graph) == 0) {
            jobs_order(known, CALL_CANCEL);
        }
    }
}

bool jobs_visible(const job *known, const request *asked) {
    const call *round = known->round;
    return strcmp(round->request.graph, asked->graph) == 0 &&
           (operation_writes(round->operation) ||
            strcmp(round->request.grant.holder, asked->grant.holder) == 0);
}

static const char *state_of(const job *known) {
    if (!known->finished) {
        return "running";
    }
    const fg_status status = known->round->status;
    if (status == FG_OK) {
        return "done";
    }
    return status == FG_CANCELLED ? "cancelled" : "failed";
}

static fg_value copy_text(fg_arena *arena, const char *text) {
    return *text ? fg_text(fg_arena_text(arena, text, strlen(text))) : fg_null();
}

static fg_value describe_progress(call *round, fg_arena *arena) {
    fg_progress progress;
    call_progress(round, &progress);
    if (!progress.stage) {
        return fg_null();
    }
    fg_builder record = fg_build(arena, 5);
    fg_put(&record, "stage", fg_text(progress.stage));
    events_put_progress(&record, &progress);
    return fg_built_record(&record);
}

fg_value jobs_describe(const job *known, fg_arena *arena) {
    call *round = known->round;
    fg_builder record = fg_build(arena, 10);
    fg_put(&record, "id", copy_text(arena, known->id));
    fg_put(&record, "action", fg_text(round->operation->name));
    fg_put(&record, "actor", copy_text(arena, round->request.grant.holder));
    fg_put(&record, "state", fg_text(state_of(known)));
    fg_put(&record, "started", timestamp_text(arena, known->started));
    fg_put(&record, "ended", known->finished ? timestamp_text(arena, known->ended) : fg_null());
    fg_put(&record, "rounds", fg_number((double)known->rounds));
    fg_put(&record, "progress", describe_progress(round, arena));
    if (known->finished && round->status != FG_OK) {
        fg_put(&record, "code", fg_text(fg_status_code(round->status)));
        fg_put(&record, "detail", copy_text(arena, round->context.error.detail));
    }
    return fg_built_record(&record);
}
