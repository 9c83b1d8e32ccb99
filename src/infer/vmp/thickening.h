/* The heavy tails that uncertain noise gives the real nodes.
 *
 * Their belief has the covariance that goes with E[P]. The true one is the mean, over P, of the
 * covariance given P. That is larger, and no linear response shows it. So each pool is given the
 * lesser precision that has this covariance, which corrects the mean to the same order. It is exact
 * where one pool determines its unknowns, which then have Student's distribution. */
#ifndef FG_INFER_VMP_THICKENING_H
#define FG_INFER_VMP_THICKENING_H

#include "infer/vmp/reals.h"

/* After an update: weakens the pools' transforms, for a draw or for what follows. Clears *matters
 * if that changes next to nothing. */
fg_status fg_thicken_pools(const fg_reals *reals, bool *matters);

/* After an update that gave the marginals: does that, and gives them again. *ratios is
 * NULL, or has for each unknown that is wanted the factor by which its variance grew. */
fg_status fg_thicken_marginals(fg_reals *reals, double **ratios);

/* Once the variances are final: the quantiles of the Student's distributions that have those, and
 * that are this much wider than the Gaussians at their middles. */
fg_status fg_give_thick_quantiles(const fg_reals *reals, double *ratios);

#endif
