#include "infer/queries/gain.h"

#include <float.h>
#include <math.h>

#include "base/memory.h"
#include "base/random.h"
#include "math/dense.h"
#include "math/special.h"
#include "math/vector.h"

enum { READINGS = 2048 }; /* that are simulated in all, unless there are more scenarios */

/* The weighted mean of a term for each scenario. Sampled neighbours are from neighbouring strata,
 * so their differences measure the error, to which that of the draws that they were picked from is
 * added. */
static fg_gain mean_of(const fg_scenarios *scenarios, const double *terms) {
    const size_t count = scenarios->count;
    const double mean = fg_dot(count, scenarios->weights, terms);
    double variance = 0;
    for (size_t s = 0; s < count && scenarios->sampled; s++) {
        const double apart = terms[s] - terms[s ^ 1];
        variance +=
            apart * apart / 2 + (terms[s] - mean) * (terms[s] - mean) / FG_DRAWS_PER_SCENARIO;
    }
    return (fg_gain){fmax(mean, 0), sqrt(variance) / (double)count};
}

fg_status fg_discrete_gain(fg_context *context, const fg_scenarios *scenarios,
                           const fg_forecasts *forecasts, fg_arena *scratch, fg_gain *gain) {
    const size_t count = scenarios->count;
    FG_TRY(fg_spend(context, 4 * (double)count * (double)forecasts->size));
    double *terms = FG_ZEROS(scratch, double, count);
    double *probs = FG_TAKE(scratch, double, count);
    double *logs = FG_TAKE(scratch, double, count);
    FG_TRY(scratch->status);
    for (size_t state = 0; state < forecasts->size; state++) {
        for (size_t s = 0; s < count; s++) {
            probs[s] = forecasts->numbers[s * forecasts->stride + state];
        }
        const double log_mixture = log(fmax(fg_dot(count, scenarios->weights, probs), DBL_MIN));
        fg_log_all(context->isa, count, probs, logs);
        for (size_t s = 0; s < count; s++) {
            terms[s] += probs[s] > 0 ? probs[s] * (logs[s] - log_mixture) : 0;
        }
    }
    *gain = mean_of(scenarios, terms);
    return FG_OK;
}

fg_status fg_draw_noise(fg_context *context, const fg_scenarios *scenarios, size_t size,
                        uint64_t seed, fg_arena *arena, fg_shared_normals *noise) {
    const size_t each = 2 * ((READINGS / 2 - 1) / scenarios->count + 1);
    const size_t count = scenarios->count * each;
    FG_TRY(fg_spend(context, (double)count * (400 + 30 * (double)size)));
    double *numbers = FG_TAKE(arena, double, fg_multiply_sizes(count, size));
    FG_TRY(arena->status);
    fg_random random = fg_random_seeded(seed + 1);
    for (size_t i = 0; i < count; i++) {
        const double share = ((double)(i % each) + fg_random_uniform(&random)) / (double)each;
        numbers[i * size] = fg_normal_quantile(fmin(share, 1 - DBL_EPSILON));
        for (size_t k = 1; k < size; k++) {
            numbers[i * size + k] = fg_random_normal(&random);
        }
    }
    *noise = (fg_shared_normals){each, size, numbers};
    return FG_OK;
}

/* The log ratio of a simulated reading's density in its own scenario to that in the mixture. */
static double surprise(fg_isa isa, const fg_scenarios *scenarios, const fg_readings *readings,
                       size_t scenario, const double *noise) {
    double *scores = readings->scores;
    readings->simulate(readings, scenario, noise);
    const double own = scores[scenario];
    const double most = fg_largest(isa, scenarios->count, scores);
    fg_exp_all(isa, scenarios->count, scores, -most, scores);
    return own - most - log(fg_dot(scenarios->count, scenarios->weights, scores));
}

/* Where scenarios are listed, the error is all in the readings, and neighbours measure it. */
fg_status fg_simulated_gain(fg_context *context, const fg_scenarios *scenarios,
                            const fg_forecasts *forecasts, const fg_shared_normals *noise,
                            fg_arena *scratch, fg_gain *gain) {
    fg_readings readings;
    double *terms = FG_ZEROS(scratch, double, scenarios->count);
    FG_TRY(fg_readings_init(context, forecasts, scenarios->count, scratch, &readings));
    const double share = 1 / (double)noise->per_scenario;
    double variance = 0;
    for (size_t i = 0; i < scenarios->count * noise->per_scenario; i += 2) {
        const size_t s = i / noise->per_scenario;
        const double *pair = noise->numbers + i * noise->size;
        FG_TRY(fg_spend(context, 2 * readings.work));
        const double one = share * surprise(context->isa, scenarios, &readings, s, pair);
        const double other =
            share * surprise(context->isa, scenarios, &readings, s, pair + noise->size);
        terms[s] += one + other;
        variance += pow(scenarios->weights[s] * (one - other), 2);
    }
    *gain = mean_of(scenarios, terms);
    gain->standard_error = scenarios->sampled ? gain->standard_error : sqrt(variance);
    return FG_OK;
}

/* With T whitening the directions in which `before` varies, the gain is -log det(T after T') / 2.
 */
fg_status fg_gaussian_gain(size_t size, const double *before, const double *after,
                           fg_arena *scratch, fg_gain *gain) {
    double *transform = FG_TAKE(scratch, double, size *size);
    double *half = FG_TAKE(scratch, double, size *size);
    double *left = FG_TAKE(scratch, double, size *size);
    FG_TRY(scratch->status);
    fg_whitening whitening;
    const size_t rank = fg_whiten(size, before, transform, half, &whitening) ? whitening.rank : 0;
    fg_set_product(rank, size, size, transform, FG_AS_IS, after, FG_AS_IS, half);
    fg_set_product(rank, rank, size, half, FG_AS_IS, transform, FG_TRANSPOSED, left);
    *gain = (fg_gain){INFINITY, 0};
    if (fg_cholesky(rank, left)) {
        gain->value = fmax(-fg_log_diagonal(rank, left), 0);
    }
    return FG_OK;
}
