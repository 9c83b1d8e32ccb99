/* What happens to a graph, as server-sent events. For the loop's thread.
 *
 * From the time that someone first listens, a graph keeps its latest events in a ring, and each
 * subscription is a place in that ring. So a listener costs the writer next to nothing, one that
 * reconnects can catch up, and one that falls a whole ring behind is dropped. */
#ifndef SERVICE_EVENTS_H
#define SERVICE_EVENTS_H

#include <sys/types.h>

#include "service/registry.h"

enum { EVENTS_KEPT = 4096, EVENT_ROOM = 512 };

/* Texts are static. */
typedef struct {
    const char *type;   /* "revision", "deleted", or the stage of some progress */
    const char *action; /* the operation behind it, or NULL */
    uint64_t revision;
    fg_progress progress; /* without a stage, only its free energy counts */
} event;

typedef struct subscription {
    void (*wake)(struct subscription *woken); /* there is something to read; must not unsubscribe */
    graph_entry *entry;
    uint64_t next; /* the id of the first unread event */
    bool greet;    /* the current revision is still to be announced */
    LIST_ENTRY(subscription) link;
} subscription;

/* The revision as an event. */
event events_about(const revision *state, const char *action, double free_energy);

/* Adds the numbers of some progress to a record. */
void events_put_progress(fg_builder *record, const fg_progress *progress);

void events_publish(graph_entry *entry, const event *happened);

/* Ends every stream, so that its client asks afresh where the graph is. */
void events_drop_listeners(graph_entry *entry);

/* Starts after last_id if the ring reaches back that far, and else with the current revision. The
 * caller must hold the entry until it unsubscribes. */
fg_status events_subscribe(graph_entry *entry, const char *last_id, fg_budget *budget,
                           subscription *listener, fg_error *error);
void events_unsubscribe(subscription *listener);

/* Writes the next event, in at most EVENT_ROOM bytes, and returns its length: 0 if there is none
 * yet, and -1 if the stream must end. */
ssize_t events_read(subscription *listener, char *text);

/* There must be no subscriptions. */
void events_free(graph_entry *entry);

#endif
