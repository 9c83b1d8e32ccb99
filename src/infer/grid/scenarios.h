/* The cells of the grid as scenarios, for ranking discrete candidates without sampling. */
#ifndef FG_INFER_GRID_SCENARIOS_H
#define FG_INFER_GRID_SCENARIOS_H

#include "factord/infer.h"

typedef struct {
    size_t count;
    double *weights;
    double *probs; /* by candidate, then scenario, then state */
    fg_report report;
} fg_grid_scenarios;

/* Each scenario is one value of the elements in `about`, with the grid's other unknowns summed out.
 * Both lists are of single elements; the query's beliefs are the candidates, in any form.
 *
 * FG_DECLINED unless all of `about` is on one grid, and each candidate follows from that grid's
 * nodes alone; or if there are other unknowns on the grid and several modes. */
fg_status fg_find_grid_scenarios(fg_context *context, const fg_graph *graph, const fg_query *query,
                                 const fg_reference *about, size_t about_count,
                                 const fg_reference *candidates, size_t candidate_count,
                                 fg_arena *arena, fg_grid_scenarios *scenarios);

#endif
