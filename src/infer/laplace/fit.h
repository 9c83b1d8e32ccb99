/* A fit: some of a component's terms as a function of some of its nodes, with the others held at
 * the estimate. About the estimate it is a sparse system (system.h) in the steps of the free nodes.
 * An estimate has one fit at a time. */
#ifndef FG_INFER_LAPLACE_FIT_H
#define FG_INFER_LAPLACE_FIT_H

#include "infer/laplace/group.h"

/* Both lists rise. Each of the terms has a free node. */
typedef struct {
    const uint32_t *terms, *nodes;
    uint32_t term_count, node_count;
} fg_selection;

typedef struct {
    fg_estimate *estimate;
    fg_arena arena;
    fg_selection selection;
    fg_group *groups;
    size_t group_count;

    /* Over the free nodes. The groups' terms are followed by those for the charts' volumes. */
    fg_network network;
    uint32_t first_volume;
    fg_fit_term *volumes;
    const uint32_t *first_unknown; /* by node, and one past the last */
    size_t unknown_count, tallest, widest;
    bool has_curvatures, has_hard_rows, has_robust_noise;

    fg_score score;   /* at the last evaluation */
    double *diagonal; /* by unknown: the sum of the sizes of its terms' curvatures, or 1 for none */
    bool has_diagonal;   /* it means nothing until then */
    double log_diagonal; /* its entries' logarithms, summed, if there are curvatures */
    double *spare;       /* room for a row and a column of any term */

    const fg_sparse_plan *plan; /* these two are made for the first solve */
    fg_sparse *system;
    bool convexified; /* the last solve had to make the curvatures positive */
} fg_fit;

/* The group of one of the terms before the volumes. */
static inline const fg_group *fg_group_of(const fg_fit *fit, uint32_t term) {
    const fg_group *group = fit->groups;
    for (size_t count = fit->group_count; count > 1; count -= count / 2) {
        group += group[count / 2].first_term <= term ? count / 2 : 0;
    }
    return group;
}

static inline fg_fit_term fg_fit_term_at(const fg_fit *fit, uint32_t term) {
    if (term >= fit->first_volume) {
        return fit->volumes[term - fit->first_volume];
    }
    const fg_group *group = fg_group_of(fit, term);
    return fg_term_of(group, term - group->first_term);
}

/* Evaluates it too. Fails with FG_INVALID if the estimate is outside a factor's domain, or has no
 * probability. Either way, it has to be closed. */
fg_status fg_fit_open(fg_fit *fit, fg_estimate *estimate, fg_selection selection);
void fg_fit_close(fg_fit *fit);

/* Finds the score, and the equations of residuals, at the estimate. Fails likewise. */
fg_status fg_fit_evaluate(fg_fit *fit);

/* The same, with robust rows tempered from now on, or not (residuals.h). */
fg_status fg_fit_temper(fg_fit *fit, bool is_tempered);

/* Completes the system at the point that was last evaluated. */
fg_status fg_fit_expand(fg_fit *fit);
fg_status fg_fit_find_diagonal(fg_fit *fit);

/* Sets `rough` and `cholesky_only` itself. The solution names the component's nodes and terms. */
fg_status fg_fit_solve(fg_fit *fit, fg_sink sink, fg_solution *solution);

/* For a mode whose curvature is not positive definite, as on a ridge. A solve would make it so in a
 * way that suits a step, but may be far too stiff for a belief. This does it gently. */
fg_status fg_fit_mend_curvatures(fg_fit *fit);

/* Moves the free nodes by this share of the steps. */
fg_status fg_fit_move(const fg_fit *fit, const double *steps, double share);

/* Copies out one term's part of a vector by unknown. */
void fg_fit_gather(const fg_fit *fit, uint32_t term, const double *by_unknown, double *by_column);

/* How far to step for finite differences, in each of a group's columns. */
fg_status fg_fit_reaches(const fg_fit *fit, const fg_group *group, fg_arena *arena,
                         double **reaches);

/* What the system at the estimate says of a step. */
typedef struct {
    double gain;   /* the energy falls by this much */
    double length; /* its square, in standard deviations */
} fg_forecast;
fg_status fg_fit_forecast(const fg_fit *fit, const double *steps, fg_forecast *forecast);

/* The size of the numbers that the hard residuals are the differences of. */
double fg_fit_hard_scale(const fg_fit *fit);

#endif
