/* The iteration of expectation propagation: all sites move at once, by a share of the way that
 * shrinks when a sweep makes matters worse. */
#ifndef FG_INFER_EP_SWEEPS_H
#define FG_INFER_EP_SWEEPS_H

#include "infer/ep/ep.h"
#include "infer/ep/model.h"

/* Leaves the best sites in the model, and fills in the outcome for them. FG_DECLINED if none gave
 * beliefs at all. `memory` may be NULL. */
fg_status fg_ep_iterate(fg_ep_model *model, fg_ep_memory *memory, fg_outcome *outcome);

/* From sites that had settled, and a small pull since: sweeps until they have followed it. *has
 * unless they would not. */
fg_status fg_ep_follow(fg_ep_model *model, bool *has);

#endif
