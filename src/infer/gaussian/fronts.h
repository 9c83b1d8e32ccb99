/* A clique tree, component by component. The front of a clique is a dense matrix with a column for
 * each unknown of its members: first its own, then its separator's. */
#ifndef FG_INFER_GAUSSIAN_FRONTS_H
#define FG_INFER_GAUSSIAN_FRONTS_H

#include "infer/trees/clique_tree.h"

typedef struct {
    fg_clique_tree tree;
    const size_t *first_column;  /* by clique, into the next two */
    const uint32_t *unknowns;    /* of each column */
    const uint32_t *in_parent;   /* a separator column's place in the parent's front; they rise */
    const uint32_t *own;         /* by clique: how many columns are eliminated there */
    const uint32_t *edge_column; /* by edge: where its node starts in its term's front */
    size_t widest;
} fg_fronts;

/* One clique's share of that. */
typedef struct {
    size_t own, width, separator;
    const uint32_t *unknowns;
    const uint32_t *in_parent; /* starts at the separator */
} fg_front;

static inline fg_front fg_front_of(const fg_fronts *fronts, uint32_t clique) {
    const size_t first = fronts->first_column[clique];
    const size_t width = fronts->first_column[clique + 1] - first;
    const size_t own = fronts->own[clique];
    return (fg_front){own, width, width - own, fronts->unknowns + first,
                      fronts->in_parent + first + own};
}

/* `first_unknown` is by node, and ends with the number of unknowns. */
fg_status fg_fronts_build(fg_context *context, const fg_network *network,
                          const uint32_t *first_unknown, const uint32_t *order, fg_fold_rule *fold,
                          fg_arena *arena, fg_fronts *fronts);

#endif
