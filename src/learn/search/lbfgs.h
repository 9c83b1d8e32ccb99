/* L-BFGS over some of the parameters, together (Nocedal and Wright, Numerical Optimization, ch. 7).
 *
 * It works in coordinates, each in its own scale (scales.h), so the units of the data do not
 * matter. Steps are projected onto the floors, and a coordinate that presses on one is held there.
 */
#ifndef FG_LEARN_SEARCH_LBFGS_H
#define FG_LEARN_SEARCH_LBFGS_H

#include "learn/search/metric.h"

typedef struct {
    fg_objective *objective;
    const fg_rule *rules; /* by block: it moves those that have FG_RULE_LBFGS */
    size_t capacity, count;
    double **pairs;  /* oldest first: a step, and then the change in the slopes over it */
    double *weights; /* by pair */
    double *start, *slopes, *scales, *direction, *coordinates;
    double *guesses, *stretches; /* whose product is the scales */
    bool measured;               /* the stretches have been, and are kept */
    bool is_too_wide;            /* for a metric */
    bool has_kinks;              /* in some loss */
    fg_metric metric;
    size_t unmeasured_steps; /* since the stretches or the metric were measured */
    fg_point trial, best;
    bool met_edge; /* the last search ran outside the model's domain */
} fg_lbfgs;

fg_status fg_lbfgs_init(fg_objective *objective, const fg_rule *rules, fg_lbfgs *lbfgs);

/* Starts afresh, as when it is given other parameters. */
void fg_lbfgs_reset(fg_lbfgs *lbfgs);

/* Measures at a point, which has its gradient, whatever is due: at first the scales, if some cannot
 * be guessed, and then the metric, whenever the steps since have cost as much as that does. Either
 * clears the memory. Neither is due where it would take too many inferences. */
fg_status fg_lbfgs_measure(fg_lbfgs *lbfgs, const fg_point *point);

/* Takes up the memory that the parameters' optimisers hold, if they agree on its length. */
fg_status fg_lbfgs_recall(fg_lbfgs *lbfgs);

/* One block's part of the memory, as 2 count slots. */
void fg_lbfgs_slots(const fg_lbfgs *lbfgs, const fg_parameter_block *block, double *slots);

typedef enum {
    FG_SEARCH_MOVED,
    FG_SEARCH_SETTLED, /* no step gains more than `negligible` */
    FG_SEARCH_BLOCKED, /* by the edge of the model's domain, or by a gradient that is not exact */
} fg_search;

/* Moves the point, which has its gradient, to a lower one that is evaluated as `wanted`. */
fg_status fg_lbfgs_step(fg_lbfgs *lbfgs, unsigned wanted, double negligible, fg_point *point,
                        fg_search *outcome);

#endif
