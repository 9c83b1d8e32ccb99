/* The long, bent ridges of a posterior, such as where one variance fades and another takes its
 * place. A sample about the peak neither finds them nor notices that it has not. */
#ifndef FG_INFER_COLLAPSED_RIDGES_H
#define FG_INFER_COLLAPSED_RIDGES_H

#include "infer/collapsed/hills.h"

/* Follows the heaviest hill outwards along each logarithm and logit, while that is cheap, and adds
 * hills along the way. Gives an axis along which the mass has no end, or -1. */
fg_status fg_follow_ridges(fg_posterior *posterior, fg_arena *arena, fg_hills *hills,
                           int *endless_axis);

#endif
