#include "server/sender.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <string.h>

#include "base/memory.h"

enum { MOST_WAITING = 64 };

typedef struct {
    int sockets[MOST_WAITING];
    size_t count;
} socket_list;

struct sender {
    pthread_t thread;
    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t changed;
    socket_list waiting;
    bool stopping;
};

void set_cork(int socket, bool corked) {
    setsockopt(socket, IPPROTO_TCP, TCP_CORK, &(int){corked}, sizeof(int));
}

/* Empty once it is time to stop. */
static socket_list await_sockets(sender *self) {
    pthread_mutex_lock(&self->lock);
    while (self->waiting.count == 0 && !self->stopping) {
        pthread_cond_wait(&self->changed, &self->lock);
    }
    const socket_list taken = self->waiting;
    self->waiting.count = 0;
    pthread_mutex_unlock(&self->lock);
    return taken;
}

static void *serve(void *self) {
    for (socket_list taken; (taken = await_sockets(self)).count > 0;) {
        for (size_t i = 0; i < taken.count; i++) {
            set_cork(taken.sockets[i], false);
        }
    }
    return NULL;
}

sender *sender_start(void) {
    fg_error ignored;
    sender *self = fg_allocate(NULL, sizeof *self, &ignored);
    if (!self) {
        return NULL;
    }
    *self = (sender){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (pthread_create(&self->thread, NULL, serve, self) != 0) {
        fg_deallocate(NULL, self, sizeof *self);
        return NULL;
    }
    return self;
}

void sender_stop(sender *self) {
    if (self) {
        pthread_mutex_lock(&self->lock);
        self->stopping = true;
        pthread_mutex_unlock(&self->lock);
        pthread_cond_signal(&self->changed);
        pthread_join(self->thread, NULL);
        fg_deallocate(NULL, self, sizeof *self);
    }
}

bool sender_take(sender *self, const int *sockets, size_t count) {
    if (!self) {
        return false;
    }
    socket_list *waiting = &self->waiting;
    pthread_mutex_lock(&self->lock);
    const bool fits = waiting->count + count <= MOST_WAITING;
    if (fits) {
        memcpy(waiting->sockets + waiting->count, sockets, count * sizeof *sockets);
        waiting->count += count;
    }
    pthread_mutex_unlock(&self->lock);
    pthread_cond_signal(&self->changed);
    return fits;
}
