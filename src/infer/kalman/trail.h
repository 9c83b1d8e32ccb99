/* What the filter leaves for the smoother: its prediction at each step from `first` to `end`,
 * packed.
 *
 * Means and covariances lie in the wanted marginals themselves where there are any, and the
 * smoother overwrites them. Other matrices get their memory page by page, so a steady run, which
 * keeps one covariance for all its steps, takes none. */
#ifndef FG_INFER_KALMAN_TRAIL_H
#define FG_INFER_KALMAN_TRAIL_H

#include "infer/kalman/schedule.h"

enum { KALMAN_PAGE_STEPS = 256 };

/* Steps first to end, whose models differ only in values and drift, and whose predictions all have
 * one covariance. */
typedef struct kalman_run {
    size_t first, end;
    const double *cov; /* packed */
    const struct kalman_run *earlier;
} kalman_run;

typedef struct {
    fg_arena *arena;
    fg_marginals marginals; /* the part of the state's that lies within it */
    size_t size, first, end;
    double *means;
    double **cov_pages, **spread_pages;
    const kalman_run *last_run;
} kalman_trail;

fg_status fg_kalman_trail_init(const fg_marginals *marginals, size_t size, size_t first, size_t end,
                               fg_arena *arena, kalman_trail *trail);

/* Takes a padded covariance. */
fg_status fg_kalman_trail_add_run(kalman_trail *trail, size_t first, size_t end, const double *cov);

/* Gives the wanted means, once they have been smoothed. */
void fg_kalman_trail_give_means(const kalman_trail *trail);

/* A step's matrix in cov_pages or spread_pages. NULL, with the arena's status set, if its page is
 * new and there is no room for it. */
double *fg_kalman_trail_matrix(kalman_trail *trail, double **pages, size_t step);

static inline double *trail_mean(const kalman_trail *trail, size_t step) {
    return trail->means + (step - trail->first) * trail->size;
}

static inline double *trail_cov(kalman_trail *trail, size_t step) {
    const fg_marginals *marginals = &trail->marginals;
    return covers(marginals, step)
               ? marginals->cov + (step - marginals->first) * trail->size * trail->size
               : fg_kalman_trail_matrix(trail, trail->cov_pages, step);
}

#endif
