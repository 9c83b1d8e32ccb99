/* A value for each node of a component: the point at which its factors are approximated. */
#ifndef FG_INFER_LAPLACE_ESTIMATE_H
#define FG_INFER_LAPLACE_ESTIMATE_H

#include <math.h>

#include "infer/gaussian/system.h"
#include "infer/laplace/chart.h"

/* Consecutive nodes that have one chart. */
typedef struct {
    fg_chart chart;
    double *values;
    uint32_t first_node, count;
} fg_node_run;

typedef struct {
    const fg_component *component;
    fg_context *context;
    bool in_charts; /* the density is that of the charts' coordinates, and not of the values */
    bool by_row;    /* each row is a term of a fit, even where rows could be pooled */

    fg_loan loan; /* for the systems of its fits */

    const fg_node_run *runs;
    uint32_t run_count;

    /* By node. */
    const uint32_t *run_of;
    uint32_t *places; /* scratch, which is all FG_NOTHING between uses */

    double *numbers; /* all the values, end to end */
    size_t number_count;
    size_t largest; /* value */
} fg_estimate;

static inline const fg_chart *fg_chart_at(const fg_estimate *estimate, uint32_t node) {
    return &estimate->runs[estimate->run_of[node]].chart;
}

static inline double *fg_value_at(const fg_estimate *estimate, uint32_t node) {
    const fg_node_run *run = &estimate->runs[estimate->run_of[node]];
    return run->values + (node - run->first_node) * run->chart.variable->size;
}

/* Whether the node before this one is of the same variable, and this one is wholly unknown: so that
 * the one's value may stand for the other's. */
static inline bool fg_has_predecessor(const fg_estimate *estimate, uint32_t node) {
    const fg_chart *chart = fg_chart_at(estimate, node);
    return node > 0 && !chart->known &&
           fg_chart_at(estimate, node - 1)->variable == chart->variable;
}

fg_chart fg_chart_of_node(const fg_component *component, uint32_t node, double *scratch);

/* FG_DECLINED unless every node is continuous, and has a chart. */
fg_status fg_check_charts(const fg_component *component);

/* With each value at its chart's default. */
fg_status fg_estimate_init(fg_estimate *estimate, const fg_component *component, bool in_charts,
                           fg_arena *arena);

/* Copies out the components of a value that are unknown, and returns how many. */
static inline size_t fg_unknown_part(const fg_chart *chart, const double *value, double *part) {
    size_t count = 0;
    for (size_t i = 0; i < chart->variable->size; i++) {
        if (!chart->known || isnan(chart->known[i])) {
            part[count++] = value[i];
        }
    }
    return count;
}

#endif
