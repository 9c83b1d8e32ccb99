/* Marginals that have been given already, for solvers that go on to correct them. */
#ifndef FG_INFER_TERMS_GIVEN_H
#define FG_INFER_TERMS_GIVEN_H

#include <math.h>

#include "infer/component.h"

/* Those of one continuous node's element, known components included. */
typedef struct {
    size_t size;
    const double *known; /* NaN where it is not; or NULL */
    double *mean, *cov;
    double *quantiles; /* size x the query's; or NULL */
} fg_given_marginal;

/* False if the node is not wanted. */
bool fg_find_given(const fg_component *component, uint32_t node, fg_given_marginal *given);

static inline bool fg_is_inferred(const fg_given_marginal *given, size_t i) {
    return !given->known || isnan(given->known[i]);
}

/* Adds scale shift shift' to the covariance. The shift is over the node's unknown components. */
void fg_widen_given(const fg_given_marginal *given, double scale, const double *shift);

#endif
