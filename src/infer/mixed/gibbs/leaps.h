/* Moves between explanations that differ in many switches at once, such as two lines through the
 * same points. A tour never finds its way from one to the other.
 *
 * A haunt is where one chain has been: each leaf's share of the time in each state. A leap proposes
 * new states for all the leaves, drawn independently from one haunt, and Metropolis and Hastings'
 * rule accepts them or not. So poor haunts cost time, but never bias the answer.
 *
 * The chance of a proposal is known, so the ratios in that rule also show what Z is. */
#ifndef FG_INFER_MIXED_GIBBS_LEAPS_H
#define FG_INFER_MIXED_GIBBS_LEAPS_H

#include "infer/mixed/gibbs/chains.h"

enum { FG_MOST_HAUNTS = 4 * FG_CHAINS };

typedef struct {
    fg_chains *chains;
    size_t count, room;                /* of haunts */
    double *logs;                      /* by leaf, then state, then haunt */
    double log_masses[FG_MOST_HAUNTS]; /* of the posterior around each, roughly */
    double log_shares[FG_MOST_HAUNTS]; /* of the proposals */
    fg_gibbs_chain proposals[FG_CHAINS];
    size_t tried, accepted; /* since the chains settled */

    /* By try, for the latest: log(posterior / chance of being proposed), for the chain's
     * states and for the proposal. The posterior is as fg_chains_weigh gives it. */
    double *here, *there;
} fg_leaps;

/* With room for so many haunts. */
fg_status fg_leaps_open(fg_chains *chains, size_t room, fg_leaps *leaps);

/* Makes a haunt of each chain's tallies. */
fg_status fg_leaps_add_haunts(fg_leaps *leaps);

/* After the last of those: lets the chains leave the light haunts. */
fg_status fg_leaps_settle(fg_leaps *leaps);

/* Proposes one leap to each chain. */
fg_status fg_leap(fg_leaps *leaps);

/* False once they have shown that they seldom succeed. */
bool fg_leaps_pay(const fg_leaps *leaps);

/* The logarithm of that posterior's sum, by Bennett's method, and a bound on its standard error. */
double fg_leaps_log_z(const fg_leaps *leaps, double *error);

#endif
