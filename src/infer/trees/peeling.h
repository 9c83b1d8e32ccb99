/* Networks without loops, and an order in which one can be peeled from its leaves inwards. The
 * order keeps close to the reverse of the nodes' own, so that a large network is read from memory
 * in order too. */
#ifndef FG_INFER_TREES_PEELING_H
#define FG_INFER_TREES_PEELING_H

#include "infer/component.h"

fg_status fg_is_forest(fg_context *context, const fg_network *network, bool *forest);

/* The terms with several edges. By a term's turn, all its nodes but one, its parent, are leaves: no
 * later term has them. */
typedef struct {
    uint32_t count;
    uint32_t *terms;
    uint32_t *parent_edges; /* by turn too; may be NULL */
} fg_peeling;

/* How many turns a forest has at most, which is the room that fg_peel needs. */
static inline uint32_t fg_most_turns(const fg_network *network) {
    return network->first_edge[network->term_count] - network->term_count;
}

/* Fills in the peeling's arrays and count. FG_DECLINED, with no error set, if there is a loop. */
fg_status fg_peel(fg_context *context, const fg_network *network, fg_peeling *peeling);

#endif
