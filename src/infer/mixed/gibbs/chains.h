/* FG_CHAINS Markov chains over the switches of one model. States are by node. */
#ifndef FG_INFER_MIXED_GIBBS_CHAINS_H
#define FG_INFER_MIXED_GIBBS_CHAINS_H

#include "infer/mixed/gibbs/tour.h"
#include "infer/mixed/subsystem.h"

typedef struct {
    const fg_gibbs_tree *tree;
    fg_context *context;
    fg_arena *arena;
    fg_switches switches;   /* with no further tables */
    fg_subsystem subsystem; /* all the relations, with hard rows hard */
    double *centre;         /* by unknown */
    double *spreads;        /* likewise: the least deviation that it has had at any centre */
    double *tallies;        /* tour.h */
    fg_tours tours;
    fg_random random;
    fg_gibbs_chain each[FG_CHAINS];
} fg_chains;

/* The states are drawn from the tables alone. Close it whatever the outcome. */
fg_status fg_chains_open(const fg_gibbs_tree *tree, uint64_t seed, fg_arena *arena,
                         fg_chains *chains);
void fg_chains_close(fg_chains *chains);

/* Room for one chain's states. A failure shows in the arena's status. */
uint32_t *fg_new_states(const fg_chains *chains);
void fg_copy_states(const fg_chains *chains, const uint32_t *from, uint32_t *to);

/* Goes from a flat power of the posterior up to this one, in about so many tours. */
fg_status fg_chains_anneal(fg_chains *chains, double power, size_t tours);

/* Clears the tallies, and moves the centre to the first chain's means. Squares that are taken about
 * that keep their digits, wherever the data lies. */
fg_status fg_chains_recentre(fg_chains *chains);

/* Each tour adds to the tallies with this weight. */
fg_status fg_chains_run(fg_chains *chains, double power, size_t tours, double weight);

/* Of these chains, or as many others: the logarithms of their states' probabilities, but for one
 * constant; or for the best state, of their peaks. */
fg_status fg_chains_weigh(const fg_chains *chains, fg_gibbs_chain *which, double logs[FG_CHAINS]);

/* Solves the subsystem at some states, leniently. */
fg_status fg_chains_solve(fg_chains *chains, const uint32_t *states, const fg_sink *sink,
                          fg_subsolution *solution);

#endif
