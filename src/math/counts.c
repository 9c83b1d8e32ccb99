#include "math/counts.h"

#include "math/gamma.h"
#include "math/tails.h"

/* A variance within this share of the mean is a Poisson's. */
static const double rounding = 1e-9;

/* Past this variance, a Gaussian that is corrected for skew is good to a part in a million. */
static const double large_variance = 1e5;

/* Past this, doubles cannot tell one count from the next. */
static const double largest_count = 0x1p52;

fg_count_law fg_count_law_of(double mean, double variance) {
    if (!(fabs(mean - variance) > rounding * mean)) {
        return (fg_count_law){mean, 0};
    }
    const double crowding = (mean - variance) / (mean * mean);
    return (fg_count_law){mean, crowding > 0 ? 1 / fmax(round(1 / crowding), 1) : crowding};
}

double fg_count_log_probability(fg_count_law law, double count) {
    const double chance = fmin(law.crowding * law.mean, 1);
    const double orders = -fg_log_gamma(count + 1);
    if (law.crowding == 0) {
        return orders + fg_x_log_y(count, law.mean) - law.mean;
    }
    if (law.crowding < 0) {
        const double shape = -1 / law.crowding;
        return orders + fg_log_gamma(shape + count) - fg_log_gamma(shape) +
               fg_x_log_y(count, -chance) - (shape + count) * log1p(-chance);
    }
    const double trials = round(1 / law.crowding);
    return count > trials ? -INFINITY
                          : orders + fg_log_gamma(trials + 1) - fg_log_gamma(trials - count + 1) +
                                fg_x_log_y(count, chance) + fg_x_log_y(trials - count, 1 - chance);
}

double fg_count_mode(fg_count_law law, double *log_probability) {
    const double most = law.crowding > 0 ? round(1 / law.crowding) : INFINITY;
    const double mode = fmin(floor(law.mean + law.mean / most), most);
    *log_probability = fg_count_log_probability(law, mode);
    return mode;
}

/* The probability of k or less. */
static double cumulative(fg_count_law law, double k) {
    const double chance = law.crowding * law.mean; /* a binomial's; or minus the odds of going on */
    const double variance = law.mean * (1 - chance);
    if (!(variance > 0)) {
        return k >= (law.crowding > 0 ? round(1 / law.crowding) : 0);
    }
    if (variance > large_variance && -law.crowding * large_variance < 1) {
        const double z = (k + 0.5 - law.mean) / sqrt(variance);
        const double skew = (1 - 2 * chance) / sqrt(variance);
        return fg_normal_cdf(z) - fg_normal_pdf(z) * skew * (z * z - 1) / 6;
    }
    if (law.crowding == 0) {
        return 1 - fg_gamma_cdf(k + 1, law.mean);
    }
    if (law.crowding < 0) {
        return fg_beta_cdf(-1 / law.crowding, k + 1, -log(-chance));
    }
    const double trials = round(1 / law.crowding);
    return k >= trials ? 1 : fg_beta_cdf(trials - k, k + 1, log((1 - chance) / chance));
}

static bool reaches(size_t count, const fg_count_law *laws, const double *weights, double weight,
                    double k) {
    for (size_t i = 0; i < count && k >= 0; i++) {
        weight -= weights[i] * cumulative(laws[i], k);
    }
    return k >= largest_count || weight <= 0;
}

/* Strides that double, from the mean, bracket the count; then the bracket is halved. */
double fg_count_quantile(size_t count, const fg_count_law *laws, const double *weights,
                         double probability) {
    const double total = fg_sum(count, weights);
    const double weight = probability * total * (1 - 1e-12); /* so that a tie counts as reached */
    double mean = 0;
    for (size_t i = 0; i < count; i++) {
        mean += weights[i] * laws[i].mean / total;
    }
    double high = floor(fmin(mean, largest_count));
    double low = high;
    double stride = ceil(sqrt(high + 1));
    const bool is_below = reaches(count, laws, weights, weight, high);
    do {
        high = is_below ? low : high + stride;
        low = is_below ? fmax(low - stride, -1) : high - stride;
        stride *= 2;
    } while (reaches(count, laws, weights, weight, is_below ? low : high) == is_below);
    while (high - low > 1) {
        const double middle = floor((low + high) / 2);
        *(reaches(count, laws, weights, weight, middle) ? &high : &low) = middle;
    }
    return high;
}
