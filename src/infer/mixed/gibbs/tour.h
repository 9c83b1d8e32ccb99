/* Tours of the tree (tree.h) by several Markov chains at once, one in each lane of a vector. Each
 * has its own random numbers, so what it does is the same whatever the vectors' width. */
#ifndef FG_INFER_MIXED_GIBBS_TOUR_H
#define FG_INFER_MIXED_GIBBS_TOUR_H

#include "base/random.h"
#include "infer/mixed/gibbs/tree.h"
#include "math/simd.h"

enum { FG_CHAINS = FG_MAX_WIDTH };

typedef struct {
    uint32_t *states; /* by node */
    fg_random random;
} fg_gibbs_chain;

typedef struct {
    const fg_gibbs_tree *tree;
    fg_gibbs_chain *chains; /* FG_CHAINS */
    size_t count;           /* of tours */
    double power;           /* to which the posterior is raised */

    /* Or NULL. By a leaf's tally_at, then chain: each tour adds `weight` times the probability of
     * each state, and times the mean of u u' over the hosted rows. */
    double *tallies;
    double weight;

    double *room;     /* fg_tour_room numbers, aligned for vectors */
    uint32_t *places; /* by unknown: zeros between uses; and then 2 tree->widest more */
} fg_tours;

static inline size_t fg_tour_room(const fg_gibbs_tree *tree) {
    return FG_MAX_WIDTH *
           (tree->message_size + 2 * fg_triangle_size(tree->widest) + 2 * tree->largest_outcomes);
}

typedef struct {
    /* FG_DECLINED if some state cannot be weighed. */
    fg_status (*run)(const fg_tours *tours);

    /* By chain, but for one constant: the logarithm of the relations' integral, or of their peak.
     */
    void (*weigh)(const fg_tours *tours, double *logs);
} fg_tour_kernels;

FG_KERNELS_DECLARE(fg_tour_kernels, fg_tour);

#endif
