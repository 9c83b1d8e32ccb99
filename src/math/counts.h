/* Distributions of whole numbers, each known by two moments. That settles one of Katz's family: a
 * Poisson if the variance is the mean, a binomial if it is less, and else a negative binomial. */
#ifndef FG_MATH_COUNTS_H
#define FG_MATH_COUNTS_H

#include <stddef.h>

/* variance = mean - crowding mean^2, so a binomial's crowding is one over its trials. */
typedef struct {
    double mean, crowding;
} fg_count_law;

fg_count_law fg_count_law_of(double mean, double variance);

/* Minus infinity for a count that cannot be. */
double fg_count_log_probability(fg_count_law law, double count);

/* The likeliest count, and the logarithm of its probability. Not for a negative binomial. */
double fg_count_mode(fg_count_law law, double *log_probability);

enum { FG_COUNT_QUANTILE_WORK = 2000 /* for each law */ };

/* Of a mixture: the least count that has this share of the weight at or below it. */
double fg_count_quantile(size_t count, const fg_count_law *laws, const double *weights,
                         double probability);

#endif
