/* Hands work from any thread to the loop's, in the order that it was posted. */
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
    uv_async_t bell;
    pthread_mutex_t lock;
    STAILQ_HEAD(letters, letter) letters;
} mailbox;

/* Returns a libuv error code, or 0. */
int mailbox_open(mailbox *box, uv_loop_t *loop);

/* No thread may post from here on. The memory must last until the loop has run again. */
void mailbox_close(mailbox *box);

void mailbox_post(mailbox *box, letter *posted);

#endif
