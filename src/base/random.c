#include "base/random.h"

#include <math.h>

static uint64_t rotate_left(uint64_t bits, int places) {
    return bits << places | bits >> (64 - places);
}

/* SplitMix64 spreads the seed, so that neighbouring seeds give unrelated streams. */
fg_random fg_random_seeded(uint64_t seed) {
    fg_random random;
    for (int i = 0; i < 4; i++) {
        seed += 0x9E3779B97F4A7C15U;
        uint64_t bits = (seed ^ seed >> 30) * 0xBF58476D1CE4E5B9U;
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
        random.state[i] = bits ^ bits >> 31;
    }
    return random;
}

uint64_t fg_random_bits(fg_random *random) {
    uint64_t *state = random->state;
    const uint64_t bits = rotate_left(state[0] + state[3], 23) + state[0];
    const uint64_t shifted = state[1] << 17;
    state[2] ^= state[0];
    state[3] ^= state[1];
    state[1] ^= state[2];
    state[0] ^= state[3];
    state[2] ^= shifted;
    state[3] = rotate_left(state[3], 45);
    return bits;
}

double fg_random_uniform(fg_random *random) {
    return ((double)(fg_random_bits(random) >> 12) + 0.5) * 0x1p-52;
}

/* Marsaglia's polar method. */
double fg_random_normal(fg_random *random) {
    for (;;) {
        const double x = 2 * fg_random_uniform(random) - 1;
        const double y = 2 * fg_random_uniform(random) - 1;
        const double square = x * x + y * y;
        if (square < 1) {
            return x * sqrt(-2 * log(square) / square);
        }
    }
}

size_t fg_random_below(fg_random *random, size_t bound) {
    return (size_t)(fg_random_uniform(random) * (double)bound);
}

size_t fg_random_outcome(fg_random *random, size_t count, const double *probs, size_t stride,
                         bool in_logs) {
    double left = fg_random_uniform(random);
    size_t chosen = 0;
    for (size_t k = 0; k < count && left > 0; k++) {
        const double probability = in_logs ? exp(probs[k * stride]) : probs[k * stride];
        chosen = probability > 0 ? k : chosen;
        left -= probability;
    }
    return chosen;
}
