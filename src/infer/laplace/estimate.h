/* A value for each node of a component: the point at which its factors are approximated. */
#ifndef FG_INFER_LAPLACE_ESTIMATE_H
#define FG_INFER_LAPLACE_ESTIMATE_H

#include "infer/component.h"
#include "infer/laplace/chart.h"

typedef struct {
    const fg_component *component;
    fg_context *context;
    bool in_charts; /* the density is that of the charts' coordinates, and not of the values */
    bool by_row;    /* each row is a term of a fit, even where rows could be pooled */

    /* By node. */
    fg_chart *charts;
    double **values;
    uint32_t *places; /* scratch, which is all FG_NOTHING between uses */

    double *numbers; /* all the values, end to end */
    size_t number_count;
    size_t largest; /* value */
} fg_estimate;

fg_chart fg_chart_of_node(const fg_component *component, uint32_t node, double *scratch);

/* FG_DECLINED unless every node is continuous, and has a chart. */
fg_status fg_check_charts(const fg_component *component);

/* With each value at its chart's default. */
fg_status fg_estimate_init(fg_estimate *estimate, const fg_component *component, bool in_charts,
                           fg_arena *arena);

/* Copies out the components of a value that are unknown, and returns how many. */
size_t fg_unknown_part(const fg_chart *chart, const double *value, double *part);

#endif
