/* Draws from the gamma distribution, and the counts that leap by them. Each takes time in the
 * logarithm of its mean at most. */
#include "math/gamma.h"
#include "math/special.h"

enum { FEW_EVENTS = 256, SAFE_DEVIATIONS = 10 };

/* Marsaglia and Tsang (2000). A shape below 1 is raised by one, and a uniform draw undoes that. */
double fg_random_log_gamma(fg_random *random, double shape) {
    const double shrinkage = shape < 1 ? log(fg_random_uniform(random)) / shape : 0;
    const double d = shape + (shape < 1) - 1. / 3;
    for (;;) {
        const double z = fg_random_normal(random);
        const double root = 1 + z / sqrt(9 * d);
        const double v = root * root * root;
        if (v > 0 && log(fg_random_uniform(random)) < z * z / 2 + d * (1 - v + log(v))) {
            return log(d * v) + shrinkage;
        }
    }
}

/* Counts the events of a unit process before the time `rate`. The time of the m-th is a gamma draw,
 * so it leaps over most of them, with an m so far below the rate that it never overshoots. */
double fg_random_poisson(fg_random *random, double rate) {
    double count = 0;
    while (rate > FEW_EVENTS && isfinite(rate)) {
        const double leap = floor(rate - SAFE_DEVIATIONS * sqrt(rate));
        rate -= exp(fg_random_log_gamma(random, leap));
        count += leap;
    }
    while (isfinite(rate) && (rate += log(fg_random_uniform(random))) > 0) {
        count++;
    }
    return isfinite(rate) ? count : rate;
}

/* Counts the uniform draws that are below `chance`. The middle one is a beta draw, and settles half
 * of the others. */
double fg_random_binomial(fg_random *random, double trials, double chance) {
    double count = 0;
    while (trials > 0) {
        const double rank = ceil(trials / 2);
        const double below = fg_random_log_gamma(random, rank);
        const double middle = fg_logistic(below - fg_random_log_gamma(random, trials + 1 - rank));
        count += middle < chance ? rank : 0;
        trials = middle < chance ? trials - rank : rank - 1;
        chance = middle < chance ? (chance - middle) / (1 - middle) : chance / middle;
    }
    return count;
}
