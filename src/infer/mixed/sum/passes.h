/* The passes of a Gaussian-sum smoother.
 *
 * The filter leaves a trail, and the others go back along it. Where branches were merged, the value
 * that the kept nodes have turned out to have says how likely each was. */
#ifndef FG_INFER_MIXED_SUM_PASSES_H
#define FG_INFER_MIXED_SUM_PASSES_H

#include "base/buckets.h"
#include "infer/mixed/sum/trail.h"

/* filter.c. Lays the trail, and fills in the outcome. */
fg_status fg_sum_filter(fg_trail *trail, fg_arena *scratch, fg_outcome *outcome);

/* doubts.c. Gives the marginals around the legs that are in doubt, or else all the draws, by
 * sampling. Marks the legs for which it has done so, and revises the outcome. */
fg_status fg_sum_settle_doubts(fg_trail *trail, fg_arena *arena, fg_arena *scratch,
                               fg_outcome *outcome);

/* smoother.c. Gives the other marginals, and the counts, energies and adjoints. */
fg_status fg_sum_smooth(fg_trail *trail, fg_arena scratch[2]);

/* paths.c. Gives the draws, or the best state. Or, unless it is NULL, just writes the switches'
 * states to `noted`, by draw and then node. */
fg_status fg_sum_draw(fg_trail *trail, size_t count, uint64_t seed, uint32_t *noted,
                      fg_arena *arena, fg_arena *scratch);

/* origins.c. The branches that the hypotheses leaving one stage were merged from. */
typedef struct {
    fg_window *window;
    const fg_hypotheses *merged;
    fg_buckets branches;    /* by merged hypothesis */
    fg_hypotheses children; /* by branch. Once weighed: the log of its height, and a root for cov */
    bool *is_weighed;       /* by merged hypothesis */
    double *spare;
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

/* The probability of each of those, given the value of the kept components. */
fg_status fg_origins_weigh(fg_origins *origins, uint32_t merged, const double *kept, double *probs);

#endif
