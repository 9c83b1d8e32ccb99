/* A site: the one Gaussian that stands for all the cases of a relation in expectation propagation.
 *
 * It lives in v = basis x, the few directions that any case sees, as exp(shift'v - v'precision v /
 * 2). Taking it out of the current belief leaves the cavity, and putting one case in its place
 * gives that case's tilted belief. The site is then moved so that the belief has the moments of
 * their mixture, except that its precision stays positive: so it can always be written as rows, and
 * no belief or cavity is ever improper. */
#ifndef FG_INFER_MIXED_EP_SITE_H
#define FG_INFER_MIXED_EP_SITE_H

#include "infer/mixed/relations.h"

typedef struct {
    const fg_relation *relation;
    size_t size; /* of v */
    double *basis;
    double *cases; /* by case: its matrix in v */
    double *precision, *shift;
    double *root; /* the precision's Cholesky factor */
    fg_white_rows rows;

    /* The current belief. */
    double *mean, *inverse; /* of v; the second is the inverse of its covariance */
    double *x_mean, *cross; /* E[x], and Cov(v, x) */
    double log_height;      /* of the belief over that of the site, at the mean */
} fg_site;

/* Scratch for the sites of one model. */
typedef struct fg_site_room fg_site_room;
fg_status fg_site_room_new(const fg_mixed *model, fg_arena *arena, fg_site_room **made);

/* Gives hard cases a very little noise. FG_DECLINED if all the relation's rows are hard. */
fg_status fg_site_init(const fg_mixed *model, const fg_relation *relation, fg_site_room *room,
                       fg_arena *arena, fg_site *site);

/* Those that return a bool give false where a belief is improper or degenerate. */

/* Starts as broad as the cases are on average, under these probabilities. */
bool fg_site_start(fg_site *site, const double *probs);

/* Takes the current belief of x. */
bool fg_site_observe(fg_site *site, const double *mean, const double *cov, fg_site_room *room);

/* For each case, the logarithm of the belief's mean of that case over the site. */
bool fg_site_weigh(const fg_site *site, fg_site_room *room, double *logs);

/* Goes `step` of the way, and raises *distance to the whole way's length in standard deviations. */
bool fg_site_move(fg_site *site, const double *probs, double step, fg_site_room *room,
                  double *distance);

/* fg_credit_case for each case, under its tilted belief. */
void fg_site_credit(const fg_mixed *model, const fg_site *site, const double *probs,
                    fg_site_room *room);

#endif
