/* A listing: a stretch of the messages that pass a filter, copied out with their addresses. Soft
 * evidence is no factor of the graph, and is left out.
 *
 * Making one takes a pass over the whole graph. It is an immutable shared object, which borrows
 * from the graph and does not hold it. */
#ifndef FG_INFER_BP_STORE_LISTING_H
#define FG_INFER_BP_STORE_LISTING_H

#include "factord/messages.h"
#include "infer/component.h"

typedef struct {
    const fg_factor *factor;
    const double *numbers;
    fg_node node;
    uint32_t size; /* of the node */
    uint32_t row;
    int argument;
    fg_heading to;
} fg_listed_message;

/* Which list it is a stretch of. */
typedef struct {
    const fg_messages *store;
    const fg_factor *factor;       /* or NULL for all */
    const fg_reference *variables; /* likewise */
    fg_heading to;
} fg_list_source;

typedef struct {
    fg_list_source source; /* with a reference to the store, and a copy of the variables */
    size_t first, end;     /* the stretch, which may reach past the list's end */
    size_t total;          /* in the whole list */
    fg_listed_message **blocks;
    size_t block_capacity;
    fg_arena arena;
} fg_listing;

/* Gives a new reference. */
fg_status fg_listing_new(fg_context *context, const fg_graph *graph, const fg_list_source *source,
                         size_t first, size_t end, const fg_listing **made);

bool fg_listing_is_of(const fg_listing *listing, const fg_list_source *source);

/* By its place in the whole list, which must be in the stretch. */
const fg_listed_message *fg_listed_at(const fg_listing *listing, size_t place);

#endif
