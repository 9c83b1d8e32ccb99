/* A site is fitted where its belief is, but all the new sites together move that belief. So each
 * sweep of a regression has precisions that are a sweep behind its mean, and the error shrinks only
 * by the root of (unknowns / rows). The move can be foreseen with two products of a matrix and a
 * vector, and a site's skewness says how its precision changes along it. That about squares the
 * rate, and leaves the fixed point where it was. */
#ifndef FG_INFER_EP_LOOKAHEAD_H
#define FG_INFER_EP_LOOKAHEAD_H

#include "infer/ep/model.h"

/* Straight after a sweep: corrects the proposed sites, if they are one crowded bundle's. */
fg_status fg_ep_look_ahead(const fg_ep_model *model);

#endif
