/* The durable record of named graphs: one SQLite database in a folder that one process holds.
 *
 * Calls may come from any thread, and are carried out in order on the journal's thread. Writes that
 * wait together are committed together. When a write reports FG_OK it survives a crash or a power
 * cut; otherwise no part of it happened. The store replaces long runs of edits by snapshots in the
 * background, so its size, and the time to open it, follow the graphs and not their history. */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include "factord/messages.h"

enum {
    STORE_HISTORY_KEPT = 1000,          /* changes, for each graph */
    STORE_REPLY_SECONDS = 24 * 60 * 60, /* a reply is kept this long, */
    STORE_REPLY_BYTES = 256 << 20,      /* or until this much in replies of like size follows it */
};

typedef struct store store;

/* Where a graph's contents are in the store, for forks to point to, until the store closes. */
typedef int64_t store_place;

typedef struct {
    const char *name;
    uint64_t revision;
    const fg_graph *graph;       /* NULL if it was deleted; retain it to keep it */
    const fg_messages *messages; /* or NULL; likewise */
    store_place place;
} store_graph;

typedef fg_status store_visitor(void *user, const store_graph *graph);

/* Creates the folder and its parents if need be, and shows `visit` every name ever used. Graphs
 * that shared memory as forks share it again. The context's budget must outlive the store.
 *
 * Fails as FG_STORAGE, changing nothing, if the folder is in use, damaged or in a newer format.
 * With a NULL folder nothing reaches the disk, and only history and replies are kept. */
fg_status store_open(fg_context *context, const char *folder, store_visitor *visit, void *user,
                     store **opened);

/* Finishes the calls that were made. */
void store_close(store *journal);

/* The head of every call. The caller keeps the call, and all that it points to, alive and unchanged
 * until `done` runs. That is on the journal's thread, in the order of the calls, so it must be
 * brief and must not wait for the store. Where `done` is NULL, the call blocks until it is
 * finished. */
typedef struct store_call {
    void (*done)(struct store_call *call);
    void *user;
    fg_error error; /* the outcome: status is FG_OK, FG_STORAGE, or says that memory ran out */
    fg_status (*run)(store *journal, struct store_call *call); /* private, as are the rest */
    struct store_call *next;
    bool finished;
} store_call;

typedef enum {
    STORE_CREATE, /* or replace: `edit` builds it from nothing; if NULL, `graph` is exported */
    STORE_EDIT,   /* `edit` and `flags`, as fg_graph_edit took them */
    STORE_FORK,   /* create or replace, from `source`, in time independent of its size */
    STORE_DELETE,
    STORE_NO_CHANGE, /* to the graph; `revision` and `graph` are not read */
} store_change;

typedef struct {
    store_call call;
    store_change change;
    const char *name;

    /* The write fails unless `base` is the name's last stored revision, or 0 for a new name. So
     * writes may be sent without waiting: when one fails, so do all that build on it. */
    uint64_t base;
    uint64_t revision;     /* above base; a deletion takes one too */
    const fg_graph *graph; /* the outcome; NULL for a deletion */

    const fg_value *edit;
    unsigned flags;
    const char *source;
    store_place source_place; /* of the source's revision that `graph` is */

    bool sets_messages;
    const fg_messages *messages; /* or NULL for none */

    const char *actor, *action, *detail; /* who, which call and what, for history; may be NULL */

    const char *key; /* unless NULL, `reply` is kept under it, in the same commit */
    const fg_value *reply;

    /* Unless NULL, what store_read_history and store_list_replies gave in another store. They are
     * added, each item in the place of any with its revision or key. */
    const fg_value *history, *replies;

    store_place place; /* out */
} store_write;

void store_submit(store *journal, store_write *write);

/* A read. Its answer borrows from the arena, which the journal's thread has until it is done. */
typedef struct {
    store_call call;
    const char *subject; /* a key, the start of keys, or a graph's name */
    uint64_t before;     /* history only: revisions below this one; 0 for the newest */
    size_t limit;        /* history only */
    fg_arena *arena;
    fg_value answer; /* out */
} store_read;

/* Answers at once, with no trip to the journal's thread: false if no finished write had the key. */
bool store_may_have_reply(const store *journal, const char *key);

/* The reply kept under a key by any earlier write, or null. */
void store_find_reply(store *journal, store_read *read);

/* A list, oldest first, of {key, reply}. The subject, which they start with, is ASCII. */
void store_list_replies(store *journal, store_read *read);

/* A list, newest first, of {revision, time (RFC 3339), actor, action, detail}. */
void store_read_history(store *journal, store_read *read);

/* Copies the store in `folder`, as of one moment, to a folder that holds no store yet and can then
 * be served. Blocks. A server, in this process or another, may be writing to `folder` meanwhile. */
fg_status store_backup(const char *folder, const char *destination, fg_error *error);

#endif
