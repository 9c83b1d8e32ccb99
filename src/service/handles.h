/* Helpers for libuv's handles, and for the structs that embed them. */
#ifndef SERVICE_HANDLES_H
#define SERVICE_HANDLES_H

#include <stdbool.h>
#include <stddef.h>
#include <unistd.h>
#include <uv.h>

/* The struct that a member is embedded in. */
#define OWNER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Closes any libuv handle, unless it is still zeroed. */
static inline void close_if_open(void *handle) {
    if (uv_handle_get_type(handle) != UV_UNKNOWN_HANDLE) {
        uv_close(handle, NULL);
    }
}

/* Takes over a descriptor, which is -1 if it could not be made, and calls back while it is
 * readable. Returns false if that cannot be done. */
static inline bool watch_descriptor(uv_loop_t *loop, uv_poll_t *watch, int descriptor,
                                    uv_poll_cb on_readable) {
    if (descriptor >= 0 && uv_poll_init(loop, watch, descriptor) == 0) {
        return uv_poll_start(watch, UV_READABLE, on_readable) == 0;
    }
    if (descriptor >= 0) {
        close(descriptor);
    }
    return false;
}

/* Undoes that, unless the handle is still zeroed. */
static inline void close_with_descriptor(uv_poll_t *watch) {
    int descriptor;
    if (uv_fileno((uv_handle_t *)watch, &descriptor) == 0) {
        uv_close((uv_handle_t *)watch, NULL);
        close(descriptor);
    }
}

#endif
