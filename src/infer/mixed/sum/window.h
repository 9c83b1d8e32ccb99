/* The stage that a pass has in hand, and what it makes of the hypotheses that enter it.
 *
 * A hypothesis is a Gaussian over the real nodes that are open, and its group is the joint state of
 * the open switches. It has one branch for each joint state of the switches that the stage opens.
 * Along a branch everything is linear and Gaussian, over x: all the stage's real nodes, in order.
 */
#ifndef FG_INFER_MIXED_SUM_WINDOW_H
#define FG_INFER_MIXED_SUM_WINDOW_H

#include "infer/mixed/sum/hypotheses.h"
#include "infer/mixed/sum/plan.h"
#include "infer/mixed/sum/rooted.h"

typedef struct {
    uint32_t term;
    fg_table_view view;
    size_t *strides;
} fg_window_table;

typedef struct {
    /* For as long as the pass. */
    const fg_mixed *model;
    const fg_filter_plan *plan;
    const double *sharpness; /* softening.h, where a gradient is wanted; otherwise NULL */
    uint32_t *states;        /* by switch: along the branch in hand */
    uint32_t *places;        /* by real node: where it starts in x. The same array serves both */

    /* Of the stage. */
    uint32_t stage;
    const fg_hypotheses *parents;
    fg_node_list nodes, switches;
    fg_relation *relations;
    fg_window_table *tables;
    size_t relation_count, table_count;
    size_t *kept; /* the components of x that stay open */
    size_t size, kept_size;
    uint32_t branches_each, branch_count; /* for each parent; in all */
    uint32_t group_count;                 /* of the hypotheses that leave */
    double work_per_branch;

    /* Of the branch in hand. */
    fg_rooted belief;
    double *row;
    double *regression; /* size x kept_size; see fg_window_regress */
    double *smoothed;   /* a mean and a covariance of x; see fg_window_carry_back */
    double *spare;
} fg_window;

fg_status fg_window_init(const fg_mixed *model, const fg_filter_plan *plan, fg_arena *arena,
                         fg_window *window);

/* What it takes from `scratch` is needed until the next stage is entered. */
fg_status fg_window_enter(fg_window *window, uint32_t stage, const fg_hypotheses *parents,
                          fg_arena *scratch);

static inline bool fg_window_closes(const fg_window *window, uint32_t node) {
    return window->plan->last_stage[node] == window->stage;
}

static inline uint32_t fg_parent_of(const fg_window *window, uint32_t branch) {
    return branch / window->branches_each;
}

/* Of a table's values or counts: the one for the branch in hand. */
size_t fg_window_entry(const fg_window *window, const fg_window_table *table);

/* The standard deviation that a row of a case is given: 1, unless it is hard. */
double fg_window_noise(const fg_window *window, const fg_relation *relation,
                       const fg_switch_case *which, size_t row);

/* Takes a branch in hand, and gives the hypothesis that it leaves, in its place in `children`. For
 * the best state, a weight is the height of a peak. FG_DECLINED if it cannot be weighed. */
fg_status fg_window_branch(fg_window *window, uint32_t branch, fg_hypotheses *children);

/* Takes in hand a branch that is possible, and conditions its belief on the kept components being
 * at their mean. Given other values, the mean of x moves by the regression times the difference. */
void fg_window_regress(fg_window *window, uint32_t branch);

/* After that: from a posterior of the kept components, finds that of x, and gives that of the
 * carried ones. Each is a mean and a covariance, and `carried` may be `kept`. */
void fg_window_carry_back(const fg_window *window, const double *kept, double *carried);

#endif
