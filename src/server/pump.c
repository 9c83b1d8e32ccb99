#include "server/pump.h"

#include "factord/context.h"
#include "service/handles.h"

#define NEVER UINT64_MAX

/* A run moves each connection on by one read or write, so the daemon often has more to do at once.
 * It may go on for this many seconds before the rest of the loop has its turn. */
static const double LONGEST_TURN = 50e-6;

void pump_kick(pump *self) {
    self->due = true;
}

static void on_readable(uv_poll_t *handle, int status, int events) {
    (void)status;
    (void)events;
    pump_kick(handle->data);
}

static void on_timeout(uv_timer_t *handle) {
    pump_kick(handle->data);
}

/* Returns the milliseconds within which the daemon must run again. */
static uint64_t run(pump *self) {
    self->due = false;
    MHD_run(self->daemon);
    self->after_run(self);
    MHD_UNSIGNED_LONG_LONG milliseconds = 0;
    return self->due || MHD_get_timeout(self->daemon, &milliseconds) == MHD_YES ? milliseconds
                                                                                : NEVER;
}

static void run_if_due(uv_prepare_t *handle) {
    pump *self = handle->data;
    if (!self->due) {
        return;
    }
    const double until = fg_clock() + LONGEST_TURN;
    uint64_t milliseconds = run(self);
    while (milliseconds == 0 && fg_clock() < until) {
        milliseconds = run(self);
    }
    if (milliseconds == NEVER) {
        uv_timer_stop(&self->timeout);
    } else {
        uv_timer_start(&self->timeout, on_timeout, milliseconds, 0);
    }
}

int pump_start(pump *self, uv_loop_t *loop, struct MHD_Daemon *daemon, void (*after_run)(pump *)) {
    *self = (pump){.daemon = daemon, .after_run = after_run, .due = true};
    const int descriptor = MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    const int failure = uv_poll_init(loop, &self->readable, descriptor);
    if (failure) {
        return failure;
    }
    uv_timer_init(loop, &self->timeout);
    uv_prepare_init(loop, &self->before_wait);
    self->readable.data = self->timeout.data = self->before_wait.data = self;
    uv_prepare_start(&self->before_wait, run_if_due);
    return uv_poll_start(&self->readable, UV_READABLE, on_readable);
}

void pump_stop(pump *self) {
    close_if_open(&self->readable);
    close_if_open(&self->timeout);
    close_if_open(&self->before_wait);
}
