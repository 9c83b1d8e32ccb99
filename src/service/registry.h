/* The graphs by name. For the loop's thread, except for registry_pin.
 *
 * A name keeps its entry after its graph is deleted, so that its revisions never repeat. */
#ifndef SERVICE_REGISTRY_H
#define SERVICE_REGISTRY_H

#include "factord/messages.h"
#include "service/scheduler.h"
#include "store/store.h"

/* One state of a named graph. It holds a reference to its graph and to its messages. */
typedef struct {
    uint64_t number;       /* 0 until the name is first used */
    const fg_graph *graph; /* NULL before that, and after a deletion */
    const fg_messages *messages;
    store_place place;
} revision;

void revision_assign(revision *to, const revision *from);
void revision_clear(revision *held);

/* Takes over the caller's reference. */
void revision_set_graph(revision *held, const fg_graph *graph);

TAILQ_HEAD(call_queue, call);

typedef struct graph_entry {
    revision published; /* on disk: what reads see */
    revision tip;       /* perhaps still on its way there: what the next write builds on */
    uint64_t issued;    /* the highest number that any write has taken */
    uint64_t rollbacks; /* how often the tip has been given up */

    struct call_queue waiting;  /* writes whose turn has not come */
    struct call *writer;        /* the one that is being worked out */
    struct call_queue settling; /* those that wait for the disk, or for earlier ones that do */
    struct call *trainer;
    bool advancing; /* the queue is being served further up the stack */

    scheduler_share share;
    struct feed *feed; /* NULL until someone listens */
    size_t users;
    char name[];
} graph_entry;

typedef struct {
    pthread_mutex_t lock; /* held to change the list or a published revision, or to read off loop */
    graph_entry **entries; /* sorted by name */
    size_t count, capacity;
    size_t graphs; /* entries whose tip has a graph */
} registry;

void registry_init(registry *all);
void registry_free(registry *all);

/* NULL if the name has no entry; the second also if it has no published graph. */
graph_entry *registry_find(const registry *all, const char *name);
graph_entry *registry_find_held(const registry *all, const char *name);

/* Finds or adds the entry, and holds it until registry_leave. NULL if there is no memory. */
graph_entry *registry_enter(registry *all, const char *name, fg_error *error);
void registry_leave(registry *all, graph_entry *entry);

void registry_set_tip(registry *all, graph_entry *entry, const revision *tip);
void registry_publish(registry *all, graph_entry *entry, const revision *published);

/* From any thread: assigns the published revision, or fails as FG_NOT_FOUND. */
fg_status registry_pin(registry *all, const char *name, revision *pinned, fg_error *error);

/* Fails as FG_NOT_FOUND. */
fg_status registry_refuse_missing(const char *name, fg_error *error);

#endif
