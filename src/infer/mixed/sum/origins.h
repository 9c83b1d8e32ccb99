/* The branches that the hypotheses leaving one stage were merged from, and how a posterior of the
 * kept components is shared out among them. */
#ifndef FG_INFER_MIXED_SUM_ORIGINS_H
#define FG_INFER_MIXED_SUM_ORIGINS_H

#include "base/buckets.h"
#include "infer/mixed/sum/hindsight.h"
#include "infer/mixed/sum/trail.h"

typedef struct {
    fg_window *window;
    const fg_hypotheses *merged;
    fg_buckets branches; /* by merged hypothesis */

    /* These are found for a merged hypothesis when it is first needed. */
    bool *is_ready;
    double *whitenings, *floors; /* see hindsight.h */
    fg_hypotheses children;      /* by branch, with the columns of a root in place of cov */

    /* Of the posterior in hand, by origin. */
    double *probs;
    double *shares; /* a mean and a covariance */

    fg_hindsight hindsight;
    double *point_probs, *point_means; /* by origin, then point */
    fg_rooted belief;
} fg_origins;

/* Also enters the stage. */
fg_status fg_origins_open(fg_trail *trail, uint32_t stage, fg_arena *scratch, fg_origins *origins);

typedef struct {
    const uint32_t *items;
    uint32_t count;
} fg_branch_list;

static inline fg_branch_list fg_origins_of(const fg_origins *origins, uint32_t merged) {
    const uint32_t *span = &origins->branches.first[merged];
    return (fg_branch_list){origins->branches.items + span[0], span[1] - span[0]};
}

/* Takes in hand a posterior, a mean and a covariance, that came through this merged hypothesis. */
fg_status fg_origins_share_out(fg_origins *origins, uint32_t merged, const double *posterior);

static inline double *fg_share_of(const fg_origins *origins, size_t origin) {
    const size_t size = origins->merged->size;
    return origins->shares + origin * size * (size + 1);
}

#endif
