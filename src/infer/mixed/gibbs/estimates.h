/* Marginals from the chains' tallies (tour.h), and their errors from how the chains differ. */
#ifndef FG_INFER_MIXED_GIBBS_ESTIMATES_H
#define FG_INFER_MIXED_GIBBS_ESTIMATES_H

#include "infer/mixed/gibbs/chains.h"

typedef struct {
    const fg_chains *chains;
    double *values; /* scratch: the estimates of one node */
} fg_estimates;

/* A failure shows in the chains' arena. */
fg_estimates fg_estimates_new(const fg_chains *chains);

/* The largest standard error of a probability. Those of a mean, in deviations, and of a deviation,
 * as a share of itself, count for a third. */
double fg_estimates_error(const fg_estimates *estimates);

void fg_estimates_give(const fg_estimates *estimates);

#endif
