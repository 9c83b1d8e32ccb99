/* The order of one graph's writes. For the loop's thread.
 *
 * Writes are worked out one at a time, each on the outcome of the last (the entry's tip), and
 * handed to the store without waiting, so that many share one commit. They are then published and
 * answered in that same order. When the store refuses one it refuses all that build on it, and the
 * tip falls back to the published revision. A write of messages alone keeps its turn until it is
 * stored. */
#ifndef SERVICE_WRITES_H
#define SERVICE_WRITES_H

#include "service/call.h"

/* Ends, now or later, in service_finish. */
void writes_submit(call *self);

#endif
