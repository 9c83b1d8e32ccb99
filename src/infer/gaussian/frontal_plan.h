/* The layout of a Cholesky factor in dense fronts, and how the passes go through them.
 *
 * The cliques are gathered into jobs, which are connected pieces of the tree. One thread does a job
 * on a stack of fronts that stays in its cache, and only what crosses between jobs, a parcel for
 * each, has to lie elsewhere. Jobs depend on structure alone, so results do not depend on threads.
 *
 * The kernels want a panel as a padded rectangle, much of which is empty. So most have that form
 * only while they are worked on, just above their fronts on the stack, and are otherwise kept
 * packed. */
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
    uint32_t
        host; /* the job among whose panels the parcel lies, or FG_NO_CLIQUE for room of its own */
    size_t parcel_at; /* among those */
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
    double numbers; /* in all the panels, the parcels without a host, and one stack */
} fg_frontal_plan;

/* The work that a pass saves if a child's front is folded into its parent's (clique_tree.h). */
double fg_folding_gain(size_t child_own, size_t child_separator, size_t parent_own,
                       size_t parent_separator);

/* Lays the factor out in the order of `whole`. */
fg_status fg_plan_frontal(fg_context *context, const fg_network *network,
                          const fg_sparse_plan *whole, fg_arena *arena,
                          const fg_frontal_plan **plan);

/* A parcel is the upper triangle of a separator, with the extra columns. */
static inline size_t fg_parcel_size(size_t separator) {
    return separator * (separator + 1) / 2 + separator * FG_EXTRA_COLUMNS;
}

static inline fg_front_shape fg_shape_of(fg_front front) {
    return (fg_front_shape){front.own, front.width, fg_padded(front.width + FG_EXTRA_COLUMNS)};
}

/* A large panel is worked on where it is kept, as it would take more on the stacks than it saved.
 */
static inline bool fg_packs_panel(fg_front front) {
    enum { LARGEST_PACKED = 1 << 16 };
    return front.own * fg_shape_of(front).stride <= LARGEST_PACKED;
}

/* Packed, it is its rows from the diagonal to the right side. */
static inline size_t fg_kept_panel_size(fg_front front) {
    return fg_packs_panel(front)
               ? front.own * (front.own + 1) / 2 + front.own * (front.separator + 1)
               : front.own * fg_shape_of(front).stride;
}

/* Whether a clique's parent is in its job. */
static inline bool fg_has_parent_at_hand(const fg_frontal_plan *plan, uint32_t clique) {
    const uint32_t parent = plan->fronts.tree.parent[clique];
    return parent != FG_NO_CLIQUE && plan->job[parent] == plan->job[clique];
}

#endif
