/* An order of elimination that keeps the fill small. */
#ifndef FG_INFER_GAUSSIAN_ORDERING_H
#define FG_INFER_GAUSSIAN_ORDERING_H

#include "infer/component.h"

/* Lists all the nodes, first to be eliminated first. A forest gets no fill, in linear time.
 *
 * Eliminating a node updates each pair of the neighbours that it has left. *updates
 * is about how many such updates there are in all. */
fg_status fg_order_nodes(fg_context *context, const fg_network *network, uint32_t *order,
                         double *updates);

#endif
