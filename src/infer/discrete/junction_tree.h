/* The junction tree on any network of tables, which callbacks supply, so that a solver may bring
 * tables of its own making. Only the network's sizes and edges are read.
 *
 * Its parts are in junction/, and the search for an elimination order in ordering/. A network
 * without loops needs neither, and goes to forest/. */
#ifndef FG_INFER_DISCRETE_JUNCTION_TREE_H
#define FG_INFER_DISCRETE_JUNCTION_TREE_H

#include "infer/discrete/junction/plan.h"

/* Each is as its namesake in component.h, and all but the last two may run on any thread. */
typedef struct {
    fg_table_view (*table)(const void *user, uint32_t term, size_t *strides);
    bool (*wants_counts)(const void *user, uint32_t term);
    bool (*wants_node)(const void *user, uint32_t node);
    void (*give_probs)(const void *user, uint32_t node, const double *probs);
    void (*give_draw)(const void *user, uint32_t node, size_t draw, uint32_t state);

    /* No joint state has a finite logarithm, as showed at this term. Returns the refusal. */
    fg_status (*refuse)(const void *user, uint32_t term, bool overflowed);
} fg_table_source;

typedef struct {
    const fg_network *network;
    const fg_junction_plan *plan;
    const fg_table_source *source;
    const void *user;
    fg_goal goal;
    size_t draws; /* 1 for the best */
    uint64_t seed;
} fg_junction_task;

/* For the best joint state, *log_z is the logarithm of its weight. */
fg_status fg_junction_solve(fg_context *context, const fg_junction_task *task, fg_arena *scratch,
                            double *log_z);

#endif
