#include "server/log.h"

#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "service/timestamp.h"
#include "wire/write.h"

enum { PAGE_BYTES = 1 << 20, GATHER_MILLISECONDS = 20, USUAL_FIELDS = 14 };

struct logger {
    uv_timer_t timer;
    uv_fs_t request;
    bool writing, closing;
    size_t dropped;
    uv_buf_t lines;           /* that are being written */
    int filling;              /* the page that takes new lines, while the other is written */
    size_t length;            /* of those lines */
    char pages[][PAGE_BYTES]; /* two, which take no memory until they are written to */
};

enum { LOGGER_BYTES = sizeof(logger) + (size_t)2 * PAGE_BYTES };

static void flush(logger *log);

static void free_logger(uv_handle_t *timer) {
    fg_deallocate(NULL, timer->data, LOGGER_BYTES);
}

static void on_timer(uv_timer_t *timer) {
    flush(timer->data);
}

static void on_written(uv_fs_t *request) {
    logger *log = request->data;
    for (size_t i = request->result > 0 ? (size_t)request->result : 0; i < log->lines.len; i++) {
        log->dropped += log->lines.base[i] == '\n'; /* as when a pipe that does not block is full */
    }
    uv_fs_req_cleanup(request);
    log->writing = false;
    if (log->closing || !uv_is_active((uv_handle_t *)&log->timer)) {
        flush(log);
    }
}

static void report_dropped(logger *log) {
    char detail[64];
    (void)snprintf(detail, sizeof detail, "%zu lines were dropped", log->dropped);
    log->dropped = 0;
    log_note(log, "log_overflow", detail);
}

static void flush(logger *log) {
    if (log->writing) {
        return;
    }
    if (log->length > 0) {
        log->lines = uv_buf_init(log->pages[log->filling], (unsigned)log->length);
        log->filling = !log->filling;
        log->length = 0;
        log->writing = uv_fs_write(log->timer.loop, &log->request, STDERR_FILENO, &log->lines, 1,
                                   -1, on_written) == 0;
        if (log->dropped > 0) {
            report_dropped(log);
        }
    }
    if (log->closing && !log->writing) {
        uv_close((uv_handle_t *)&log->timer, free_logger);
    }
}

logger *log_open(uv_loop_t *loop) {
    fg_error ignored;
    logger *log = fg_allocate(NULL, LOGGER_BYTES, &ignored);
    if (log) {
        *log = (logger){.timer.data = log, .request.data = log};
        uv_timer_init(loop, &log->timer);
    }
    return log;
}

void log_close(logger *log) {
    if (log) {
        log->closing = true;
        flush(log);
    }
}

fg_builder log_begin(fg_arena *arena, const char *event) {
    fg_builder line = fg_build(arena, USUAL_FIELDS);
    fg_put(&line, "time", timestamp_text(arena, timestamp_now()));
    fg_put(&line, "event", fg_text(event));
    return line;
}

void log_write(logger *log, const fg_builder *line) {
    const fg_value record = fg_built_record(line);
    char *text = log->pages[log->filling] + log->length;
    const size_t room = PAGE_BYTES - log->length;
    const size_t length = line->arena->status == FG_OK ? wire_print_json(&record, text, room) : 0;
    if (length == 0 || length == room) {
        log->dropped++;
        return;
    }
    if (log->length == 0) {
        uv_timer_start(&log->timer, on_timer, GATHER_MILLISECONDS, 0);
    }
    text[length] = '\n';
    log->length += length + 1;
}

void log_note(logger *log, const char *event, const char *detail) {
    fg_context context;
    fg_context_init(&context);
    fg_arena arena;
    fg_arena_init(&arena, &context);
    fg_builder line = log_begin(&arena, event);
    fg_put(&line, "detail", fg_text(detail));
    log_write(log, &line);
    fg_arena_free(&arena);
}
