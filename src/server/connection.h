/* Clients' connections: how many there may be, how slow they may be, and when they have gone.
 *
 * libmicrohttpd's timeout counts only silence, which a client that trickles bytes never reaches, so
 * each phase has a deadline here instead. And it does not watch a suspended connection, and misses
 * an end of input that comes with the last bytes, so hang-ups are watched for here too. */
#ifndef SERVER_CONNECTION_H
#define SERVER_CONNECTION_H

#include <microhttpd.h>

#include "service/call.h"
#include "service/events.h"

/* Accepted past the limit, just to be told so. Any more wait in the kernel's backlog. */
enum { SURPLUS_CONNECTIONS = 64 };

typedef enum {
    IDLE, /* between requests */
    AWAITING_HEAD,
    RECEIVING,
    DISCARDING, /* the body of a request that has been refused */
    WORKING,    /* the service has the call */
    ANSWERED,   /* and has finished it */
    SENDING,
    STREAMING,
} exchange_phase;

/* One request and its reply. Texts are NULL where there is none. */
typedef struct {
    exchange_phase phase;
    call *call;
    const char *method, *path;
    const char *origin; /* that CORS headers are to allow */
    const char *allow;  /* the path's methods, where the reply lists them */
    bool from_browser;
    char *body;
    size_t limit, capacity, received, discarded; /* bytes of the body */
    double began;                                /* on fg_clock */
    int status;                                  /* as sent */
    subscription events;
    bool heartbeat_due;
    bool abandoned; /* its call is being cancelled, or its stream ended */
} exchange;

typedef struct connection {
    struct server *server;
    struct MHD_Connection *link;
    int socket;
    double deadline; /* in seconds of uv_now; then it is shut, or a stream sends a heartbeat */
    bool surplus;    /* it is past the limit, and will be refused */
    bool suspended;
    bool hung_up;    /* the client will send no more */
    bool unprompted; /* its head has come, and connections_prompt_uploads has yet to see it */
    LIST_ENTRY(connection) in_all, in_unprompted;
    exchange exchange;
} connection;

typedef struct {
    LIST_HEAD(, connection) all, unprompted;
    int hangups; /* an epoll descriptor over all of them */
    uv_poll_t hangup_watch;
    uv_timer_t patrol;
} connection_set;

fg_status connections_open(struct server *owner, fg_error *error);

/* Accepts a zeroed set. */
void connections_close(connection_set *set);

/* Whether any is between a request's head and its reply's end. */
bool connections_busy(const connection_set *set);

void connections_end_streams(connection_set *set);

/* Acknowledges the heads whose bodies have not followed. A client that leaves Nagle's algorithm on
 * holds its body back until then, and the kernel would delay that by 40 ms. */
void connections_prompt_uploads(connection_set *set);

/* For MHD_OPTION_NOTIFY_CONNECTION. */
void connection_notify(void *owner, struct MHD_Connection *link, void **context,
                       enum MHD_ConnectionNotificationCode code);

/* For MHD_OPTION_URI_LOG_CALLBACK, which tells that an idle connection has begun a request. */
void *connection_see_request_line(void *unused, const char *target, struct MHD_Connection *link);

/* NULL if there was no memory for it. */
connection *connection_of(struct MHD_Connection *link);

/* Moves the exchange on, and gives the client the time that this phase allows. */
void connection_enter(connection *self, exchange_phase phase);

/* Gives the client the time to move that many more bytes. */
void connection_allow_bytes(connection *self, size_t bytes);

/* While it is suspended, a hang-up cancels its call or ends its stream. */
void connection_suspend(connection *self);

/* Does nothing unless it is suspended. */
void connection_resume(connection *self);

#endif
