/* The marginals, energies and adjoints of a component: those at each point, weighted and summed. */
#ifndef FG_INFER_GRID_MARGINALS_H
#define FG_INFER_GRID_MARGINALS_H

#include "infer/grid/points.h"
#include "infer/grid/posterior.h"

/* Leaves forecasts out. A mean or a variance that a lattice's tails deny is given as infinite. */
fg_status fg_sum_over_points(const fg_posterior *posterior, const fg_points *points,
                             fg_arena *arena);

#endif
