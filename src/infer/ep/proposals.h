/* The second half of a sweep: from each site's belief, the site that would match the moments of its
 * tilted distribution. */
#ifndef FG_INFER_EP_PROPOSALS_H
#define FG_INFER_EP_PROPOSALS_H

#include "infer/ep/model.h"

/* Sums over the sites so far. The first two are given. */
typedef struct {
    double most_squares; /* past this the sweep is of no use, and may be left unfinished */
    bool is_early;       /* so a row may need less effort than it did */

    bool is_broken; /* some belief gives no tilted distribution */
    double log_z;
    double largest, squares;       /* of the distances from beliefs to tilted distributions */
    double widest;                 /* variance of s */
    const fg_site_group *furthest; /* has the row with the largest distance */
    size_t furthest_row;
} fg_proposals;

static inline bool fg_is_hopeless(const fg_proposals *sums) {
    return sums->is_broken || sums->squares > sums->most_squares;
}

/* Sets the group's `proposed` and `leans`. */
fg_status fg_ep_propose(fg_ep_model *model, fg_site_group *group, fg_proposals *sums);

#endif
