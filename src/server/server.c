#include "server/server.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "server/exchange.h"
#include "server/listener.h"
#include "service/timestamp.h"

enum {
    /* Bounds a request's head, and half of it each read of a body. The daemon clears all of it
     * after each request, so more would push the rest of a busy server out of the cache. */
    CONNECTION_MEMORY = 16 << 10,
    SHUTDOWN_POLL_MILLISECONDS = 5,
};

/* After a signal, calls have this long to return their best so far, and replies as long again to
 * be read. */
static const double GRACE_SECONDS = 5;

static void continue_shutdown(uv_timer_t *timer) {
    server *self = timer->data;
    const double waited = fg_clock() - self->stopping_since;
    if (waited > GRACE_SECONDS) {
        service_drain(&self->service, CALL_CANCEL);
    }
    const bool calls_done = TAILQ_EMPTY(&self->service.active);
    if (calls_done && (!connections_busy(&self->connections) || waited > 2 * GRACE_SECONDS)) {
        uv_stop(&self->loop);
    }
}

static void begin_shutdown(uv_signal_t *handle, int number) {
    (void)number;
    server *self = handle->data;
    if (self->stopping_since > 0) { /* a second signal */
        service_drain(&self->service, CALL_CANCEL);
        return;
    }
    self->stopping_since = fg_clock();
    log_note(self->log, "stopping", "finishing the calls under way");
    close(MHD_quiesce_daemon(self->daemon));
    service_drain(&self->service, CALL_STOP);
    connections_end_streams(&self->connections);
    uv_timer_start(&self->shutdown, continue_shutdown, 0, SHUTDOWN_POLL_MILLISECONDS);
}

static void reload_tokens(uv_signal_t *handle, int number) {
    (void)number;
    server *self = handle->data;
    if (!self->tokens) {
        return;
    }
    fg_error error;
    tokens *fresh;
    if (tokens_load(self->options->tokens, &fresh, &error) != FG_OK) {
        log_note(self->log, "tokens_kept", error.detail);
        return;
    }
    tokens_free(self->tokens);
    self->tokens = fresh;
    connections_end_streams(&self->connections); /* so that each shows its token again */
    log_note(self->log, "tokens_reloaded", self->options->tokens);
}

static fg_status watch_signal(server *self, uv_signal_t *watch, int number, uv_signal_cb react,
                              fg_error *error) {
    watch->data = self;
    return uv_signal_init(&self->loop, watch) == 0 && uv_signal_start(watch, react, number) == 0
               ? FG_OK
               : FG_FAIL(error, FG_OVERLOADED, "cannot watch for signals");
}

/* Paths are split before they are decoded, so that %2F is no separator and %00 cuts nothing. */
static size_t leave_escaped(void *user, struct MHD_Connection *link, char *text) {
    (void)user;
    (void)link;
    return strlen(text);
}

static void after_run(pump *ran) {
    server *self = OWNER_OF(ran, server, pump);
    burst_end(&self->burst);
    connections_prompt_uploads(&self->connections);
}

/* Takes over the socket. */
static fg_status start_daemon(server *self, int socket, fg_error *error) {
    const options *settings = self->options;
    const bool tls = settings->tls_cert != NULL;
    struct MHD_OptionItem given[] = {
        {MHD_OPTION_LISTEN_SOCKET, socket, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, (intptr_t)settings->max_connections + SURPLUS_CONNECTIONS,
         NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, NULL},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1, NULL},
        {tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, self->certificate.text},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, self->key.text},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END, 0, NULL},
    };
    self->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL,
        exchange_advance, self, MHD_OPTION_ARRAY, given, MHD_OPTION_NOTIFY_COMPLETED, exchange_end,
        self, MHD_OPTION_NOTIFY_CONNECTION, connection_notify, self, MHD_OPTION_UNESCAPE_CALLBACK,
        leave_escaped, NULL, MHD_OPTION_URI_LOG_CALLBACK, connection_see_request_line, NULL,
        MHD_OPTION_END);
    if (!self->daemon && tls) {
        return FG_FAIL(error, FG_INVALID, "%s and %s are not a PEM certificate and its key",
                       settings->tls_cert, settings->tls_key);
    }
    if (!self->daemon || pump_start(&self->pump, &self->loop, self->daemon, after_run) != 0) {
        return FG_FAIL(error, FG_OVERLOADED, "cannot start the HTTP daemon");
    }
    return FG_OK;
}

static fg_status load_secrets(server *self, fg_error *error) {
    const options *settings = self->options;
    if (settings->tokens) {
        FG_TRY(tokens_load(settings->tokens, &self->tokens, error));
    }
    if (settings->tls_cert) {
        FG_TRY(secret_load(settings->tls_cert, &self->certificate, error));
        FG_TRY(secret_load(settings->tls_key, &self->key, error));
    }
    return FG_OK;
}

static void announce(server *self, const listener *bound) {
    const options *settings = self->options;
    char detail[512];
    (void)snprintf(detail, sizeof detail, "factord %s: %zu graphs in %s, %zu threads, %zu MiB",
                   PACKAGE_VERSION, self->service.registry.graphs,
                   settings->data ? settings->data : "memory", settings->threads,
                   settings->max_memory >> 20);
    log_note(self->log, "started", detail);
    printf("listening on %s://%s\n", settings->tls_cert ? "https" : "http", bound->address);
    (void)fflush(stdout);
}

static fg_status serve(server *self, const listener *bound, fg_error *error) {
    if (self->options->threads > 1 && !(self->burst.sender = sender_start())) {
        return FG_FAIL(error, FG_OVERLOADED, "cannot start a thread");
    }
    FG_TRY(connections_open(self, error));
    uv_timer_init(&self->loop, &self->shutdown);
    self->shutdown.data = self;
    FG_TRY(watch_signal(self, &self->terminate, SIGTERM, begin_shutdown, error));
    FG_TRY(watch_signal(self, &self->interrupt, SIGINT, begin_shutdown, error));
    FG_TRY(start_daemon(self, bound->socket, error));
    announce(self, bound);
    uv_run(&self->loop, UV_RUN_DEFAULT);
    return FG_OK;
}

/* Undoes as much as was started. The loop's last run closes the handles and empties the log. */
static void wind_up(server *self) {
    pump_stop(&self->pump);
    sender_stop(self->burst.sender);
    self->burst.sender = NULL;
    if (self->daemon) {
        MHD_run(self->daemon); /* takes back the connections that were resumed last */
        MHD_stop_daemon(self->daemon);
    }
    connections_close(&self->connections);
    service_close(&self->service);
    log_close(self->log);
    close_if_open(&self->terminate);
    close_if_open(&self->interrupt);
    close_if_open(&self->hang_up);
    close_if_open(&self->shutdown);
    uv_run(&self->loop, UV_RUN_DEFAULT);
    service_free(&self->service);
}

static fg_status open_and_serve(server *self, fg_isa isa, fg_error *error) {
    const options *settings = self->options;
    /* While the graphs load, SIGTERM and SIGINT end the process, but SIGHUP waits for the loop. */
    FG_TRY(watch_signal(self, &self->hang_up, SIGHUP, reload_tokens, error));
    FG_TRY(load_secrets(self, error));
    listener bound;
    FG_TRY(listener_open(settings->listen, !self->tokens, &bound, error));
    self->log = log_open(&self->loop);
    if (!self->log) {
        return FG_FAIL(error, FG_OVERLOADED, "there is no memory for the log");
    }
    const service_settings wanted = {
        .folder = settings->data,
        .limits = {settings->threads, settings->max_memory, settings->max_graphs,
                   settings->max_jobs},
        .isa = isa,
        .shards = settings->shards,
        .shard_url = settings->shard_url,
    };
    FG_TRY(service_open(&self->service, &self->loop, &wanted, error));
    return serve(self, &bound, error);
}

fg_status server_run(const options *settings, fg_isa isa, fg_error *error) {
    server self = {.options = settings, .random = fg_random_seeded((uint64_t)timestamp_now())};
    if (uv_loop_init(&self.loop) != 0) {
        return FG_FAIL(error, FG_OVERLOADED, "cannot start the event loop");
    }
    const fg_status status = open_and_serve(&self, isa, error);
    wind_up(&self);
    uv_loop_close(&self.loop);
    tokens_free(self.tokens);
    secret_free(&self.certificate);
    secret_free(&self.key);
    return status;
}
