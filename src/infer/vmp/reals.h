/* The joint Gaussian belief of the real nodes: one sparse system (gaussian/system.h) of the terms
 * that have a linear form, and of the pools that stand for the others. */
#ifndef FG_INFER_VMP_REALS_H
#define FG_INFER_VMP_REALS_H

#include "infer/gaussian/system.h"
#include "infer/vmp/model.h"
#include "infer/vmp/pool.h"

typedef struct {
    const fg_vmp_model *model;
    fg_rows_pool *pools; /* a list */
    double *scratch;     /* for pool.h */
    double bound;        /* the entropy, and E[log f] of the terms that have a form */

    fg_network network;
    uint32_t *nodes; /* the component's */
    struct fg_real_term *terms;
    const fg_sparse_plan *plan;
    fg_sparse *system;   /* NULL if there are no real nodes */
    const double *means; /* by unknown, from the last update */
    fg_equations spare;  /* room for any term, and for one of its rows */
    double *spare_row;
} fg_reals;

/* Of the unknowns. */
static inline size_t fg_real_count(const fg_reals *reals) {
    return reals->plan ? fg_sparse_first_unknowns(reals->plan)[reals->network.node_count] : 0;
}

/* Once `model` and all `pools` are there. The caller releases the plan, whatever the outcome. */
fg_status fg_reals_open(fg_reals *reals);

/* The work of one pass over a pool. */
fg_status fg_spend_on_pool(const fg_reals *reals, const fg_rows_pool *pool);

/* Brings each pool's precision up to date with its parameter. */
fg_status fg_reals_read_noise(const fg_reals *reals);

/* The best belief, given the pools, which then observe it. With `gives` it also gives the marginals
 * and adjoints that are wanted. FG_DECLINED if it is improper. */
fg_status fg_reals_update(fg_reals *reals, bool gives);

/* Gives the marginals, and the pools' moments, for the transforms that the pools now have. */
fg_status fg_reals_give_again(fg_reals *reals);

/* These take vectors by unknown. The first has the pools observe other means, with the covariance
 * that they have. The second gives the pulls that would make this change in the means. */
fg_status fg_reals_impose(const fg_reals *reals, const double *means);
void fg_reals_find_pulls(const fg_reals *reals, const double *change, double *pulls);

/* Adds gain shift shift' to the covariances of the marginals that have been given, and of the
 * pools. */
fg_status fg_reals_widen(const fg_reals *reals, double gain, const double *shift);

/* Passes joint draws of that belief to the sink. */
fg_status fg_reals_draw(const fg_reals *reals, const fg_sink *sink);

#endif
