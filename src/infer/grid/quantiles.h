/* Quantiles of a number that is known, or Gaussian, at each cell of a lattice. */
#ifndef FG_INFER_GRID_QUANTILES_H
#define FG_INFER_GRID_QUANTILES_H

#include "factord/infer.h"
#include "infer/grid/lattice.h"

/* By cell. The mean is not finite at cells that are to be left out. */
typedef struct {
    double mean, deviation;
} fg_conditional;

/* Writes one number for each of the query's probabilities. A count is of math/counts.h at each
 * cell. */
fg_status fg_find_quantiles(const fg_lattice *lattice, const fg_conditional *conditionals,
                            bool is_count, const fg_query *query, fg_arena *scratch,
                            double *quantiles);

#endif
