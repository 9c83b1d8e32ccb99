/* Independent draws from an integrand, by rejection from an envelope that follows its lattice. */
#ifndef FG_INFER_GRID_DRAWS_H
#define FG_INFER_GRID_DRAWS_H

#include "base/random.h"
#include "infer/grid/lattice.h"

fg_status fg_draw_points(const fg_lattice *lattice, size_t count, fg_random *random,
                         fg_arena *arena, fg_grid_point *points);

#endif
