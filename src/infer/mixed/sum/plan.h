/* An order in which a filter can take the terms of a mixed component: a few at a time, with only a
 * few nodes open, which are those that it has met and will meet again.
 *
 * It is found from the structure alone, in linear time. A chain gets one stage for each step. A
 * node that many terms share stays open throughout. */
#ifndef FG_INFER_MIXED_SUM_PLAN_H
#define FG_INFER_MIXED_SUM_PLAN_H

#include "infer/mixed/relations.h"

enum { FG_MOST_OPEN_NUMBERS = 64 }; /* in the real nodes of a stage */

/* Its terms and nodes end where those of the next stage start. */
typedef struct {
    uint32_t first_term, first_node;
    uint32_t carried; /* its first nodes are those that the stage before left open, in order */
} fg_filter_stage;

typedef struct {
    uint32_t count;
    fg_filter_stage *stages; /* and one more */
    uint32_t *terms, *nodes;
    uint32_t *last_stage; /* by node: the one that closes it */
    bool branches;        /* as a small tree does, so that a merge mixes up separate explanations */
} fg_filter_plan;

/* In the model's arena. FG_DECLINED if too much would be open at once. Also if the real nodes are
 * mostly just hubs, as in a regression: a filter would then never forget its early guesses. */
fg_status fg_plan_filter(fg_mixed *model, fg_arena *scratch, fg_filter_plan *plan);

#endif
