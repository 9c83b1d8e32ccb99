/* An order of elimination that keeps the fill small, and ends with given nodes. */
#ifndef FG_INFER_INCREMENTAL_ORDERING_H
#define FG_INFER_INCREMENTAL_ORDERING_H

#include "infer/component.h"

fg_status fg_order_towards(fg_context *context, const fg_network *network, const bool *is_last,
                           uint32_t *order);

#endif
