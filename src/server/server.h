/* The HTTP server. It runs on one thread, the loop's.
 *
 *     connection.h  sockets: their limit, their deadlines, and hanging up
 *     exchange.h    one request and its reply, through head.h, guard.h, the service and respond.h
 *     burst.h       small replies under load, which one more thread helps to send
 *     stream.h      a reply that is a graph's events
 */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "server/burst.h"
#include "server/connection.h"
#include "server/log.h"
#include "server/options.h"
#include "server/pump.h"
#include "server/secret.h"
#include "server/tokens.h"
#include "service/service.h"

typedef struct server {
    const options *options;
    uv_loop_t loop;
    logger *log;
    service service;
    tokens *tokens; /* NULL if none are needed */
    secret certificate, key;
    struct MHD_Daemon *daemon;
    pump pump;
    connection_set connections;
    burst burst;
    fg_random random; /* for request ids */
    uv_signal_t terminate, interrupt, hang_up;
    uv_timer_t shutdown;
    double stopping_since; /* on fg_clock; 0 until a signal comes */
} server;

/* Serves until SIGTERM or SIGINT. The options must have no defaults left to work out. */
fg_status server_run(const options *settings, fg_isa isa, fg_error *error);

#endif
