/* Tilted distributions: a row's own density times its cavity, integrated by quadrature.
 *
 * The work is in coordinates t in which the present belief about s is standard normal. There the
 * tilted distribution is that normal times f(s) / site(s), a ratio that is nearly constant once the
 * site fits; so a small Gauss-Hermite rule serves most rows. A row on one number that shows itself
 * too rough for that, as a step does, is integrated adaptively. */
#ifndef FG_INFER_EP_TILT_H
#define FG_INFER_EP_TILT_H

#include <math.h>

#include "infer/ep/projection.h"
#include "infer/ep/rules.h"

enum { FG_PROJECTED_SQUARE = FG_MOST_PROJECTED * FG_MOST_PROJECTED };

/* Matrices are packed, with `size` or `rank` numbers in a row. */
typedef struct {
    size_t size, rank;                     /* of s, and of t */
    double mean[FG_MOST_PROJECTED];        /* s = mean + root t */
    double root[FG_PROJECTED_SQUARE];      /* size x rank */
    double whitening[FG_PROJECTED_SQUARE]; /* t = whitening (s - mean): rank x size */

    /* log site = its value at the mean + pull' t - t' precision t / 2 */
    double pull[FG_MOST_PROJECTED], precision[FG_PROJECTED_SQUARE];
} fg_tilt;

typedef struct {
    double log_z; /* of the ratio, with the site taken as 1 at the mean; NaN if there is none */
    double mean[FG_MOST_PROJECTED], cov[FG_PROJECTED_SQUARE]; /* of t */
} fg_tilted;

/* The same two for one number, with its third cumulant. */
typedef struct {
    double mean, deviation, pull, precision;
} fg_number_tilt;

typedef struct {
    double log_z, mean, variance, third;
} fg_number_tilted;

/* From a belief and a site, as site.h lays them out. False if the covariance is broken. */
bool fg_make_tilt(size_t size, const double *belief, const double *site, fg_tilt *tilt);

/* out = map' matrix map, where the map is m x n. */
void fg_carry(size_t m, size_t n, const double *matrix, const double *map, double *out);

/* s at each of the rule's points. */
void fg_place_points(const fg_tilt *tilt, const fg_quadrature_rule *rule, double *s);

/* The points of a quadrature, which is that of one row. */
typedef struct {
    size_t count;
    const double *t;       /* count x the size of s, with zeros past the rank */
    const double *weights; /* summing to 1 */
    const double *logs;    /* of f */
} fg_tilt_points;

typedef struct {
    const fg_projection *projection;
    const fg_quadrature_rule *rule;
    const double *outcome; /* as in fg_projected_rows */

    /* By row, or NULL: two values of s close around a jump in f, or NaN. Kept up to date. */
    double *walls;

    /* Takes each row's result. */
    fg_status (*take)(void *user, size_t row, const fg_tilt *tilt, const fg_tilted *tilted,
                      const fg_tilt_points *points);
    void *user;
} fg_tilter;

/* Tilts every row at its belief. *is_broken if some belief would not do. */
fg_status fg_tilt_rows(const fg_tilter *tilter, const double *beliefs, const double *sites,
                       bool *is_broken);

#endif
