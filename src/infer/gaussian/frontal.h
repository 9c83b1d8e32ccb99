/* The multifrontal method of cholesky.h, for the files that make it up. */
#ifndef FG_INFER_GAUSSIAN_FRONTAL_H
#define FG_INFER_GAUSSIAN_FRONTAL_H

#include "infer/gaussian/assembly.h"
#include "infer/gaussian/cholesky.h"

/* One thread's scratch. */
typedef struct {
    fg_assembly assembly;
    double *stack;  /* of fronts */
    double *vector; /* as wide as a front */
    char apart[64]; /* keeps the next lane off this one's cache lines */
} fg_frontal_lane;

typedef struct {
    fg_factorisation *cholesky;
    const fg_frontal_plan *plan;
    const fg_block_kernels *kernels;
    double *panels, *parcels;
    bool *opened;           /* by clique: its front has been cleared */
    fg_cholesky_sums *sums; /* by job */
    fg_frontal_lane *lanes;
} fg_frontal;

/* For frontal_factor.c, from frontal_solve.c. */
fg_status fg_frontal_solve(const fg_factorisation *cholesky, double *x);
double fg_frontal_load(const fg_factorisation *cholesky, double *x);
void fg_frontal_load_noise(const fg_factorisation *cholesky, fg_random *random, double *x);
fg_status fg_frontal_invert(fg_factorisation *cholesky, fg_arena *scratch);

static inline double *fg_panel_of(const fg_frontal *factors, uint32_t clique) {
    return factors->panels + factors->plan->panel_at[clique];
}

static inline fg_block fg_front_on(const fg_frontal *factors, int lane, uint32_t clique) {
    const fg_frontal_plan *plan = factors->plan;
    return (fg_block){factors->lanes[lane].stack + plan->front_at[clique],
                      fg_shape_of(fg_front_of(&plan->fronts, clique)).stride};
}

/* The rows of a symmetric matrix, each from its diagonal on, and with the extra columns. */
typedef struct {
    double *data;
    size_t stride;
    bool packed; /* there is no room for what lies below the diagonal */
} fg_upper;

/* To be indexed by column. */
static inline double *fg_upper_row(fg_upper upper, size_t row) {
    return upper.data + row * upper.stride - (upper.packed ? row * (row + 1) / 2 : 0);
}

/* Of a clique that tops its job: the separator's rows. */
static inline fg_upper fg_parcel_of(const fg_frontal *factors, uint32_t clique) {
    const fg_frontal_plan *plan = factors->plan;
    return (fg_upper){factors->parcels + plan->parcel_at[plan->job[clique]],
                      fg_front_of(&plan->fronts, clique).separator + FG_EXTRA_COLUMNS, true};
}

#endif
