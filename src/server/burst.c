#include "server/burst.h"

#include "factord/context.h"

enum {
    SMALL_BODY = 8192,
    FEWEST_HANDED_OVER = 4, /* fewer are sent in the time that it takes to wake the sender */
};

static const double LONGEST_HOLD = 300e-6;

static void release(burst *self) {
    if (self->count < FEWEST_HANDED_OVER ||
        !sender_take(self->sender, self->sockets, self->count)) {
        for (size_t i = 0; i < self->count; i++) {
            set_cork(self->sockets[i], false);
        }
    }
    self->count = 0;
}

void burst_add(burst *self, int socket, size_t length) {
    if (++self->replies == 1 && !self->crowded) {
        return;
    }
    const double now = fg_clock();
    if (self->count == BURST_REPLIES || now - self->since > LONGEST_HOLD || length > SMALL_BODY) {
        release(self);
    }
    if (length <= SMALL_BODY) {
        self->since = self->count == 0 ? now : self->since;
        self->sockets[self->count++] = socket;
        set_cork(socket, true);
    }
}

void burst_end(burst *self) {
    release(self);
    if (self->replies > 0) {
        self->crowded = self->replies > 1;
        self->replies = 0;
    }
}
