/* A thread that sends what has been written to corked sockets, by uncorking them.
 *
 * The kernel carries a reply down its whole network stack in the thread that lets it go, which
 * takes as long as working out a small call. On another core, that time is not the loop's.
 *
 * A socket may be closed while it waits here. That sends its reply, and to uncork whatever has the
 * descriptor next does no harm. */
#ifndef SERVER_SENDER_H
#define SERVER_SENDER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct sender sender;

/* NULL if memory or a thread cannot be had. */
sender *sender_start(void);

/* Finishes its work first. Accepts NULL. */
void sender_stop(sender *self);

/* Returns false, and takes none of them, if the sender is NULL or too far behind. */
bool sender_take(sender *self, const int *sockets, size_t count);

/* While a socket is corked, the kernel holds back less than a packet's worth. */
void set_cork(int socket, bool corked);

#endif
