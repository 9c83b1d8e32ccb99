#include "server/stream.h"

#include <string.h>

#include "server/server.h"

enum { BLOCK_BYTES = 16 << 10 };

static void wake(subscription *woken) {
    connection_resume(OWNER_OF(woken, connection, exchange.events));
}

fg_status stream_open(connection *self) {
    static const char *const unbuffered[] = {"X-Accel-Buffering", "no", NULL}; /* by nginx */
    service *owner = &self->server->service;
    call *asking = self->exchange.call;
    graph_entry *entry = asking->reply.stream;

    self->exchange.events.wake = wake;
    FG_TRY(events_subscribe(entry, asking->request.last_event_id, owner->context.budget,
                            &self->exchange.events, &asking->context.error));
    entry->users++;
    owner->metrics.streams++;
    asking->reply.headers = unbuffered;
    return FG_OK;
}

void stream_close(connection *self) {
    service *owner = &self->server->service;
    subscription *events = &self->exchange.events;
    if (events->entry) {
        events_unsubscribe(events);
        registry_leave(&owner->registry, events->entry);
        owner->metrics.streams--;
    }
}

/* As many whole events as fit, or a heartbeat if one is due. */
static ssize_t fill(exchange *current, char *buffer, size_t room) {
    static const char heartbeat[] = ": alive\n\n";
    size_t filled = 0;
    while (room - filled >= EVENT_ROOM) {
        const ssize_t length = events_read(&current->events, buffer + filled);
        if (length < 0) {
            return MHD_CONTENT_READER_END_OF_STREAM;
        }
        if (length == 0) {
            break;
        }
        filled += (size_t)length;
    }
    if (filled == 0 && current->heartbeat_due) {
        filled = sizeof heartbeat - 1;
        memcpy(buffer, heartbeat, filled);
    }
    current->heartbeat_due = false;
    return (ssize_t)filled;
}

static ssize_t read_stream(void *user, uint64_t position, char *buffer, size_t room) {
    (void)position;
    connection *self = user;
    if (room < EVENT_ROOM) { /* the request's head took nearly all of the connection's memory */
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    if (self->exchange.abandoned) {
        return MHD_CONTENT_READER_END_OF_STREAM;
    }
    const ssize_t filled = fill(&self->exchange, buffer, room);
    if (filled > 0) {
        connection_enter(self, STREAMING);
    } else if (filled == 0) {
        connection_suspend(self);
    }
    return filled;
}

struct MHD_Response *stream_response(connection *self) {
    return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_stream, self,
                                             NULL);
}
