/* The layout of a Cholesky factor with few entries in each column, as that of a chain, a tree, or
 * either with a few loops or static unknowns. Dense fronts would be mostly padding there.
 *
 * The unknowns are taken in cells of one to three, the most that divides every node's size. Cell c
 * has the unknowns from c times that size. The factor has a square block for each cell, its pivot,
 * and one for each link: a pair of a cell and a later one that it is joined to when it goes. */
#ifndef FG_INFER_GAUSSIAN_SIMPLICIAL_PLAN_H
#define FG_INFER_GAUSSIAN_SIMPLICIAL_PLAN_H

#include "infer/gaussian/system.h"

enum { FG_LARGEST_CELL = 3 };

typedef struct {
    uint32_t cell_size, cell_count;
    const uint32_t *order;      /* of cells */
    const uint32_t *first_link; /* by cell, and one more */
    const uint32_t *later;      /* by link: its later cell. A cell's are in the order. */
    size_t most_links;          /* of one cell */
    double work;                /* of one pass */
} fg_simplicial_plan;

/* Takes the plan's order. Sets plan->simplicial, unless the network
 * is too wide for that to pay. */
fg_status fg_plan_simplicial(fg_context *context, const fg_network *network, fg_sparse_plan *plan);

/* How many numbers the factor has. */
static inline double fg_simplicial_numbers(const fg_simplicial_plan *plan) {
    return ((double)plan->cell_count + plan->first_link[plan->cell_count]) * plan->cell_size *
           plan->cell_size;
}

#endif
