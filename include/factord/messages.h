/* Message passing, driven by hand.
 *
 * A store holds the message that each factor last sent along each of its edges. It is immutable and
 * reference-counted, and any number of threads may read one. NULL is the store in which nothing has
 * been sent. A store is tied to no revision: every call takes the graph as it is now, keeps the
 * messages of the edges that it still has, and starts the others flat. So an edit costs the store
 * nothing.
 *
 * Messages are likelihoods: each excludes what came in on its own edge, and its scale means
 * nothing. As a document, one is a record with its address
 *
 *     factor    a name
 *     row       in the factor's plate (0)
 *     channel   "of", or "over[1]" in a list, or "mean.0" in a formula
 *     to        "variable" (the default) or "factor"
 *     variable  "x[3]"; follows from the others, and is not read
 *
 * and its content. For a discrete variable that is `probs`, or `log_probs` with null for minus
 * infinity. For a real one it is over the components that are not observed: `precision` and `shift`
 * for exp(shift' x - x' precision x / 2), with `hard`: {A, equals} if it also confines x to
 * A x = equals. `mean` and `cov` may be written in their place. */
#ifndef FACTORD_MESSAGES_H
#define FACTORD_MESSAGES_H

#include "factord/infer.h"

typedef struct fg_messages fg_messages;

/* Both accept NULL. */
const fg_messages *fg_messages_retain(const fg_messages *messages);
void fg_messages_release(const fg_messages *messages);

/* Runs query->sweeps.max_sweeps sweeps from `from`, or fewer if the messages stop moving, and
 * answers the query from where they end; its `method` is not read. With no sweeps this only reads.
 * A belief that does not exist yet is NaN. Unless `to` is NULL, *to is the new store. */
fg_status fg_messages_step(fg_context *context, const fg_graph *graph, const fg_messages *from,
                           const fg_query *query, fg_arena *arena, fg_answer *answer,
                           const fg_messages **to);

typedef enum { FG_TO_VARIABLE, FG_TO_FACTOR, FG_TO_EITHER } fg_heading;

/* "variable" and "factor", ending with NULL. */
extern const char *const fg_heading_names[];

typedef struct {
    const char *factor;            /* a name, or NULL for all */
    const fg_reference *variables; /* only the edges at these elements, or NULL for all */
    fg_heading to;
    size_t offset, limit; /* of those that pass, leave out the first `offset`, and give `limit` */
} fg_message_filter;

/* The record {messages, total}: a list, and how many pass the filter. It borrows from the arena
 * and from the graph. Fails with FG_NOT_FOUND if the filter's factor does not exist. */
fg_status fg_messages_export(fg_context *context, const fg_graph *graph, const fg_messages *from,
                             const fg_message_filter *filter, fg_arena *arena, fg_value *document);

/* *to is `from` with a list of messages written over it; an error's pointer is into that list. A
 * message to a factor stands in for the product of the variable's others until a sweep has used
 * it. */
fg_status fg_messages_write(fg_context *context, const fg_graph *graph, const fg_messages *from,
                            const fg_value *list, const fg_messages **to);

/* The store as a few flat arrays, to be kept. They borrow from it, and hold bits, not numbers, so
 * they do not survive JSON. A failure shows in the arena's status. */
fg_value fg_messages_save(const fg_messages *messages, fg_arena *arena);
fg_status fg_messages_restore(fg_context *context, const fg_value *saved, const fg_messages **to);

/* Backwards: the message that, arriving at one element besides all the others, would give it this
 * marginal once belief propagation has settled. Both are contents as above. The store is not
 * involved. Fails with FG_IMPOSSIBLE_DATA if there is no such message. */
fg_status fg_messages_explain(fg_context *context, const fg_graph *graph,
                              const fg_reference *element, const fg_value *marginal,
                              const fg_sweep_options *sweeps, fg_arena *arena, fg_value *message,
                              fg_report *report);

#endif
