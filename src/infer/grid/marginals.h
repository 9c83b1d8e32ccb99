/* The marginals, energies and adjoints of a component: those at each cell, weighted and summed. */
#ifndef FG_INFER_GRID_MARGINALS_H
#define FG_INFER_GRID_MARGINALS_H

#include "infer/grid/grid.h"

/* The remainder reports, and has all the terms that anything is wanted of, but for forecasts. A
 * mean or a variance that the tails deny is given as infinite. */
fg_status fg_sum_over_cells(const fg_grid *grid, fg_remainder *remainder);

#endif
