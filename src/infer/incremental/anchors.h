/* Anchors: the point about which each continuous node's terms are stated, so that a Gaussian tree
 * is over the steps from them (laplace/chart.h). All the terms of a node share its anchor: a pose
 * graph whose terms did not would seem to know where it lies.
 *
 * Beside each anchor is the node's step as it was last noted. That only tells when to look at its
 * terms again, and where to start its neighbours; answers come from the tree. */
#ifndef FG_INFER_INCREMENTAL_ANCHORS_H
#define FG_INFER_INCREMENTAL_ANCHORS_H

#include "graph/column.h"

typedef struct {
    fg_column places;  /* by site: where its numbers start, plus one */
    fg_column numbers; /* a step, and then the anchor; each has room for the element's size */
    size_t number_count;
} fg_anchors;

fg_anchors fg_anchors_empty(void);
fg_anchors fg_anchors_share(const fg_anchors *anchors);
void fg_anchors_release(fg_anchors *anchors);

bool fg_has_anchor(const fg_anchors *anchors, uint32_t site);
void fg_read_anchor(const fg_anchors *anchors, uint32_t site, size_t size, double *anchor);
void fg_read_step(const fg_anchors *anchors, uint32_t site, size_t dimension, double *step);

/* The step becomes zero. */
fg_status fg_set_anchor(fg_context *context, fg_anchors *anchors, uint32_t site, size_t size,
                        const double *anchor);
fg_status fg_note_step(fg_context *context, fg_anchors *anchors, uint32_t site, size_t dimension,
                       const double *step);

#endif
