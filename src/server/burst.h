/* Sends the small replies of one run of the daemon in bursts.
 *
 * Waking a sleeping reader, such as a proxy, costs more than sending it a reply. So when many
 * requests are ready at once, their sockets are corked and then opened together, which wakes it
 * once. Requests that come one by one are not held, and no reply for much longer than one call on
 * the loop may take. */
#ifndef SERVER_BURST_H
#define SERVER_BURST_H

#include "server/sender.h"

enum { BURST_REPLIES = 12 };

/* Starts zeroed, but for the sender. */
typedef struct {
    sender *sender; /* or NULL, where there is no other core for one */
    size_t replies; /* in this run */
    bool crowded;   /* the last run with replies had several, so this one's first is held too */
    int sockets[BURST_REPLIES];
    size_t count;
    double since; /* when the first of those was held, on fg_clock */
} burst;

/* Just before a reply with a body of that length is written to the socket. */
void burst_add(burst *self, int socket, size_t length);

/* After each run of the daemon. */
void burst_end(burst *self);

#endif
