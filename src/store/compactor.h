/* The thread that takes snapshots. It exports a graph, hands the journal a few pieces at a time so
 * that writes carry on in between, and then makes the graph's entry a root (entries.h).
 *
 * No write depends on a snapshot. One that fails or is cut short is dropped, and the graph's next
 * edit, or the next opening of the store, asks for it again. */
#ifndef STORE_COMPACTOR_H
#define STORE_COMPACTOR_H

#include "store/journal.h"

typedef struct compactor compactor;

/* Requests wait until it is started, which must be after the journal is. */
compactor *compactor_new(store *journal, fg_error *error);
fg_status compactor_start(compactor *worker, fg_error *error);

/* Stop it while the journal runs, and free it once the journal has stopped. Both accept NULL. */
void compactor_stop(compactor *worker);
void compactor_free(compactor *worker);

/* Asks for a snapshot of the graph that an entry stands for, and that the name had when it had
 * spent this much. Takes the place of any request for that name that is still waiting. */
void compactor_request(compactor *worker, const char *name, int64_t entry, int64_t spent,
                       const fg_graph *graph);

#endif
