#include "infer/queries/readings.h"

#include <math.h>
#include <string.h>

#include "math/counts.h"
#include "math/dense.h"
#include "math/special.h"

/* This share of a candidate's variance is added to it, so that a reading with no noise still has a
 * density. */
static const double least_variance = 1e-13;

/* Counts that are more correlated than this are nearer to a Gaussian than to independence. */
static const double weak_correlation = 0.2;

static fg_status refuse_covariance(fg_context *context) {
    return FG_FAIL(&context->error, FG_INVALID,
                   "a candidate's forecast has no valid covariance; leave it out, or choose "
                   "another `method`");
}

/* Gaussians */

/* The scenario is the last axis, so that a reading is scored under all of them at once. */
typedef struct {
    size_t size;
    double *lower;       /* count x size x size: Cholesky factors, apart from the rest */
    double *means;       /* size x count */
    double *whitenings;  /* size x size x count: the factors' inverses */
    double *log_heights; /* the logarithms of their densities at their means, up to a constant */
    double *reading, *residuals;
} gaussians;

static void simulate_gaussian(const fg_readings *r, size_t scenario, const double *noise) {
    const gaussians *g = r->laws;
    const size_t count = r->count;
    double *scores = memcpy(r->scores, g->log_heights, count * sizeof(double));
    double *residuals = g->residuals;
    for (size_t i = 0; i < g->size; i++) {
        g->reading[i] = g->means[i * count + scenario] +
                        fg_dot(i + 1, g->lower + (scenario * g->size + i) * g->size, noise);
        memset(residuals, 0, count * sizeof(double));
        for (size_t k = 0; k <= i; k++) {
            const double *whitening = g->whitenings + (i * g->size + k) * count;
            const double *means = g->means + k * count;
            const double component = g->reading[k];
#pragma omp simd
            for (size_t s = 0; s < count; s++) {
                residuals[s] += whitening[s] * (component - means[s]);
            }
        }
#pragma omp simd
        for (size_t s = 0; s < count; s++) {
            scores[s] -= 0.5 * residuals[s] * residuals[s];
        }
    }
}

static double variance_floor(const fg_forecasts *forecasts, size_t count, size_t i) {
    const size_t size = forecasts->size;
    double spread = 0;
    for (size_t s = 0; s < count; s++) {
        const double *mean = forecasts->numbers + s * forecasts->stride;
        spread += pow(mean[i] - forecasts->numbers[i], 2) + mean[size + i * (size + 1)];
    }
    return spread > 0 ? least_variance * spread / (double)count : 1;
}

/* `inverse` is scratch. False if the covariance is not valid. */
static bool factor_gaussian(const gaussians *g, size_t count, size_t s, const double *mean,
                            const double *floors, double *inverse) {
    const size_t size = g->size;
    double *lower = memcpy(g->lower + s * size * size, mean + size, size * size * sizeof(double));
    for (size_t i = 0; i < size; i++) {
        lower[i * (size + 1)] += floors[i] + least_variance * lower[i * (size + 1)];
        g->means[i * count + s] = mean[i];
    }
    if (!fg_cholesky(size, lower)) {
        return false;
    }
    fg_identity(size, inverse);
    fg_solve_lower(size, lower, FG_AS_IS, size, inverse);
    for (size_t i = 0; i < size * size; i++) {
        g->whitenings[i * count + s] = inverse[i];
    }
    g->log_heights[s] = -fg_log_diagonal(size, lower);
    return true;
}

static fg_status read_gaussians(fg_context *context, const fg_forecasts *forecasts, fg_arena *arena,
                                fg_readings *r) {
    const size_t count = r->count;
    const size_t size = forecasts->size;
    const gaussians g = {.size = size,
                         .lower = FG_TAKE(arena, double, count *size *size),
                         .means = FG_TAKE(arena, double, count *size),
                         .whitenings = FG_TAKE(arena, double, count *size *size),
                         .log_heights = FG_TAKE(arena, double, count),
                         .reading = FG_TAKE(arena, double, size),
                         .residuals = FG_TAKE(arena, double, count)};
    double *floors = FG_TAKE(arena, double, size);
    double *inverse = FG_TAKE(arena, double, size *size);
    r->laws = fg_arena_copy(arena, &g, 1, sizeof g);
    r->simulate = simulate_gaussian;
    r->work = (double)(40 + count * (1 + size * size));
    FG_TRY(arena->status);
    for (size_t i = 0; i < size; i++) {
        floors[i] = variance_floor(forecasts, count, i);
    }
    for (size_t s = 0; s < count; s++) {
        FG_TRY(fg_spend(context, (double)(30 + size * size * size)));
        if (!factor_gaussian(&g, count, s, forecasts->numbers + s * forecasts->stride, floors,
                             inverse)) {
            return refuse_covariance(context);
        }
    }
    return FG_OK;
}

/* Counts. Those of a vector are taken to be independent. */

static const double *moments_of(const fg_forecasts *forecasts, size_t scenario) {
    return forecasts->numbers + scenario * forecasts->stride;
}

/* Zero where a variance is zero or does not exist. */
static double correlation_of(const fg_forecasts *forecasts, size_t scenario, size_t i, size_t j) {
    const size_t size = forecasts->size;
    const double *cov = moments_of(forecasts, scenario) + size;
    const double found = cov[i * size + j] / sqrt(cov[i * (size + 1)]) / sqrt(cov[j * (size + 1)]);
    return i == j ? 1 : isfinite(found) ? found : 0;
}

static bool are_uncorrelated(const fg_forecasts *forecasts, size_t count) {
    const size_t size = forecasts->size;
    bool are = true;
    for (size_t at = 0; at < count * size && are; at++) {
        for (size_t j = 0; j < at % size; j++) {
            are &= fabs(correlation_of(forecasts, at / size, at % size, j)) < weak_correlation;
        }
    }
    return are;
}

/* The laws are by component, and then by scenario. */
static void simulate_counts(const fg_readings *r, size_t scenario, const double *noise) {
    fg_fill(r->count, 0, r->scores);
    for (size_t i = 0; i < r->size; i++) {
        const fg_count_law *laws = (const fg_count_law *)r->laws + i * r->count;
        const double reading =
            fg_count_quantile(1, &laws[scenario], &(double){1}, fg_normal_cdf(noise[i]));
        for (size_t s = 0; s < r->count; s++) {
            r->scores[s] += fg_count_log_probability(laws[s], reading);
        }
    }
}

static fg_status read_counts(const fg_forecasts *forecasts, fg_arena *arena, fg_readings *r) {
    fg_count_law *laws = FG_TAKE(arena, fg_count_law, r->size * r->count);
    for (size_t at = 0; laws && at < r->size * r->count; at++) {
        const double *moments = moments_of(forecasts, at % r->count);
        const size_t i = at / r->count;
        laws[at] = fg_count_law_of(moments[i], moments[r->size + i * (r->size + 1)]);
    }
    r->laws = laws;
    r->simulate = simulate_counts;
    r->work = (double)r->size * (FG_COUNT_QUANTILE_WORK + 60 * (double)r->count);
    return arena->status;
}

/* Curves. Each number of a reading is a function of a standard normal value, straight between the
 * quantiles and beyond them. Those values have the numbers' own correlations (a Gaussian copula).
 */

typedef struct {
    size_t pieces;
    double *ends,
        *log_widths;  /* by scenario and component, with room for one more than the pieces */
    double *lowers;   /* by scenario: the Cholesky factor of the correlations */
    double *log_dets; /* of those */
    double *reading, *deviates;
} curves;

static double value_on_curve(const curves *c, size_t curve, double z) {
    const double least = fg_curve_score(c->pieces, 0);
    const double place = (z - least) / (fg_curve_score(c->pieces, 1) - least);
    const size_t piece = (size_t)fmin(fmax(place, 0), (double)c->pieces - 1);
    const double *ends = &c->ends[curve * (c->pieces + 1) + piece];
    return ends[0] + (place - (double)piece) * (ends[1] - ends[0]);
}

/* The inverse of that. Adds the logarithm of its slope, up to a constant, to *score. */
static double place_on_curve(const curves *c, size_t curve, double value, double *score) {
    const size_t first = curve * (c->pieces + 1);
    size_t piece = first;
    for (size_t half = c->pieces / 2; half > 0; half /= 2) {
        piece += c->ends[piece + half] <= value ? half : 0;
    }
    const double along = (value - c->ends[piece]) / (c->ends[piece + 1] - c->ends[piece]);
    *score -= c->log_widths[piece];
    return fg_curve_score(c->pieces, (double)(piece - first) + along);
}

static void simulate_curves(const fg_readings *r, size_t scenario, const double *noise) {
    const curves *c = r->laws;
    const size_t n = r->size;
    for (size_t i = 0, curve = scenario * n; i < n; i++, curve++) {
        c->reading[i] = value_on_curve(c, curve, fg_dot(i + 1, c->lowers + curve * n, noise));
    }
    for (size_t s = 0; s < r->count; s++) {
        double score = -c->log_dets[s];
        for (size_t i = 0, curve = s * n; i < n; i++, curve++) {
            const double *row = c->lowers + curve * n;
            const double z = place_on_curve(c, curve, c->reading[i], &score);
            c->deviates[i] = (z - fg_dot(i, row, c->deviates)) / row[i];
            score -= 0.5 * c->deviates[i] * c->deviates[i];
        }
        r->scores[s] = score;
    }
}

static const double *quantiles_of(const fg_forecasts *forecasts, size_t scenario, size_t i) {
    const size_t size = forecasts->size;
    return moments_of(forecasts, scenario) + size * (1 + size) + i * (forecasts->pieces + 1);
}

static bool are_gaussian(const fg_forecasts *forecasts, size_t count) {
    const size_t size = forecasts->size;
    for (size_t curve = 0; curve < count * size; curve++) {
        const size_t s = curve / size, i = curve % size;
        const double *moments = moments_of(forecasts, s);
        const double deviation = sqrt(fmax(moments[size + i * (size + 1)], 0));
        for (size_t point = 0; point <= forecasts->pieces; point++) {
            const double expected =
                moments[i] + deviation * fg_curve_score(forecasts->pieces, (double)point);
            if (!(fabs(quantiles_of(forecasts, s, i)[point] - expected) <= 1e-4 * deviation)) {
                return false;
            }
        }
    }
    return true;
}

/* It is measured on the middles of the curves, since heavy tails may have no variance. */
static double width_floor(const fg_forecasts *forecasts, size_t count, size_t i) {
    double low = INFINITY;
    double high = -INFINITY;
    for (size_t s = 0; s < count; s++) {
        low = fmin(low, quantiles_of(forecasts, s, i)[forecasts->pieces / 4]);
        high = fmax(high, quantiles_of(forecasts, s, i)[3 * forecasts->pieces / 4]);
    }
    return fmax(sqrt(least_variance) * (high - low) / (double)forecasts->pieces,
                1e-14 * fabs(high) + 1e-100);
}

static void lay_curves(const curves *c, const fg_forecasts *forecasts, size_t count, size_t i) {
    const size_t each = c->pieces + 1;
    const double least_width = width_floor(forecasts, count, i);
    for (size_t s = 0; s < count; s++) {
        const size_t first = (s * forecasts->size + i) * each;
        double *ends = memcpy(c->ends + first, quantiles_of(forecasts, s, i), each * sizeof *ends);
        for (size_t piece = 0; piece < c->pieces; piece++) {
            ends[piece + 1] = fmax(ends[piece + 1], ends[piece] + least_width);
            c->log_widths[first + piece] = log(ends[piece + 1] - ends[piece]);
        }
    }
}

static fg_status read_curves(fg_context *context, const fg_forecasts *forecasts, fg_arena *arena,
                             fg_readings *r) {
    const size_t n = r->size, ends = r->count * n * (forecasts->pieces + 1);
    const curves c = {forecasts->pieces,
                      FG_TAKE(arena, double, ends),
                      FG_TAKE(arena, double, ends),
                      FG_TAKE(arena, double, r->count *n *n),
                      FG_TAKE(arena, double, r->count),
                      FG_TAKE(arena, double, n),
                      FG_TAKE(arena, double, n)};
    FG_TRY(arena->status);
    for (size_t i = 0; i < n; i++) {
        lay_curves(&c, forecasts, r->count, i);
    }
    for (size_t s = 0; s < r->count; s++) {
        double *lower = c.lowers + s * n * n;
        FG_TRY(fg_spend(context, (double)(30 + n * n * n)));
        for (size_t at = 0; at < n * n; at++) {
            lower[at] = correlation_of(forecasts, s, at / n, at % n) +
                        (at % (n + 1) == 0 ? least_variance : 0);
        }
        FG_TRY(fg_cholesky(n, lower) ? FG_OK : refuse_covariance(context));
        c.log_dets[s] = fg_log_diagonal(n, lower);
    }
    r->laws = fg_arena_copy(arena, &c, 1, sizeof c);
    r->simulate = simulate_curves;
    r->work = (double)n * (40 + (double)(15 + n) * (double)r->count);
    return arena->status;
}

fg_status fg_readings_init(fg_context *context, const fg_forecasts *forecasts, size_t count,
                           fg_arena *arena, fg_readings *readings) {
    *readings = (fg_readings){
        .scores = FG_TAKE(arena, double, count), .count = count, .size = forecasts->size};
    FG_TRY(fg_spend(context, 10 * (double)count * (double)forecasts->stride));
    if (forecasts->kind == FG_FORECAST_COUNTS && are_uncorrelated(forecasts, count)) {
        return read_counts(forecasts, arena, readings);
    }
    return forecasts->kind == FG_FORECAST_CURVES && !are_gaussian(forecasts, count)
               ? read_curves(context, forecasts, arena, readings)
               : read_gaussians(context, forecasts, arena, readings);
}
