/* Sites: the Gaussian factors over s that stand in for the others. */
#ifndef FG_INFER_EP_SITE_H
#define FG_INFER_EP_SITE_H

#include "infer/ep/tilt.h"

/* As a share of the belief's. A site needs some precision in order to pull. */
#define FG_LEAST_PRECISION 1e-10

enum { FG_LONGEST_SITE = FG_MOST_PROJECTED + FG_PROJECTED_SQUARE };

/* A site of size n is exp(pull' s - s' precision s / 2), stored as n + n x n numbers in that order.
 * A belief about s is stored likewise, as its mean and covariance. */
static inline size_t fg_site_length(size_t size) {
    return size + size * size;
}

/* A lean says how a tilted distribution is skewed. With t about its mean, and g = E[t |t|^2], it is
 * the pull on s that g is on t, and then |g|^2. For one number, g is the skewness. */
static inline size_t fg_lean_length(size_t size) {
    return size + 1;
}

/* A site as equations with standard normal errors, root s = offset, stored as the offset and then
 * the root. Directions that have no precision get none of the pull. */
void fg_site_equations(size_t size, const double *site, double *equations);

/* Writes the site that, with the cavity, has the tilted moments; but where its precision would fall
 * below the least, only the mean is matched. Returns how far the belief has to move, in its own
 * standard deviations, or NaN if the tilted distribution is of no use.
 *
 * In t, the cavity has the precision I - P and the pull -p, for the site's P and p. So the new site
 * has P' = inverse(tilted cov) - I + P, and p' = (I - P + P') tilted mean + p. */
double fg_match_moments(const fg_tilt *tilt, const fg_tilted *tilted, double *site);

/* The same, for a site that is a product of two: one on the numbers before `split`, and one on the
 * rest. Each matches its own part's moments, starting from the `present` site and its belief. */
double fg_match_apart(const fg_tilt *tilt, const fg_tilted *tilted, size_t split,
                      const double *belief, const double *present, double *site);

void fg_find_lean(const fg_tilt *tilt, const fg_tilted *tilted, const fg_tilt_points *points,
                  double *lean);

#endif
