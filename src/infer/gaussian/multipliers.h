/* Hard rows at the cost of a Cholesky factorisation, where they are independent and determine no
 * more than single unknowns outright.
 *
 * A hard row c x = d becomes the soft row  s (c x - d) + m,  where the new unknown m has a prior of
 * variance minus one, which takes the row's noise away again. That is exact for any scale s: it is
 * the augmented Lagrangian, with m as the multiplier. Each m is eliminated after its row's
 * unknowns, and has a negative pivot. */
#ifndef FG_INFER_GAUSSIAN_MULTIPLIERS_H
#define FG_INFER_GAUSSIAN_MULTIPLIERS_H

#include "infer/gaussian/reader.h"

/* As fg_cholesky_solve. It takes neither draws nor damping. */
fg_status fg_solve_by_multipliers(fg_sparse *system, const fg_sink *sink, fg_solution *solution,
                                  bool *accurate);

#endif
