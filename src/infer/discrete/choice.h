/* Choosing a state by its weight. */
#ifndef FG_INFER_DISCRETE_CHOICE_H
#define FG_INFER_DISCRETE_CHOICE_H

#include "base/memory.h"

/* How many of the draws over so many nodes are made together, to keep their states in the cache. */
static inline size_t fg_draws_at_once(size_t draws, size_t nodes) {
    enum { STATES_AT_ONCE = 1 << 20 };
    return fg_min_size(draws, STATES_AT_ONCE / nodes + 1);
}

/* The first of the largest. */
static inline size_t fg_heaviest(size_t count, const double *weights) {
    size_t best = 0;
    double most = weights[0];
    for (size_t i = 1; i < count; i++) {
        best = weights[i] > most ? i : best;
        most = weights[i] > most ? weights[i] : most;
    }
    return best;
}

/* Replaces weights by their running sums, and returns the last. */
static inline double fg_accumulate(size_t count, double *weights) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += weights[i];
        weights[i] = sum;
    }
    return sum;
}

/* The first state whose running sum reaches that share, above 0, of the total. So it is never one
 * of no weight. */
static inline size_t fg_state_at_share(size_t count, const double *sums, double share) {
    const double target = share * sums[count - 1];
    size_t first = 0;
    while (count > 1) {
        const size_t half = count / 2;
        const double sum = sums[first + half - 1];
        first += ((sum < target) | (sum == 0)) ? half : 0;
        count -= half;
    }
    return first;
}

#endif
