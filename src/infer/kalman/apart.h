/* A copy of a chain whose adjoints another thread may add to. Sums that belong to one row are still
 * the chain's own, and those that all rows of a plate share are kept apart. */
#ifndef FG_INFER_KALMAN_APART_H
#define FG_INFER_KALMAN_APART_H

#include "infer/component.h"

fg_status fg_kalman_keep_sums_apart(const fg_chain *chain, fg_arena *arena, fg_chain *copy);

/* Adds what was kept apart to the chain's own. */
void fg_kalman_hand_in_sums(const fg_chain *copy, const fg_chain *chain);

#endif
