/* Idempotency keys: a repeated write gets the first one's reply, and changes nothing.
 *
 * A key is private to one graph's name and one token holder. Its reply is stored in the same commit
 * as the write, with a fingerprint of the request; a refusal stores nothing, so it may be retried.
 * A repeat that arrives while the first is under way waits for it. */
#ifndef SERVICE_IDEMPOTENCY_H
#define SERVICE_IDEMPOTENCY_H

#include "service/call.h"

enum { MAX_IDEMPOTENCY_KEY = 255 };

/* What all of a graph's keys start with in the store; or NULL, as the arena's status shows. */
const char *idempotency_prefix(fg_arena *arena, const char *graph);

/* On the loop: replays the key's reply if there is one, and else goes on to writes_submit. */
void idempotency_submit(call *self);

/* Before the handler, which may use up the body, on its thread. Does nothing without a key. */
fg_status idempotency_take_fingerprint(call *self);

/* After the handler, on its thread: makes the record that is to be stored. */
fg_status idempotency_seal(call *self);

#endif
