/* libcurl, loaded when it is wanted. Only a shard calls other servers, and linking the library
 * would cost every server 3 MB of memory for it and the twenty others that it brings. */
#ifndef SERVICE_LIBCURL_H
#define SERVICE_LIBCURL_H

#include <curl/curl.h>

#include "factord/error.h"

#define LIBCURL_FUNCTIONS(X)                                                                       \
    X(global_init)                                                                                 \
    X(global_cleanup)                                                                              \
    X(easy_init)                                                                                   \
    X(easy_setopt)                                                                                 \
    X(easy_perform)                                                                                \
    X(easy_getinfo)                                                                                \
    X(easy_header)                                                                                 \
    X(easy_strerror)                                                                               \
    X(easy_cleanup)                                                                                \
    X(slist_append)                                                                                \
    X(slist_free_all)

/* Each member is the function curl_<member>. */
typedef struct {
#define DECLARE(name) __typeof__(curl_##name) *(name);
    LIBCURL_FUNCTIONS(DECLARE)
#undef DECLARE
} libcurl;

/* Loads the library, for good, and initialises it. Call this before other threads start. */
fg_status libcurl_open(libcurl *curl, fg_error *error);

#endif
