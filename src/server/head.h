/* A request's head: its path, its query and its headers. */
#ifndef SERVER_HEAD_H
#define SERVER_HEAD_H

#include <microhttpd.h>

#include "routes/route.h"

/* The headers that are read. They borrow from the connection or the arena, and are NULL where
 * absent. */
typedef struct {
    const char *host, *origin, *fetch_site, *authorization, *request_id;
    const char *content_length, *transfer_encoding, *content_type, *json_length, *expect;
    const char *accept, *prefer, *if_match, *idempotency_key, *last_event_id;
    const char *no_create, *last_revision;
    int framings; /* how many headers say where the body ends */
} head;

/* A failure shows in the arena's status. */
void head_gather(struct MHD_Connection *link, fg_arena *arena, head *headers);

/* Refuses a body whose end the daemon would never find, or might find elsewhere than a proxy. */
fg_status head_check_framing(const head *headers, fg_error *error);

/* These put what they read in the call's head arena, and refuse as FG_MALFORMED. */
fg_status head_read_path(call *target, const char *url, route_path *path);
fg_status head_read_query(call *target, struct MHD_Connection *link);
fg_status head_read_headers(call *target, const head *headers);

/* The Content-Length: 0 if there is none, and SIZE_MAX if it is past counting. */
size_t head_declared_length(const head *headers);

#endif
