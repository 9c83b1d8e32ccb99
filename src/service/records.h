/* A graph's records: its history, the replies under its idempotency keys, and its message store.
 *
 * They follow a graph to another shard. That one fetches them itself, from a shard that the
 * operator listed, so no client can make up a history or another holder's replies. */
#ifndef SERVICE_RECORDS_H
#define SERVICE_RECORDS_H

#include "service/call.h"

/* Adds those of the call's graph to its fields, as of all the writes that have had their turn. */
fg_status records_put(call *self);

/* After the call's change has created the graph: gives it the records that it has on that shard. */
fg_status records_fetch(call *self, const char *shard);

#endif
