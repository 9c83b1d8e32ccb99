/* A list of weighted Gaussians, and how it is kept short by merging those that are most alike. */
#ifndef FG_INFER_MIXED_SUM_HYPOTHESES_H
#define FG_INFER_MIXED_SUM_HYPOTHESES_H

#include <stdint.h>

#include "factord/arena.h"

/* Only those of one group may merge, and none that has flat directions. */
typedef struct {
    double log_weight; /* minus infinity if it is impossible; the rest is then unset */
    uint16_t group;
    uint16_t flat; /* how many directions nothing has determined yet */
    float depth;   /* minus the least log weight that it has lately come through */
} fg_hypothesis;

typedef struct {
    uint32_t count;
    uint32_t size, stride;
    fg_hypothesis *items;
    double *numbers; /* `stride` for each: its mean, its covariance, and its flat directions */
} fg_hypotheses;

/* An empty list, with room for that many. A failure shows in the arena's status. */
fg_hypotheses fg_hypotheses_new(size_t room, size_t size, size_t most_flat, fg_arena *arena);
fg_hypotheses fg_hypotheses_copy(const fg_hypotheses *list, fg_arena *arena);

static inline double *fg_mean_of(const fg_hypotheses *list, size_t index) {
    return list->numbers + index * list->stride;
}

static inline double *fg_cov_of(const fg_hypotheses *list, size_t index) {
    return fg_mean_of(list, index) + list->size;
}

static inline double *fg_flat_of(const fg_hypotheses *list, size_t index) {
    return fg_cov_of(list, index) + (size_t)list->size * list->size;
}

/* The Cholesky factor of a hypothesis's covariance, widened by the floor of each variance. */
void fg_floored_root(const fg_hypotheses *list, size_t index, const double *floors, double *lower);

/* For each hypothesis, the one that it is merged into; or none, if it is dropped. */
typedef uint32_t fg_fate;
#define FG_NO_FATE UINT32_MAX

typedef struct {
    size_t most;     /* hypotheses that are left, unless there are more groups */
    double harmless; /* a merge that costs less is made even so */
    bool spares;     /* the very unlikely ones are kept apart too */
} fg_effort;

/* Decides on as many merges as it must, and on any more that lose next to nothing. Gives the fates,
 * and how many are left. */
fg_status fg_choose_merges(fg_context *context, const fg_hypotheses *list, uint32_t group_count,
                           fg_effort effort, fg_arena *scratch, fg_fate *fates, uint32_t *left);

/* Each new hypothesis has the weight and the moments of those that it stands for. */
fg_status fg_merge(const fg_hypotheses *list, const fg_fate *fates, uint32_t left, fg_arena *arena,
                   fg_hypotheses *merged);

#endif
