/* The inside of the message store. */
#ifndef FG_INFER_BP_STORE_STORE_H
#define FG_INFER_BP_STORE_STORE_H

#include "factord/messages.h"
#include "infer/bp/passing.h"

/* What is done with each component, once the old store's messages are in it. */
typedef fg_status fg_store_visit(void *user, fg_passing *passing, fg_outcome *outcome);

/* Answers a query, leaving out the losses, with `visit` in the solvers' place. Unless `to` is NULL,
 * *to has the messages as the visits leave them. */
fg_status fg_store_walk(fg_context *context, const fg_graph *graph, const fg_messages *from,
                        const fg_query *query, fg_store_visit *visit, void *user, fg_arena *arena,
                        fg_answer *answer, const fg_messages **to);

/* The same, for the visits alone. */
fg_status fg_store_visit_all(fg_context *context, const fg_graph *graph, const fg_messages *from,
                             fg_store_visit *visit, void *user, fg_arena *scratch,
                             const fg_messages **to);

/* The argument of its factor that an edge comes through. */
static inline int fg_argument_at(const fg_passing *passing, uint32_t term, uint32_t edge) {
    const fg_plate *plate = fg_plate_of(passing->component, term);
    return plate->form.ports[fg_edge_port(passing->component, term, edge)].argument;
}

/* transfer.c */

/* Takes the messages, and borrows the cavities, of the edges that the store has. */
fg_status fg_passing_load(fg_passing *passing, const fg_messages *from);

/* The messages must be in the store's arena. */
fg_status fg_passing_save(const fg_passing *passing, fg_messages *to);

/* Puts a cavity, which must outlive the visit, in the place of an edge's own. */
fg_status fg_passing_hold(fg_passing *passing, uint32_t edge, const double *cavity);

#endif
