/* One greedy attempt at an elimination order. Whatever the rule, a node whose neighbours are all
 * joined goes first, since that can do no harm; it takes constant time, so trees take linear. */
#ifndef FG_INFER_DISCRETE_ORDERING_GREEDY_H
#define FG_INFER_DISCRETE_ORDERING_GREEDY_H

#include "infer/component.h"

/* Which node goes next. */
typedef enum {
    FG_HARMLESS_ONLY,   /* none: the order ends here */
    FG_LEAST_FILL,      /* the one that adds the least weight of edges */
    FG_LEAST_MEAN_FILL, /* the same, for each unit of weight among its neighbours */
    FG_LEAST_RANK,      /* the one of the lowest rank, and among those, of the least fill */
} fg_greedy_rule;

typedef struct {
    fg_greedy_rule rule;
    const uint32_t *rank; /* by node, for FG_LEAST_RANK */
    const bool *stays;    /* by node, or NULL: it is never eliminated, and is not in the order */
    double noise;         /* each score is raised by a random share of itself, up to this */
    uint64_t seed;
    double most_entries; /* the attempt is given up past this */
} fg_greedy;

typedef struct {
    uint32_t *order; /* room for every node, from the caller */
    uint32_t length;
    double entries; /* of the cliques of all the nodes in the order; infinite if it was given up */
    double work;    /* that the attempt took */
} fg_attempt;

fg_status fg_order_greedily(fg_context *context, const fg_network *network, const fg_greedy *greedy,
                            fg_attempt *attempt);

#endif
