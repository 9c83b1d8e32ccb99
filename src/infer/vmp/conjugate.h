/* The belief of one parameter: independent blocks, each of the family of its prior.
 *
 * A block is exp(natural . statistics - log normaliser), in one of two shapes:
 *
 *   a scale       natural: a, and B (side x side).   statistics: log|P|, and -P.
 *   proportions   natural: a concentration each.     statistics: their logarithms.
 *
 * P is the variable for the gamma and the Wishart, and its inverse for their inverses. The beta is
 * the proportions (1 - x, x). `expected` has the layout of `natural`, and holds E[P] for -P. */
#ifndef FG_INFER_VMP_CONJUGATE_H
#define FG_INFER_VMP_CONJUGATE_H

#include "base/random.h"
#include "infer/component.h"

/* The term -strength tr(P Q) of log f, where P is one of this parameter's blocks. */
typedef struct fg_link {
    struct fg_link *next;
    size_t at;           /* of that block */
    const double *other; /* Q's `expected` */
    double strength;
} fg_link;

typedef struct {
    uint32_t node;
    fg_exponential_family family;
    size_t side, blocks;
    double *natural, *expected;
    double *fixed;    /* what the prior and the data add to `natural` */
    double *gathered; /* what factors add through their other unknowns, besides the links */
    fg_link *links;
} fg_conjugate;

static inline bool fg_is_proportions(fg_exponential_family family) {
    return family == FG_IS_BETA || family == FG_IS_DIRICHLET;
}

static inline bool fg_is_inverted(fg_exponential_family family) {
    return family == FG_IS_INVERSE_GAMMA || family == FG_IS_INVERSE_WISHART;
}

/* The numbers of one block in each of the four arrays. */
static inline size_t fg_block_length(const fg_conjugate *c) {
    return fg_is_proportions(c->family) ? c->side : 1 + c->side * c->side;
}

/* The components of the variable in one block. */
static inline size_t fg_block_width(const fg_conjugate *c) {
    return c->family == FG_IS_DIRICHLET ? c->side : fg_block_length(c) - 1;
}

/* Below, `scratch` holds three blocks. */

/* The best `natural`, given all else. */
void fg_conjugate_update(const fg_conjugate *c);

/* Brings `expected` up to date. False if the belief is improper. */
bool fg_conjugate_expect(const fg_conjugate *c, double *scratch);

/* Its entropy, the expectation of its fixed terms, and half that of its links. */
double fg_conjugate_bound(const fg_conjugate *c, double *scratch);

/* For each natural number, the size against which a change in it is measured. */
void fg_conjugate_units(const fg_conjugate *c, double *units);

/* What a small change of `natural` does to the means of the statistics: their covariance times it.
 */
void fg_conjugate_vary(const fg_conjugate *c, const double *change, double *scratch, double *moved);

/* A random change of `natural`, which moves each mean by about a standard deviation. */
void fg_conjugate_jostle(const fg_conjugate *c, fg_random *random, double *scratch, double *change);

/* conjugate_beliefs.c */

/* Changes of `natural`, each of which adds to the covariance: its gain, times the square of what it
 * does to the mean. */
typedef struct {
    size_t count;
    fg_rows changes;
    const double *gains;
} fg_widening;

/* Gives the moments and the quantiles, if they are wanted. */
fg_status fg_conjugate_give(const fg_component *component, const fg_conjugate *c,
                            fg_widening widening, fg_arena *arena);

/* One draw of the variable, after a change of `natural` unless that is NULL. `scratch` holds four
 * blocks. */
void fg_conjugate_draw(const fg_conjugate *c, const double *change, fg_random *random,
                       double *scratch, double *values);

#endif
