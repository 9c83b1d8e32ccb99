/* Tilted distributions: a row's own density times its cavity, integrated by quadrature.
 *
 * The work is in coordinates t in which the present belief about s is standard normal. There the
 * tilted distribution is that normal times f(s) / site(s), a ratio that is nearly constant once the
 * site fits; so a small Gauss-Hermite rule serves most rows. A row on one projection that shows
 * itself too rough for that, as a step does, is integrated adaptively. */
#ifndef FG_INFER_EP_TILT_H
#define FG_INFER_EP_TILT_H

#include "infer/ep/projection.h"

enum { FG_PROJECTED_SQUARE = FG_MOST_PROJECTED * FG_MOST_PROJECTED, FG_MOST_HERMITE = 12 };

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

/* The points of a quadrature, which is that of one row. */
typedef struct {
    size_t count;
    const double *t;       /* count x the size of s, with zeros past the rank */
    const double *weights; /* summing to 1 */
    const double *logs;    /* of f */
} fg_tilt_points;

/* A product of Gauss-Hermite rules for the standard normal. */
typedef struct {
    size_t size, count;
    double *t, *weights;
    double roughness[2][FG_MOST_HERMITE]; /* in one dimension: the two highest polynomials */
} fg_hermite;

fg_status fg_hermite_init(fg_hermite *rule, size_t size, fg_arena *arena);

/* In its place, for one projection: many even steps, for what is not smooth. */
fg_status fg_even_rule_init(fg_hermite *rule, fg_arena *arena);

/* s at each of `count` points t. */
void fg_place_points(const fg_tilt *tilt, size_t count, const double *t, double *s);

typedef struct {
    const fg_projection *projection;
    const fg_hermite *rule;
    const double *outcome; /* as in fg_projected_rows */
    double *walls; /* by row: two values of s close around a jump in f, or NaN; kept up to date */

    /* Takes each row's result. */
    fg_status (*take)(void *user, size_t row, const fg_tilt *tilt, const fg_tilted *tilted,
                      const fg_tilt_points *points);
    void *user;
} fg_tilter;

/* Of rows first to first + count. */
fg_status fg_tilt_rows(const fg_tilter *tilter, size_t first, size_t count, const fg_tilt *tilts);

#endif
