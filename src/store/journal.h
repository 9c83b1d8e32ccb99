/* The inside of a store, and the thread that carries out its calls.
 *
 * Calls that are waiting run as one transaction. If any of them fails, that is rolled back and each
 * runs again alone, so a method must be safe to repeat. */
#ifndef STORE_JOURNAL_H
#define STORE_JOURNAL_H

#include <pthread.h>

#include "store/document.h"
#include "store/folder.h"
#include "store/key_filter.h"
#include "store/store.h"
#include "store/tally.h"
#include "store/wal.h"

struct store {
    fg_budget *budget;
    bool on_disk;
    data_folder folder;
    wal_layer wal;
    struct compactor *compactor;
    key_filter reply_keys;

    /* The journal thread's own, once it has started. */
    database db;
    int64_t last_id;    /* of entries and of pieces; none is used twice while the store is open */
    int64_t now;        /* milliseconds since 1970, when the transaction began */
    uint64_t revisions; /* the sum of every name's last, saturating */
    tally tally;
    size_t log_pages;    /* written since the last checkpoint */
    size_t padded_pages; /* that the log's file has room for */
    bool freed_pages;    /* since the file was last shrunk */
    bool shrinking;
    char buffer[DOCUMENT_PIECE_BYTES];

    pthread_t thread;
    pthread_mutex_t lock; /* over the rest, and over each call's `finished` */
    pthread_cond_t called, answered;
    store_call *first, **last;
    bool started, stopping;
};

/* Runs inside a transaction, and describes a failure in the database's error. */
typedef fg_status store_method(store *journal, store_call *call);

/* Call this before the first commit. */
void journal_install_hooks(store *journal);

fg_status journal_start(store *journal, fg_error *error);

/* Finishes the calls that were made. Does nothing if the thread never started. */
void journal_stop(store *journal);

void journal_call(store *journal, store_method *method, store_call *call);

/* For methods: writes a document's pieces, and leaves its tail in the journal's buffer. */
fg_status journal_write_document(store *journal, const fg_value *value, stored_document *document);

/* For methods that fill a caller's arena: the arena's failure, if it had one, or else status. */
fg_status journal_arena_outcome(store *journal, const fg_arena *arena, fg_status status);

#endif
