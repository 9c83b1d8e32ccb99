/* Draws of a whole component, from draws of the grid's coordinates. */
#ifndef FG_INFER_GRID_JOINT_DRAWS_H
#define FG_INFER_GRID_JOINT_DRAWS_H

#include "infer/grid/posterior.h"

/* Gives as many as the query asks for, or the best assignment at one point. `each` draws share a
 * point, but for the last few. */
fg_status fg_give_draws_at(const fg_posterior *posterior, fg_rows points, size_t each,
                           fg_random *random, fg_arena *arena);

#endif
