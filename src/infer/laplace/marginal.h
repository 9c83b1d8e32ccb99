/* A node's belief, from a Gaussian in the coordinates of its chart. */
#ifndef FG_INFER_LAPLACE_MARGINAL_H
#define FG_INFER_LAPLACE_MARGINAL_H

#include "infer/laplace/estimate.h"

/* `cov` is that of a step from the value. `scratch` holds three squares of the value's size. */
void fg_give_marginal(const fg_component *component, uint32_t node, const fg_chart *chart,
                      const double *value, const double *cov, double *scratch);

#endif
