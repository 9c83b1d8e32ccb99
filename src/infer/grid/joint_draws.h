/* Draws of a whole component, from draws of the grid's coordinates. */
#ifndef FG_INFER_GRID_JOINT_DRAWS_H
#define FG_INFER_GRID_JOINT_DRAWS_H

#include "infer/grid/posterior.h"

/* How many of the query's draws share a point. One, unless they would take long and are only
 * approximate. */
size_t fg_draws_per_point(const fg_posterior *posterior);

/* Gives as many as the query asks for, or the best assignment at one point. */
fg_status fg_give_draws_at(const fg_posterior *posterior, fg_rows points, fg_random *random,
                           fg_arena *arena);

#endif
