/* The search for an elimination order with small cliques. Its effort follows the cost of the best
 * order so far, and is counted, not timed, so a network always gets the same order. */
#ifndef FG_INFER_DISCRETE_ORDERING_SEARCH_H
#define FG_INFER_DISCRETE_ORDERING_SEARCH_H

#include "infer/discrete/ordering/greedy.h"

/* An order whose cliques have more entries than this, in all, is not worth running. */
#define FG_MOST_ENTRIES 2e9

/* Fills in best->order, unless best->entries comes out infinite: then no order came close. */
fg_status fg_find_order(fg_context *context, const fg_network *network, fg_attempt *best);

#endif
