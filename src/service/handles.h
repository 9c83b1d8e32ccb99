/* For structs that embed libuv's handles, or other things whose callbacks get only the member. */
#ifndef SERVICE_HANDLES_H
#define SERVICE_HANDLES_H

#include <stddef.h>
#include <uv.h>

/* The struct that a member is embedded in. */
#define OWNER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Closes any libuv handle, unless it is still zeroed. */
static inline void close_if_open(void *handle) {
    if (uv_handle_get_type(handle) != UV_UNKNOWN_HANDLE) {
        uv_close(handle, NULL);
    }
}

#endif
