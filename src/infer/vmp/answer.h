/* What a finished ascent gives to the problem. */
#ifndef FG_INFER_VMP_ANSWER_H
#define FG_INFER_VMP_ANSWER_H

#include "infer/vmp/response.h"

/* The marginals, energies and gradients that are wanted. It may raise the bound a little.
 * Unless the response is all zeros, real nodes are thickened too (thickening.h). */
fg_status fg_vmp_give_marginals(fg_vmp *vmp, const fg_vmp_response *response);

/* Draws from the belief, moved at random along the directions that widen it. Each leaf is drawn
 * given the draw of its parents and parameters. */
fg_status fg_vmp_give_draws(fg_vmp *vmp, const fg_vmp_response *response, uint64_t seed);

#endif
