/* The multifrontal methods of cholesky.h, for the files that make them up.
 *
 * One works in doubles and the other in twofold numbers. For the second, each front, panel and
 * parcel has two planes: the high parts, and then the low ones. */
#ifndef FG_INFER_GAUSSIAN_FRONTAL_H
#define FG_INFER_GAUSSIAN_FRONTAL_H

#include "infer/gaussian/assembly.h"
#include "infer/gaussian/cholesky.h"
#include "math/twofold.h"

/* One thread's scratch. */
typedef struct {
    fg_assembly assembly;
    double *stack;  /* of fronts */
    double *vector; /* as wide as a front */
    char apart[64]; /* keeps the next lane off this one's cache lines */
} fg_frontal_lane;

/* Memory is taken job by job, as the allocator reuses pieces of that size and not the whole. */
typedef struct {
    double *panels, *parcel;
    fg_cholesky_sums sums;
    fg_twofold misfit; /* with two planes: its share of that */
} fg_frontal_job;

typedef struct {
    fg_factorisation *cholesky;
    const fg_frontal_plan *plan;
    size_t planes;
    fg_front_kernels kernels;
    bool *opened; /* by clique: its front has been cleared */
    fg_frontal_job *jobs;
    fg_frontal_lane *lanes;
    double *means, *deviation; /* with two planes: the solutions, by unknown */
} fg_frontal;

/* From frontal_solve.c. */
fg_status fg_frontal_solve(const fg_factorisation *cholesky, double *x);
double fg_frontal_load(const fg_factorisation *cholesky, double *x);
void fg_frontal_load_noise(const fg_factorisation *cholesky, fg_random *random, double *x);
fg_status fg_frontal_invert(fg_factorisation *cholesky, fg_arena *scratch);

/* From frontal_twofold.c. The first is fg_assemble, and also adds b' b to *misfit. */
void fg_assemble_twofold(const fg_frontal *factors, int lane, uint32_t clique, fg_block front,
                         fg_twofold *misfit);
void fg_extend_add_twofold(fg_front child, fg_upper complement, size_t parent_width,
                           fg_block parent);
void fg_give_term_twofold(const fg_frontal *factors, fg_block cov, size_t to_low);

static inline fg_block fg_front_on(const fg_frontal *factors, int lane, uint32_t clique,
                                   size_t plane) {
    const fg_frontal_plan *plan = factors->plan;
    const fg_front_shape shape = fg_shape_of(fg_front_of(&plan->fronts, clique));
    double *front = factors->lanes[lane].stack + factors->planes * plan->front_at[clique];
    return (fg_block){front + plane * shape.width * shape.stride, shape.stride};
}

/* The panel as it is kept between passes. */
static inline fg_upper fg_kept_panel(const fg_frontal *factors, uint32_t clique, size_t plane) {
    const fg_frontal_plan *plan = factors->plan;
    const fg_front front = fg_front_of(&plan->fronts, clique);
    const size_t size = fg_kept_panel_size(front);
    double *panel =
        factors->jobs[plan->job[clique]].panels + factors->planes * plan->panel_at[clique];
    const bool packed = fg_packs_panel(front);
    const size_t stride = packed ? front.width + FG_RIGHT_SIDE + 1 : fg_shape_of(front).stride;
    return (fg_upper){panel + plane * size, stride, size, packed};
}

/* The room in which the kernels have it, until the lane goes on to another clique. */
static inline fg_block fg_panel_on(const fg_frontal *factors, int lane, uint32_t clique,
                                   size_t plane) {
    const fg_upper kept = fg_kept_panel(factors, clique, plane);
    const fg_block past_front = fg_front_on(factors, lane, clique, factors->planes);
    return kept.packed ? fg_block_at(past_front, plane * factors->plan->fronts.own[clique], 0)
                       : (fg_block){kept.data, kept.stride};
}

/* The separator's rows of a plane of a front. */
static inline fg_upper fg_separator_in(fg_front front, fg_block matrix) {
    return (fg_upper){fg_block_at(matrix, front.own, front.own).data, matrix.stride,
                      front.width * matrix.stride, false};
}

/* The same, as a clique that tops its job hands them over. */
static inline fg_upper fg_parcel_of(const fg_frontal *factors, uint32_t clique, size_t plane) {
    const size_t separator = fg_front_of(&factors->plan->fronts, clique).separator;
    const size_t size = fg_parcel_size(separator);
    return (fg_upper){factors->jobs[factors->plan->job[clique]].parcel + plane * size,
                      separator + FG_EXTRA_COLUMNS, size, true};
}

static inline void fg_copy_upper(const fg_frontal *factors, size_t rows, size_t end, fg_upper from,
                                 fg_upper to) {
    factors->cholesky->system->kernels->copy_upper(rows, end, &from, &to);
}

#endif
