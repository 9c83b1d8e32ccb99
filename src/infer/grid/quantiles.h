/* Quantiles of a number that is known, or Gaussian, at each of some weighted points. */
#ifndef FG_INFER_GRID_QUANTILES_H
#define FG_INFER_GRID_QUANTILES_H

#include "factord/infer.h"
#include "infer/grid/points.h"

/* By point. The mean is not finite at points that are to be left out. */
typedef struct {
    double mean, deviation;
} fg_conditional;

/* Writes one number for each of the query's probabilities. A count is of math/counts.h at each
 * point. */
fg_status fg_find_quantiles(fg_context *context, const fg_points *points,
                            const fg_conditional *conditionals, bool is_count,
                            const fg_query *query, fg_arena *scratch, double *quantiles);

#endif
