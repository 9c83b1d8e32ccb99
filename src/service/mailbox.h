/* Hands work from any thread to the loop's, in the order that it was posted.
 *
 * The bell is an eventfd. With uv_async_t, in libuv 1.44, a loop that wakes on the poster's core
 * spins until the poster, which it has just put off that core, returns from uv_async_send. */
#ifndef SERVICE_MAILBOX_H
#define SERVICE_MAILBOX_H

#include <pthread.h>
#include <sys/queue.h>

#include "service/handles.h"

typedef struct letter {
    void (*deliver)(struct letter *letter); /* on the loop; may free or post the letter again */
    STAILQ_ENTRY(letter) link;
} letter;

typedef struct {
    int bell;
    uv_poll_t watch;
    pthread_mutex_t lock;
    STAILQ_HEAD(letters, letter) letters;
} mailbox;

/* False if there is no descriptor to be had. */
bool mailbox_open(mailbox *box, uv_loop_t *loop);

/* Accepts a zeroed mailbox. No thread may post from here on. The memory must last until the loop
 * has run again. */
void mailbox_close(mailbox *box);

void mailbox_post(mailbox *box, letter *posted);

#endif
