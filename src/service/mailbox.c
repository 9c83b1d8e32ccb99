#include "service/mailbox.h"

#include <sys/eventfd.h>
#include <unistd.h>

static void deliver_all(uv_poll_t *watch, int status, int events) {
    (void)status;
    (void)events;
    mailbox *box = watch->data;
    eventfd_read(box->bell, &(eventfd_t){0}); /* first, so that no later letter's ring is lost */
    struct letters arrived = STAILQ_HEAD_INITIALIZER(arrived);
    pthread_mutex_lock(&box->lock);
    STAILQ_CONCAT(&arrived, &box->letters);
    pthread_mutex_unlock(&box->lock);

    while (!STAILQ_EMPTY(&arrived)) {
        letter *next = STAILQ_FIRST(&arrived);
        STAILQ_REMOVE_HEAD(&arrived, link);
        next->deliver(next);
    }
}

bool mailbox_open(mailbox *box, uv_loop_t *loop) {
    *box = (mailbox){.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                     .watch.data = box,
                     .lock = PTHREAD_MUTEX_INITIALIZER};
    STAILQ_INIT(&box->letters);
    return watch_descriptor(loop, &box->watch, box->bell, deliver_all);
}

void mailbox_close(mailbox *box) {
    close_with_descriptor(&box->watch);
    pthread_mutex_destroy(&box->lock);
}

void mailbox_post(mailbox *box, letter *posted) {
    pthread_mutex_lock(&box->lock);
    const bool first = STAILQ_EMPTY(&box->letters);
    STAILQ_INSERT_TAIL(&box->letters, posted, link);
    pthread_mutex_unlock(&box->lock);
    if (first) {
        eventfd_write(box->bell, 1);
    }
}
