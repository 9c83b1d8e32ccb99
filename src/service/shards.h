/* Calls to the other servers of a cluster. A proxy sends each request to the one shard that holds
 * its graph, so these are only for what spans shards: listing, copying an operand, and moving a
 * graph.
 *
 * Only the shards that the operator listed are ever called, and with the caller's own token, so a
 * request can do nothing on another shard that it could not have done there itself. */
#ifndef SERVICE_SHARDS_H
#define SERVICE_SHARDS_H

#include "service/call.h"
#include "service/libcurl.h"

enum { SHARD_COPY_SECONDS = 120 }; /* the patience for one to prepare a copy of a graph */

/* Does not change once it is open, so any thread may read it. Empty for a lone server. */
typedef struct {
    fg_arena arena;
    const char **urls; /* of all the shards, ending with NULL */
    size_t count;
    const char *own; /* one of those */
    libcurl curl;
} shard_list;

typedef struct {
    const char *method, *path;
    const fg_value *body; /* or NULL */
    long patience;        /* seconds of silence after which the shard is given up */
} shard_request;

typedef struct {
    fg_value document;
    uint64_t revision; /* from the ETag, or 0 */
} shard_reply;

/* `urls` is separated by commas, or NULL. Call this before other threads start. */
fg_status shards_open(fg_context *context, const char *urls, const char *own, shard_list *shards);
void shards_close(shard_list *shards);

/* Refuses a call that makes no sense on a lone server. */
fg_status shards_check(call *self);

/* Reads a field that names one of the shards, if it is given. */
fg_status shards_read(call *self, const fg_value *input, const char *field, const char **url);

/* Blocks without holding a core, so on the loop it fails as FG_DEFERRED. A shard's refusal comes
 * back as this call's own, and a shard that does not answer as FG_OVERLOADED. The reply borrows
 * from the call's arena. */
fg_status shards_ask(call *self, const char *url, const shard_request *asked, shard_reply *answer);

/* Assigns a copy of a graph that another shard holds, or fails as FG_NOT_FOUND if none does. */
fg_status shards_fetch(call *self, const char *name, revision *fetched);

#endif
