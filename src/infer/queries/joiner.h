/* The state of one joint belief while it is found, which joint*.c share. */
#ifndef FG_INFER_QUERIES_JOINER_H
#define FG_INFER_QUERIES_JOINER_H

#include "graph/private.h"
#include "infer/queries/probes.h"
#include "infer/queries/selection.h"

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    const fg_query *query;
    fg_arena *arena, *scratch;
    fg_joint *joint;
    double *probs; /* the joint's, if it is discrete */
} fg_joiner;

static inline const fg_variable *fg_joined_variable(const fg_joiner *j, size_t element) {
    return fg_variable_at(j->graph, j->joint->elements[element].variable);
}

/* Whether it is quicker to run this many inferences than one with a probe, which would turn a long
 * chain into a general network. */
fg_status fg_spares_a_chain(const fg_joiner *j, size_t inferences, bool *spares);

/* The name of the method that the planner would use for the marginals. */
fg_status fg_planned_method(const fg_joiner *j, const char **method);

/* joint_table.c and joint_moments.c */
fg_status fg_find_joint_table(fg_joiner *j);
fg_status fg_find_joint_moments(fg_joiner *j);

#endif
