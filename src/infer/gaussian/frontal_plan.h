/* The layout of a Cholesky factor in dense fronts, and how the passes go through them.
 *
 * The cliques are gathered into jobs, which are connected pieces of the tree. One thread does a job
 * on a stack of fronts that stays in its cache, and only what crosses between jobs, a parcel for
 * each, has memory of its own. Jobs depend on structure alone, so results do not depend on threads.
 */
#ifndef FG_INFER_GAUSSIAN_FRONTAL_PLAN_H
#define FG_INFER_GAUSSIAN_FRONTAL_PLAN_H

#include "base/buckets.h"
#include "infer/gaussian/fronts.h"
#include "infer/gaussian/system.h"
#include "math/block.h"

/* The columns that follow the matrix in a Cholesky front: see cholesky.h. */
enum { FG_RIGHT_SIDE, FG_PROBE, FG_DIAGONAL, FG_EXTRA_COLUMNS };

typedef struct {
    size_t panels, parcel;
} fg_job_sizes;

/* Offsets and sizes count numbers. */
typedef struct {
    size_t widest_term;
    fg_fronts fronts;

    /* By clique. */
    const uint32_t *job;
    const size_t *panel_at; /* among its job's panels */
    const size_t *front_at; /* on the stack, above the fronts of its ancestors in the job */

    fg_clique_tree jobs; /* with parents and children alone */
    fg_buckets cliques;  /* by job, in postorder */
    const float *job_work;
    const fg_job_sizes *job_sizes;
    size_t stack_size;
    double work;
    double numbers; /* in all the panels and parcels, and one stack */
} fg_frontal_plan;

/* Takes the plan's order, and sets plan->frontal. */
fg_status fg_plan_frontal(fg_context *context, const fg_network *network, fg_sparse_plan *plan);

/* A parcel is the upper triangle of a separator, with the extra columns. */
static inline size_t fg_parcel_size(size_t separator) {
    return separator * (separator + 1) / 2 + separator * FG_EXTRA_COLUMNS;
}

static inline fg_front_shape fg_shape_of(fg_front front) {
    return (fg_front_shape){front.own, front.width, fg_padded(front.width + FG_EXTRA_COLUMNS)};
}

/* Whether a clique's parent is in its job. */
static inline bool fg_has_parent_at_hand(const fg_frontal_plan *plan, uint32_t clique) {
    const uint32_t parent = plan->fronts.tree.parent[clique];
    return parent != FG_NO_CLIQUE && plan->job[parent] == plan->job[clique];
}

#endif
