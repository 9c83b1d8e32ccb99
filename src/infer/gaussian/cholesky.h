/* The fast path: the factorisation H = U' D U of the information matrix H = A' A, where A x - b is
 * all the whitened residuals. It takes no hard rows as such (see multipliers.h), and says when it
 * has lost too many digits.
 *
 * A method holds the factor in its own layout; what does not depend on that is here. Every method
 * substitutes two columns forward as it factors:
 *
 *   the right side  A' b;
 *   the probe       a random vector of the size of sqrt(diagonal(H)). It becomes a sample of how
 *                   the rounding errors of all earlier rows add up in a pivot, which shows digits
 *                   that were lost a few at a time. */
#ifndef FG_INFER_GAUSSIAN_CHOLESKY_H
#define FG_INFER_GAUSSIAN_CHOLESKY_H

#include <math.h>

#include "base/random.h"
#include "infer/gaussian/reader.h"
#include "math/log_product.h"

typedef struct fg_factorisation fg_factorisation;

/* What a factorisation, or a part of one, adds up. */
typedef struct {
    double rows, offsets;  /* how many rows, and b' b */
    double explained;      /* b' A x */
    fg_log_product pivots; /* det D */
} fg_cholesky_sums;

/* The calls come in this order, and the later ones only if the factor is accurate. A method keeps
 * one right side r, as inverse(U' D) r. It may keep that in the x that the calls are handed, which
 * for `factor` is the system's means. */
typedef struct {
    double reach; /* how many times more than doubles it may lose */

    /* Sets `factors`, once for each system. */
    fg_status (*set_up)(fg_factorisation *cholesky, fg_arena *arena);

    /* Fills in `diagonal` and `misfit`, and moves its sums to `sums`. The right side is A' b. */
    fg_status (*factor)(fg_factorisation *cholesky, bool *accurate);

    /* x = inverse(H) r, which uses the right side up. */
    fg_status (*solve)(const fg_factorisation *cholesky, double *x);

    /* Makes x the right side, and returns x' inverse(H) x. Only refinement needs this, so a method
     * with digits to spare may lack it. */
    double (*load)(const fg_factorisation *cholesky, double *x);

    /* Draws a right side for which x has the covariance inverse(H). */
    void (*load_noise)(const fg_factorisation *cholesky, fg_random *random, double *x);

    /* Gives the sink its nodes and terms, by a selected inversion that may spoil the factor. */
    fg_status (*invert)(fg_factorisation *cholesky, fg_arena *scratch);
} fg_cholesky_method;

extern const fg_cholesky_method fg_simplicial_method, fg_frontal_method, fg_twofold_method;

struct fg_factorisation {
    const fg_sparse *system;
    const fg_cholesky_method *method;
    void *factors;    /* the method's own */
    fg_reader reader; /* for the context's thread */

    /* Of this solve. */
    const fg_sink *sink;
    double most_pivot_loss, most_probe_loss, most_dominance;
    fg_cholesky_sums sums;
    double misfit;               /* b' b - b' A x */
    bool may_have_dominant_term; /* a method may clear this: see fg_is_dominant */

    /* By unknown. If the means were refined, they are the rounded sum of the last two. */
    double *diagonal;
    double *centre, *correction;
    bool refined;
};

/* Solves the system and gives the sink all that it wants; or else gives nothing, and clears
 * *accurate. Where doubles do not do for a large network, it tries twofold numbers, at about seven
 * times the cost. */
fg_status fg_cholesky_solve(fg_sparse *system, const fg_sink *sink, fg_arena *scratch,
                            fg_solution *solution, bool *accurate);

/* For cholesky.c, from cholesky_means.c. The first fills in the means, the misfit and log Z. */
fg_status fg_cholesky_find_means(fg_factorisation *cholesky, fg_solution *solution, bool *accurate);
fg_status fg_cholesky_draw(const fg_factorisation *cholesky, fg_arena *scratch);

/* What follows is for the methods. */

/* Gives the sink the term that `reader` has read. `cov` is over the reader's columns. */
void fg_cholesky_give_term(fg_factorisation *cholesky, fg_block cov);

/* Whether a term that has this share of a diagonal entry all but fixes the unknown by itself. Its
 * multipliers lose as many digits as it outweighs all the others by. */
static inline bool fg_is_dominant(const fg_factorisation *cholesky, double share, double diagonal) {
    return share > cholesky->most_dominance * (diagonal - share);
}

/* The energy damping x^2 / 2 - pull x that an unknown has besides the terms. */
typedef struct {
    double damping, pull;
} fg_prior;

static inline fg_prior fg_prior_on(const fg_factorisation *cholesky, uint32_t unknown) {
    const fg_sink *sink = cholesky->sink;
    return unknown >= cholesky->system->first_multiplier
               ? (fg_prior){-1, 0}
               : (fg_prior){sink->damping ? sink->damping[unknown] : 0,
                            sink->pull ? sink->pull[unknown] : 0};
}

/* An unknown's entry of the probe: a fixed number between -2 and 2 that looks random, scaled. */
static inline double fg_probe_for(uint32_t unknown, double diagonal) {
    uint32_t bits = (unknown + 1) * 0x9E3779B1U;
    bits = (bits ^ bits >> 15) * 0x85EBCA77U;
    return (0x1p-30 * (double)bits - 2) * sqrt(diagonal);
}

/* Adds a part's sums to the whole's, and starts the part afresh. */
static inline void fg_move_sums(fg_cholesky_sums *part, fg_cholesky_sums *whole) {
    whole->rows += part->rows;
    whole->offsets += part->offsets;
    whole->explained += part->explained;
    whole->pivots.logs += fg_log_of_product(part->pivots);
    *part = (fg_cholesky_sums){.pivots = FG_EMPTY_PRODUCT};
}

/* An unknown's row of D U, when its turn has come. */
typedef struct {
    double value, inverse;
    double right_side, probe;
} fg_pivot;

/* Adds the pivot to the sums. False if it cannot be trusted. */
static inline bool fg_take_pivot(const fg_factorisation *cholesky, uint32_t unknown, fg_pivot pivot,
                                 fg_cholesky_sums *sums) {
    const double size = unknown < cholesky->system->first_multiplier ? pivot.value : -pivot.value;
    fg_multiply_in(&sums->pivots, size);
    sums->explained += pivot.right_side * pivot.inverse * pivot.right_side;
    return size * cholesky->most_pivot_loss > cholesky->diagonal[unknown] &&
           fabs(pivot.probe * pivot.inverse) * fabs(pivot.probe) < cholesky->most_probe_loss;
}

#endif
