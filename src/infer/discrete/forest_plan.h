/* The order in which a network without loops is peeled, from its leaves inwards. It keeps close to
 * the reverse of the nodes' own order, so that a large network is read from memory in order too. */
#ifndef FG_INFER_DISCRETE_FOREST_PLAN_H
#define FG_INFER_DISCRETE_FOREST_PLAN_H

#include "infer/component.h"

/* The most that one term has. On larger tables, the junction tree's vectors are quicker. */
enum { FG_FOREST_ENTRIES = 256, FG_FOREST_EDGES = 8 };

/* A term, all of whose nodes are leaves by its turn but for the parent, to which `edge` leads. */
typedef struct {
    uint32_t term, edge;
} fg_sending;

typedef struct {
    uint32_t count;
    fg_sending order[];
} fg_forest_plan;

/* Makes a shared object. FG_DECLINED, with no error set, for a loop or too large a term. */
fg_status fg_plan_forest(fg_context *context, const fg_network *network, fg_forest_plan **made);

#endif
