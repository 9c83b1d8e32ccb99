#include "store/journal.h"

#include <time.h>

#include "base/memory.h"

enum {
    CHECKPOINT_PAGES = 2000,
    LEAST_PADDED_PAGES = 64,
    SLACK_PAGES = 1024, /* free pages that are not worth giving back */
};

static int64_t unix_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Takes the place of SQLite's own hook, which would checkpoint before the writers are told. */
static int note_log_size(void *journal, sqlite3 *connection, const char *name, int pages) {
    (void)connection;
    (void)name;
    ((store *)journal)->log_pages = (size_t)pages;
    return SQLITE_OK;
}

/* A checkpoint that fails loses nothing, and the next one makes up for it. */
static void checkpoint(store *journal, int mode) {
    sqlite3_wal_checkpoint_v2(journal->db.connection, NULL, mode, NULL, NULL);
    journal->log_pages = 0;
}

static void roll_back(store *journal) {
    fg_error ignored; /* after most failures, SQLite has rolled back already */
    journal->db.error = &ignored;
    db_run(&journal->db, "ROLLBACK", NULL);
    journal->db.error = NULL;
}

/* Runs the calls from `first` up to, but not including, `end`. The lock is taken at the start, for
 * SQLite waits for it only then: a transaction that has read already fails at once. */
static fg_status transact(store *journal, store_call *first, const store_call *end,
                          fg_error *error) {
    journal->db.error = error;
    journal->now = unix_milliseconds();
    const uint64_t revisions_before = journal->revisions;
    fg_status status = db_run(&journal->db, "BEGIN IMMEDIATE", NULL);
    for (store_call *call = first; call != end && status == FG_OK; call = call->next) {
        status = call->run(journal, call);
    }
    if (status == FG_OK) {
        status = db_run(&journal->db, "COMMIT", NULL);
    }
    if (status != FG_OK) {
        roll_back(journal);
        journal->revisions = revisions_before;
    }
    if (status == FG_STORAGE) {
        /* Emptying the log gives back the space that the attempt took. It also removes a commit
         * whose flush failed, which recovery would otherwise bring to life. */
        checkpoint(journal, SQLITE_CHECKPOINT_TRUNCATE);
        journal->padded_pages = 0;
    }
    return status;
}

static void finish(store *journal, store_call *call) {
    if (call->done) {
        call->done(call);
        return;
    }
    pthread_mutex_lock(&journal->lock);
    call->finished = true;
    pthread_cond_broadcast(&journal->answered);
    pthread_mutex_unlock(&journal->lock);
}

static void run_group(store *journal, store_call *group) {
    fg_error ignored;
    const bool committed = group->next && transact(journal, group, NULL, &ignored) == FG_OK;
    while (group) {
        store_call *call = group;
        group = call->next;
        call->error.status = committed ? FG_OK : transact(journal, call, group, &call->error);
        finish(journal, call);
    }
}

/* SQLite asks, at each commit, how many free pages to give back. All at once takes linear time, and
 * some at a time quadratic. A graph that is edited steadily leaves three quarters of its pages free
 * after each snapshot, and soon fills them again. */
static unsigned pages_to_give_back(void *journal, const char *name, unsigned all, unsigned spare,
                                   unsigned page_bytes) {
    (void)name;
    (void)page_bytes;
    const bool worthwhile = spare > SLACK_PAGES && spare > all / 5 * 4;
    return ((store *)journal)->shrinking && worthwhile ? spare : 0;
}

/* Moving pages takes room in the log. In a commit of its own, that cannot fail a deletion. */
static void shrink(store *journal) {
    journal->freed_pages = false;
    journal->shrinking = true;
    const size_t pages_before = journal->log_pages;
    if (db_script(&journal->db, "BEGIN IMMEDIATE; COMMIT") != FG_OK) {
        roll_back(journal);
    } else if (journal->log_pages != pages_before) {
        checkpoint(journal, SQLITE_CHECKPOINT_PASSIVE);
    }
    journal->shrinking = false;
}

/* All the calls that are waiting. Gives NULL if there are none and it is time to shrink or stop. */
static store_call *take_group(store *journal, bool *stopping) {
    pthread_mutex_lock(&journal->lock);
    while (!journal->first && !journal->stopping && !journal->freed_pages) {
        pthread_cond_wait(&journal->called, &journal->lock);
    }
    store_call *group = journal->first;
    journal->first = NULL;
    journal->last = &journal->first;
    *stopping = journal->stopping && !group;
    pthread_mutex_unlock(&journal->lock);
    return group;
}

/* The log is padded ahead of the commits, in ever longer steps until it has its full length. */
static void tend_log(store *journal) {
    const size_t pages = journal->log_pages;
    if (pages >= CHECKPOINT_PAGES) {
        checkpoint(journal, SQLITE_CHECKPOINT_PASSIVE);
    } else if (2 * pages > journal->padded_pages && journal->padded_pages < CHECKPOINT_PAGES) {
        journal->padded_pages = fg_min_size(LEAST_PADDED_PAGES + 4 * pages, CHECKPOINT_PAGES);
        wal_pad(&journal->db, journal->padded_pages);
    }
}

static void *serve(void *user) {
    store *journal = user;
    fg_error ignored;
    for (bool stopping = false; !stopping;) {
        store_call *group = take_group(journal, &stopping);
        journal->db.error = &ignored;
        if (group) {
            run_group(journal, group);
            tally_note(&journal->tally, journal->revisions);
        } else if (!stopping) {
            shrink(journal);
        }
        tend_log(journal);
    }
    journal->db.error = NULL;
    return NULL;
}

void journal_install_hooks(store *journal) {
    sqlite3_wal_hook(journal->db.connection, note_log_size, journal);
    sqlite3_autovacuum_pages(journal->db.connection, pages_to_give_back, journal, NULL);
}

fg_status journal_start(store *journal, fg_error *error) {
    journal->started = pthread_create(&journal->thread, NULL, serve, journal) == 0;
    return journal->started ? FG_OK : FG_FAIL(error, FG_OVERLOADED, "cannot start a thread");
}

void journal_stop(store *journal) {
    if (journal->started) {
        pthread_mutex_lock(&journal->lock);
        journal->stopping = true;
        pthread_cond_signal(&journal->called);
        pthread_mutex_unlock(&journal->lock);
        pthread_join(journal->thread, NULL);
    }
}

static void await_answer(store *journal, const store_call *call) {
    pthread_mutex_lock(&journal->lock);
    while (!call->finished) {
        pthread_cond_wait(&journal->answered, &journal->lock);
    }
    pthread_mutex_unlock(&journal->lock);
}

void journal_call(store *journal, store_method *method, store_call *call) {
    const bool blocking = !call->done;
    call->run = method;
    call->next = NULL;
    call->finished = false;
    pthread_mutex_lock(&journal->lock);
    *journal->last = call;
    journal->last = &call->next;
    pthread_mutex_unlock(&journal->lock);
    pthread_cond_signal(&journal->called); /* after the lock, or the thread would wake to wait */
    if (blocking) {
        await_answer(journal, call);
    }
}

fg_status journal_write_document(store *journal, const fg_value *value, stored_document *document) {
    const document_writer writer = {.buffer = journal->buffer,
                                    .capacity = sizeof journal->buffer,
                                    .id = ++journal->last_id,
                                    .keep_pieces = document_keep_pieces,
                                    .user = &journal->db};
    return document_write(&writer, value, document, journal->db.error);
}

fg_status journal_arena_outcome(store *journal, const fg_arena *arena, fg_status status) {
    if (arena->status != FG_OK) {
        *journal->db.error = *arena->error;
        return arena->status;
    }
    return status;
}
