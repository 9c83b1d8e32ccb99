/* The residual of a linear form, in a row whose ports are all known. */
#ifndef FG_FACTORS_RESIDUAL_H
#define FG_FACTORS_RESIDUAL_H

#include "graph/factor.h"

/* `magnitudes`, unless it is NULL, takes the summed sizes of the parts of each entry. */
void fg_find_residual(const fg_batch *batch, const fg_form *form, size_t row, double *residual,
                      double *magnitudes);

#endif
