/* The expected statistics of linear relations, in groups of rows that share their parameters.
 *
 * A change of means and coefficients changes a group's residual r to r - B z, where z is the
 * regressors whose coefficients are learned, and then 1. Its expected energy changes by
 *
 *     -tr(pull' B) + tr(B' precision B moments) / 2. */
#ifndef FG_LEARN_EM_GROUP_H
#define FG_LEARN_EM_GROUP_H

#include "factors/broadcast.h"
#include "learn/em/em.h"

/* B[place] gains `coefficient` times the change in the space's number `at`. */
typedef struct {
    size_t at, place;
    double coefficient;
} fg_em_entry;

typedef struct fg_em_group {
    struct fg_em_group *next;
    size_t height, width; /* of B */
    double *cov, *precision, *d_cov;
    double *pull; /* the sum of precision E[r z']; rows that share an adjoint put it in one group */
    double *moments; /* the sum of E[z z'], or more (see add_moments); its last counts the rows */
    fg_em_entry *entries;
    size_t entry_count;
    size_t noise_at; /* in the space, or SIZE_MAX if the noise is not learned */
    fg_layout noise;
} fg_em_group;

/* Moves the means and coefficients to their minimum, and then the noise to its own. */
fg_status fg_em_solve_groups(const fg_em_step *step, double *values);

#endif
