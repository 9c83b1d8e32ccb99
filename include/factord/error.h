/* Statuses and errors. A call that can fail returns a status and, unless that is FG_OK, has
 * filled in an error that names the culprit and the cure. */
#ifndef FACTORD_ERROR_H
#define FACTORD_ERROR_H

#include <stdbool.h>

/* X(constant, code, HTTP status). The last three steer work inside the process. */
#define FG_STATUSES(X)                                                                             \
    X(FG_OK, "ok", 200)                                                                            \
    X(FG_MALFORMED, "malformed", 400)                                                              \
    X(FG_UNAUTHORISED, "unauthorised", 401)                                                        \
    X(FG_FORBIDDEN, "forbidden", 403)                                                              \
    X(FG_NOT_FOUND, "not_found", 404)                                                              \
    X(FG_METHOD_NOT_ALLOWED, "method_not_allowed", 405)                                            \
    X(FG_EXISTS, "exists", 409)                                                                    \
    X(FG_BUSY, "busy", 409)                                                                        \
    X(FG_STALE_REVISION, "stale_revision", 412)                                                    \
    X(FG_TOO_LARGE, "too_large", 413)                                                              \
    X(FG_INVALID, "invalid", 422)                                                                  \
    X(FG_POLARITY, "polarity", 422)                                                                \
    X(FG_IMPOSSIBLE_DATA, "impossible_data", 422)                                                  \
    X(FG_UNDERDETERMINED, "underdetermined", 422)                                                  \
    X(FG_COLLAPSE, "collapse", 422)                                                                \
    X(FG_TOO_EXPENSIVE, "too_expensive", 422)                                                      \
    X(FG_OVERLOADED, "overloaded", 503)                                                            \
    X(FG_STORAGE, "storage", 507)                                                                  \
    X(FG_CANCELLED, "cancelled", 409) /* the context's monitor said stop */                        \
    X(FG_DEFERRED, "deferred", 503)   /* the work is past the context's allowance */               \
    X(FG_DECLINED, "declined", 422)   /* a solver leaves these numbers to the next one */

#define FG_STATUS_CONSTANT(constant, code, http) constant,
typedef enum { FG_STATUSES(FG_STATUS_CONSTANT) } fg_status;
#undef FG_STATUS_CONSTANT

typedef struct {
    fg_status status;
    long line;         /* in a file, from 1; 0 where there is none */
    char pointer[256]; /* RFC 6901, into the document that was given; may be empty */
    char detail[512];  /* UTF-8 */
} fg_error;

const char *fg_status_code(fg_status status);
int fg_status_http(fg_status status);

/* Whether a failure says nothing of the graph, and so must end the call. */
static inline bool fg_is_interruption(fg_status status) {
    return status == FG_DEFERRED || status == FG_CANCELLED || status == FG_OVERLOADED;
}

/* Starts the error afresh. */
void fg_error_set(fg_error *error, fg_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* fg_error_set as an expression whose value is the status: `return FG_FAIL(...)`. */
#define FG_FAIL(error, status, ...) (fg_error_set(error, status, __VA_ARGS__), (status))

/* The pointer is built from the inside out, as a failure returns through the document. These put
 * one step in front of it unless status is FG_OK, and return status. */
fg_status fg_in_field(fg_error *error, const char *key, fg_status status);
fg_status fg_in_item(fg_error *error, unsigned long index, fg_status status);

/* Returns from the calling function if the call fails. */
#define FG_TRY(call)                                                                               \
    do {                                                                                           \
        const fg_status fg_tried = (call);                                                         \
        if (fg_tried != FG_OK) {                                                                   \
            return fg_tried;                                                                       \
        }                                                                                          \
    } while (0)

#endif
