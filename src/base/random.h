/* Seeded random numbers (xoshiro256++): the same stream for a seed on every machine. */
#ifndef FG_BASE_RANDOM_H
#define FG_BASE_RANDOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t state[4];
} fg_random;

fg_random fg_random_seeded(uint64_t seed);
uint64_t fg_random_bits(fg_random *random);
double fg_random_uniform(fg_random *random); /* in (0, 1) */
double fg_random_normal(fg_random *random);
size_t fg_random_below(fg_random *random, size_t bound);

/* One of `count` outcomes, by probabilities or their logarithms, which are `stride` apart. It is
 * never one that has none, however they have been rounded. */
size_t fg_random_outcome(fg_random *random, size_t count, const double *probs, size_t stride,
                         bool in_logs);

#endif
