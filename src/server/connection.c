#include "server/connection.h"

#include <limits.h>
#include <math.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "base/memory.h"
#include "server/server.h"

enum { PATROL_MILLISECONDS = 250, HANGUPS_AT_ONCE = 64 };

static const double SLOWEST_BYTES_A_SECOND = 16384;
static const double HEARTBEAT_SECONDS = 15;
static const double SURPLUS_SECONDS = 2;

static void set_unprompted(connection *self, bool unprompted) {
    if (unprompted) {
        LIST_INSERT_HEAD(&self->server->connections.unprompted, self, in_unprompted);
    } else if (self->unprompted) {
        LIST_REMOVE(self, in_unprompted);
    }
    self->unprompted = unprompted;
}

void connections_prompt_uploads(connection_set *set) {
    const int on = 1;
    connection *waiting;
    while ((waiting = LIST_FIRST(&set->unprompted))) {
        setsockopt(waiting->socket, IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
        set_unprompted(waiting, false);
    }
}

void connection_enter(connection *self, exchange_phase phase) {
    double seconds = self->surplus ? SURPLUS_SECONDS : (double)self->server->options->timeout;
    if (phase == WORKING) {
        seconds = INFINITY;
    } else if (phase == IDLE && !self->surplus) {
        seconds = (double)self->server->options->keep_alive;
    } else if (phase == STREAMING) {
        seconds = fmin(HEARTBEAT_SECONDS, seconds / 2);
    }
    self->exchange.phase = phase;
    self->deadline = (double)uv_now(&self->server->loop) / 1000 + seconds;
    set_unprompted(self, phase == RECEIVING);
}

void connection_allow_bytes(connection *self, size_t bytes) {
    self->deadline += (double)bytes / SLOWEST_BYTES_A_SECOND;
}

void connection_resume(connection *self) {
    if (self->suspended) {
        self->suspended = false;
        MHD_resume_connection(self->link);
        pump_kick(&self->server->pump);
    }
}

static void abandon(connection *self) {
    self->exchange.abandoned = true;
    if (self->exchange.phase == WORKING) {
        service_order(self->exchange.call, CALL_CANCEL);
    } else {
        connection_resume(self);
    }
}

void connection_suspend(connection *self) {
    self->suspended = true;
    MHD_suspend_connection(self->link);
    if (self->hung_up) {
        abandon(self);
    }
}

static void on_hangups(uv_poll_t *watch, int status, int events) {
    (void)status;
    (void)events;
    const connection_set *set = watch->data;
    struct epoll_event found[HANGUPS_AT_ONCE];
    const int count = epoll_wait(set->hangups, found, HANGUPS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        connection *left = found[i].data.ptr;
        left->hung_up = true;
        if (left->suspended) {
            abandon(left);
        }
    }
}

static void patrol(uv_timer_t *timer) {
    const connection_set *set = timer->data;
    const double now = (double)uv_now(timer->loop) / 1000;
    connection *each;
    LIST_FOREACH (each, &set->all, in_all) {
        if (each->hung_up) { /* this signals the end again, and discards nothing */
            shutdown(each->socket, SHUT_RD);
        }
        if (now < each->deadline) {
            continue;
        }
        if (each->exchange.phase == STREAMING) {
            each->exchange.heartbeat_due = true;
            connection_resume(each);
        } else {
            shutdown(each->socket, SHUT_RDWR);
        }
    }
}

fg_status connections_open(server *owner, fg_error *error) {
    connection_set *set = &owner->connections;
    set->hangups = epoll_create1(EPOLL_CLOEXEC);
    if (!watch_descriptor(&owner->loop, &set->hangup_watch, set->hangups, on_hangups)) {
        return FG_FAIL(error, FG_OVERLOADED, "cannot make an epoll descriptor");
    }
    uv_timer_init(&owner->loop, &set->patrol);
    set->hangup_watch.data = set->patrol.data = set;
    uv_timer_start(&set->patrol, patrol, PATROL_MILLISECONDS, PATROL_MILLISECONDS);
    return FG_OK;
}

void connections_close(connection_set *set) {
    close_with_descriptor(&set->hangup_watch);
    close_if_open(&set->patrol);
}

bool connections_busy(const connection_set *set) {
    const connection *each;
    LIST_FOREACH (each, &set->all, in_all) {
        if (each->exchange.phase > AWAITING_HEAD) {
            return true;
        }
    }
    return false;
}

void connections_end_streams(connection_set *set) {
    connection *each;
    LIST_FOREACH (each, &set->all, in_all) {
        if (each->exchange.phase == STREAMING) {
            abandon(each);
        }
    }
}

connection *connection_of(struct MHD_Connection *link) {
    return MHD_get_connection_info(link, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

void *connection_see_request_line(void *unused, const char *target, struct MHD_Connection *link) {
    (void)unused;
    (void)target;
    connection *self = connection_of(link);
    if (self && self->exchange.phase == IDLE) {
        connection_enter(self, AWAITING_HEAD);
    }
    return NULL;
}

/* Has the kernel drop a client that takes nothing of what it is sent, or that has vanished. */
static void limit_stalls(const connection *self) {
    const int milliseconds = (int)fg_min_size(1000 * self->server->options->timeout, INT_MAX);
    setsockopt(self->socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
}

/* Closing the socket ends the watch. */
static void watch_for_hangup(connection *self) {
    struct epoll_event interest = {.events = EPOLLRDHUP | EPOLLONESHOT, .data.ptr = self};
    epoll_ctl(self->server->connections.hangups, EPOLL_CTL_ADD, self->socket, &interest);
}

static connection *welcome(server *owner, struct MHD_Connection *link) {
    fg_error ignored;
    connection *self = fg_allocate(NULL, sizeof *self, &ignored);
    if (self) {
        *self = (connection){
            .server = owner,
            .link = link,
            .socket = MHD_get_connection_info(link, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
            .surplus = owner->service.metrics.connections >= owner->options->max_connections,
        };
        owner->service.metrics.connections += !self->surplus;
        LIST_INSERT_HEAD(&owner->connections.all, self, in_all);
        limit_stalls(self);
        watch_for_hangup(self);
        connection_enter(self, AWAITING_HEAD);
    }
    return self;
}

void connection_notify(void *owner, struct MHD_Connection *link, void **context,
                       enum MHD_ConnectionNotificationCode code) {
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = welcome(owner, link);
        return;
    }
    pump_kick(&((server *)owner)->pump);
    connection *self = *context;
    if (self) {
        self->server->service.metrics.connections -= !self->surplus;
        set_unprompted(self, false);
        LIST_REMOVE(self, in_all);
        fg_deallocate(NULL, self, sizeof *self);
    }
}
