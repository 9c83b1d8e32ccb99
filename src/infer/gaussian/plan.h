/* The plan of a system: its order of elimination, and the layout of its Cholesky factor. A narrow
 * network has that by columns (simplicial_plan.h), and any other by fronts (frontal_plan.h). */
#ifndef FG_INFER_GAUSSIAN_PLAN_H
#define FG_INFER_GAUSSIAN_PLAN_H

#include "infer/gaussian/frontal_plan.h"
#include "infer/gaussian/simplicial_plan.h"
#include "infer/gaussian/system.h"

struct fg_sparse_plan {
    fg_arena arena;
    uint32_t unknown_count;
    const uint32_t *first_unknown; /* by node */
    const uint32_t *order;         /* of nodes */
    double updates;                /* that the order takes, as in ordering.h */
    size_t widest_term;

    const fg_simplicial_plan *simplicial; /* one of these two is set */
    const fg_frontal_plan *frontal;
};

typedef struct {
    const uint32_t *nodes;
    double updates;
} fg_order;

/* fg_sparse_analyse, in this order unless it is NULL. */
fg_status fg_plan_in_order(fg_context *context, const fg_network *network, const fg_order *order,
                           const fg_sparse_plan **plan);

#endif
