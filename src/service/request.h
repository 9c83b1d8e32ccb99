/* What a client asked for and what it gets back, apart from how either travels. */
#ifndef SERVICE_REQUEST_H
#define SERVICE_REQUEST_H

#include <stdint.h>

#include "wire/write.h"

enum { MAX_GRAPH_NAME = 128, MAX_HOLDER_NAME = 63 };

/* The most that a client may skip to: far enough below 2^53 that every later one is a double. */
#define MAX_GIVEN_REVISION ((uint64_t)1 << 50)

/* What a caller may do. */
typedef struct {
    char holder[MAX_HOLDER_NAME + 1]; /* empty where the server has no tokens */
    char prefix[MAX_GRAPH_NAME + 1];  /* of the graphs that it may touch */
    bool may_write;
} grant;

typedef enum { ACCEPT_JSON, ACCEPT_BINARY, ACCEPT_CSV } reply_form;

/* Texts are NULL where they were not given. */
typedef struct {
    const char *id;
    grant grant;
    const char *graph, *item; /* from the path: the graph's name, and a factor's or a job's */
    fg_value query;           /* a record of texts */

    const char *body;
    size_t length;
    size_t json_length; /* of a binary body; otherwise 0 */

    const char *content_type, *if_match, *idempotency_key, *last_event_id;
    reply_form accept;
    bool async;
    bool no_create;            /* a proxy is looking for the shard that has the graph */
    uint64_t last_revision;    /* that the name had on the shard where it looked; or 0 */
    const char *authorization; /* only ever passed on to other shards */
} request;

typedef struct {
    int status;
    fg_value document;        /* null if there is none, or if the handler made the body itself */
    const char *content_type; /* NULL if there is no body */
    wire_body body;
    bool binary;       /* the body is JSON and then raw arrays */
    uint64_t revision; /* the entity tag; 0 for none */
    const char *location;
    const char *const *headers; /* further ones: name, value, ..., NULL */
    bool replayed; /* it is the reply to an earlier request with the same idempotency key */
    struct graph_entry *stream; /* unless NULL, the body is this graph's events as they happen */
} reply;

/* Letters, digits and `_-.:@~`, not starting with a dot: safe as is in a URL or a header. */
bool is_graph_name(const char *text);

bool grant_covers(const grant *given, const char *graph);

/* Refuses a graph that the grant does not cover, or a write that it does not allow. */
fg_status grant_check(const grant *given, const char *graph, bool writes, fg_error *error);

/* Whether an If-Match header holds for a graph that exists. */
bool if_match_holds(const char *header, uint64_t revision);

#endif
