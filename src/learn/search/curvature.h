/* The part of the objective's Hessian that can be worked out in one pass over the data, where
 * differences of the gradient would take a pass for each number: that of a regression's
 * coefficients.
 *
 * It covers the real parameters that formulas read, if each factor on them has nothing to infer but
 * missing outcomes, and reads them through one argument p = J x + c: an affine formula, or the
 * parameter itself. The Hessian is then the sum over rows of J' h J, where h is the energy's in p
 * (infer/forms/bends.h).
 */
#ifndef FG_LEARN_SEARCH_CURVATURE_H
#define FG_LEARN_SEARCH_CURVATURE_H

#include "learn/objective.h"

#define FG_UNCOVERED SIZE_MAX

typedef struct {
    size_t count;     /* of the numbers that it covers, which may be none */
    size_t *index_of; /* by place in the space: among those, in order; or FG_UNCOVERED */
    double *matrix;   /* count x count: the upper triangle */
    bool is_altered;  /* for a search, so that it is not the Hessian */
} fg_curvature;

/* Covers only blocks whose `scales` are above zero. The result lasts until the next call. */
fg_status fg_find_curvature(fg_objective *objective, const double *values, const double *scales,
                            fg_curvature *curvature);

/* The same, changed to guide a search. A row whose p is one number and whose h is negative has the
 * sign turned. And it covers losses, with the same h in all rows: what an affine formula reads, or
 * any formula if the loss has kinks, where differences would find no curvature or a spike. */
fg_status fg_find_search_curvature(fg_objective *objective, const fg_point *point,
                                   const double *scales, fg_curvature *curvature);

static inline bool fg_covers(const fg_curvature *curvature, size_t place) {
    return curvature->index_of[place] != FG_UNCOVERED;
}

/* The entry for two places that it covers. */
static inline double fg_curvature_at(const fg_curvature *curvature, size_t a, size_t b) {
    const size_t i = curvature->index_of[a];
    const size_t j = curvature->index_of[b];
    return curvature->matrix[i < j ? i * curvature->count + j : j * curvature->count + i];
}

#endif
