/* The parts of a remainder, and the solver of each. They follow from its plates' forms. */
#ifndef FG_INFER_GRID_PARTS_H
#define FG_INFER_GRID_PARTS_H

#include "infer/grid/remainder.h"

enum { FG_SHORTEST_CHAIN = 8 }; /* that is worth its own solver */

/* A network for each kind of form; or under a nested grid, one for all, with no solver yet. */
fg_status fg_make_parts(fg_remainder *r);

/* FG_DECLINED unless all the plates lie along one chain, whose solver can meet the query's goal. */
fg_status fg_make_chain_part(fg_remainder *r);

/* For each solve, since these solvers' plans may hold numbers. The solver that is found first is
 * kept to, so that log Z stays smooth. */
fg_status fg_analyse_nested_part(fg_remainder *r);

#endif
