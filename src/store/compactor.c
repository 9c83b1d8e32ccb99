#include "store/compactor.h"

#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "base/memory.h"
#include "store/entries.h"

/* So that a snapshot that does not fit is not forever filling the disk or the memory. */
enum { SECONDS_AFTER_FAILURE = 10 };

/* Of a snapshot, for each commit. */
enum { BATCH_BYTES = 8 * DOCUMENT_PIECE_BYTES };

typedef struct request {
    struct request *next;
    const fg_graph *graph;
    int64_t entry, spent;
    char name[];
} request;

struct compactor {
    store *journal;
    pthread_t thread;
    bool started;
    atomic_bool stopping;
    pthread_mutex_t lock; /* over the requests */
    pthread_cond_t changed;
    request *requests;
    char buffer[]; /* of BATCH_BYTES */
};

/* One snapshot, as a series of blocking calls to the journal. */
typedef struct {
    store_call call;
    compactor *worker;
    const request *wanted;
    bool due;
    int64_t pieces; /* their id */
    stored_document document;
} snapshot;

static void free_request(const compactor *worker, request *old) {
    fg_graph_release(old->graph);
    fg_deallocate(worker->journal->budget, old, sizeof *old + strlen(old->name) + 1);
}

/* It is not due if the write was rolled back, or the graph was since replaced or compacted. */
static fg_status check_due(store *journal, snapshot *job) {
    int64_t due = 0;
    FG_TRY(db_integers(&journal->db,
                       "SELECT 1 FROM graphs, entries WHERE name = ? AND allowed < ? AND id = ?",
                       DB_WITH(db_text(job->wanted->name), db_integer(job->wanted->spent),
                               db_id(job->wanted->entry)),
                       &due));
    job->due = due;
    return FG_OK;
}

static fg_status run_begin(store *journal, store_call *call) {
    snapshot *job = (snapshot *)call;
    job->pieces = ++journal->last_id;
    return check_due(journal, job);
}

static fg_status run_batch(store *journal, store_call *call) {
    const snapshot *job = (snapshot *)call;
    return document_keep_pieces(&journal->db, job->pieces, job->worker->buffer, BATCH_BYTES);
}

static fg_status run_abandon(store *journal, store_call *call) {
    journal->freed_pages = true;
    return db_run(&journal->db, "DELETE FROM pieces WHERE document = ?",
                  DB_WITH(db_id(((snapshot *)call)->pieces)));
}

static fg_status run_finish(store *journal, store_call *call) {
    snapshot *job = (snapshot *)call;
    FG_TRY(check_due(journal, job));
    if (!job->due) {
        return run_abandon(journal, call);
    }
    FG_TRY(entry_make_root(journal, job->wanted->entry, &job->document));
    const int64_t allowed = job->wanted->spent + entry_allowance(job->document.size);
    return db_run(&journal->db, "UPDATE graphs SET allowed = ? WHERE name = ?",
                  DB_WITH(db_integer(allowed), db_text(job->wanted->name)));
}

static fg_status ask_journal(snapshot *job, store_method *method) {
    journal_call(job->worker->journal, method, &job->call);
    return job->call.error.status;
}

static bool carry_on(void *worker) {
    return !atomic_load(&((compactor *)worker)->stopping);
}

/* The pieces are those in the buffer. */
static fg_status keep_batch(void *user, int64_t id, const char *bytes, size_t length) {
    (void)id, (void)bytes, (void)length;
    snapshot *job = user;
    return carry_on(job->worker) ? ask_journal(job, run_batch) : FG_CANCELLED;
}

static fg_status write_snapshot(snapshot *job) {
    fg_context context;
    fg_context_init(&context);
    context.budget = job->worker->journal->budget;
    context.monitor = (fg_monitor){.carry_on = carry_on, .user = job->worker};
    fg_arena arena;
    fg_arena_init(&arena, &context);
    fg_value contents;
    fg_status status = fg_graph_export_packed(&context, job->wanted->graph, &arena, &contents);
    if (status == FG_OK) {
        const document_writer writer = {job->worker->buffer, BATCH_BYTES, job->pieces, keep_batch,
                                        job};
        status = document_write(&writer, &contents, &job->document, &context.error);
    }
    fg_arena_free(&arena);
    return status == FG_OK ? ask_journal(job, run_finish) : status;
}

static fg_status take_snapshot(compactor *worker, const request *wanted) {
    snapshot job = {.worker = worker, .wanted = wanted};
    FG_TRY(ask_journal(&job, run_begin));
    const fg_status status = job.due ? write_snapshot(&job) : FG_OK;
    if (status != FG_OK) {
        ask_journal(&job, run_abandon);
    }
    return status;
}

/* NULL when it is time to stop. */
static request *await_request(compactor *worker, time_t pause) {
    const struct timespec resume = {.tv_sec = time(NULL) + pause};
    pthread_mutex_lock(&worker->lock);
    while (pause > 0 && carry_on(worker) &&
           pthread_cond_timedwait(&worker->changed, &worker->lock, &resume) == 0) {
    }
    while (carry_on(worker) && !worker->requests) {
        pthread_cond_wait(&worker->changed, &worker->lock);
    }
    request *next = carry_on(worker) ? worker->requests : NULL;
    if (next) {
        worker->requests = next->next;
    }
    pthread_mutex_unlock(&worker->lock);
    return next;
}

static void *serve(void *user) {
    compactor *worker = user;
    time_t pause = 0;
    for (request *next; (next = await_request(worker, pause));) {
        pause = take_snapshot(worker, next) == FG_OK ? 0 : SECONDS_AFTER_FAILURE;
        free_request(worker, next);
    }
    return NULL;
}

void compactor_request(compactor *worker, const char *name, int64_t entry, int64_t spent,
                       const fg_graph *graph) {
    fg_error ignored;
    const size_t name_size = strlen(name) + 1;
    request *added = fg_allocate(worker->journal->budget, sizeof *added + name_size, &ignored);
    if (!added) {
        return;
    }
    *added = (request){.graph = fg_graph_retain(graph), .entry = entry, .spent = spent};
    memcpy(added->name, name, name_size);

    pthread_mutex_lock(&worker->lock);
    request **link = &worker->requests;
    while (*link && strcmp((*link)->name, name) != 0) {
        link = &(*link)->next;
    }
    request *replaced = *link;
    added->next = replaced ? replaced->next : NULL;
    *link = added;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    if (replaced) {
        free_request(worker, replaced);
    }
}

compactor *compactor_new(store *journal, fg_error *error) {
    compactor *worker = fg_allocate(NULL, sizeof *worker + BATCH_BYTES, error);
    if (worker) {
        *worker = (compactor){.journal = journal,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    }
    return worker;
}

fg_status compactor_start(compactor *worker, fg_error *error) {
    worker->started = pthread_create(&worker->thread, NULL, serve, worker) == 0;
    return worker->started ? FG_OK : FG_FAIL(error, FG_OVERLOADED, "cannot start a thread");
}

void compactor_stop(compactor *worker) {
    if (worker && worker->started) {
        pthread_mutex_lock(&worker->lock);
        atomic_store(&worker->stopping, true);
        pthread_cond_signal(&worker->changed);
        pthread_mutex_unlock(&worker->lock);
        pthread_join(worker->thread, NULL);
    }
}

void compactor_free(compactor *worker) {
    while (worker && worker->requests) {
        request *old = worker->requests;
        worker->requests = old->next;
        free_request(worker, old);
    }
    fg_deallocate(NULL, worker, sizeof *worker + BATCH_BYTES);
}
