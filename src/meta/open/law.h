/* A belief about some elements, as a table or a Gaussian: stated as a factor, and scored against
 * the posterior. Private to this folder. */
#ifndef FG_META_LAW_H
#define FG_META_LAW_H

#include "factord/infer.h"
#include "math/pose.h"

typedef struct {
    const fg_reference *elements; /* each a single one */
    size_t count;
    size_t size;              /* entries of the table, or numbers in all the elements */
    const double *probs;      /* if they are discrete */
    const double *mean, *cov; /* otherwise */
    const fg_pose_space
        *space; /* of one pose, or NULL; `size` and `cov` are then those of a step */
} fg_boundary_law;

/* Of the i-th element of a belief. */
fg_boundary_law fg_law_of(const fg_belief *belief, size_t i, const fg_reference *element);

/* These borrow from the arena, in whose status a failure shows. */
fg_boundary_law fg_law_copy(fg_boundary_law law, fg_arena *arena);
fg_value fg_law_as_factor(const fg_graph *graph, fg_boundary_law law, const char *name,
                          fg_arena *arena);

/* The mean under `belief` of -log of `law`. Directions in which that has no spread count as 0. */
fg_status fg_cross_entropy(fg_boundary_law belief, fg_boundary_law law, fg_arena *scratch,
                           double *entropy);

/* The same under the graph's joint beliefs, for any number of laws in one inference. */
fg_status fg_cross_entropies(fg_context *context, const fg_graph *graph,
                             const fg_boundary_law *laws, size_t count, fg_arena *scratch,
                             double *entropies);

/* Whether a query's answer would come from linear-Gaussian solvers alone, so that its moments say
 * all of it. A mixture's are exact too, but do not. */
fg_status fg_is_all_gaussian(fg_context *context, const fg_graph *graph, const fg_query *query,
                             fg_arena *scratch, bool *is);

#endif
