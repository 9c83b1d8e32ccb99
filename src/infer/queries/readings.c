#include "infer/queries/readings.h"

#include <math.h>
#include <string.h>

#include "math/counts.h"
#include "math/dense.h"
#include "math/special.h"

/* This share of a candidate's variance is added to it, so that a reading with no noise still has a
 * density. */
static const double least_variance = 1e-13;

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
            return FG_FAIL(&context->error, FG_INVALID,
                           "a candidate's forecast has no valid covariance; leave it out, or "
                           "choose another `method`");
        }
    }
    return FG_OK;
}

/* Counts */

static void simulate_count(const fg_readings *r, size_t scenario, const double *noise) {
    const fg_count_law *laws = r->laws;
    const double reading =
        fg_count_quantile(1, &laws[scenario], &(double){1}, fg_normal_cdf(*noise));
    for (size_t s = 0; s < r->count; s++) {
        r->scores[s] = fg_count_log_probability(laws[s], reading);
    }
}

static fg_status read_counts(const fg_forecasts *forecasts, fg_arena *arena, fg_readings *r) {
    fg_count_law *laws = FG_TAKE(arena, fg_count_law, r->count);
    for (size_t s = 0; laws && s < r->count; s++) {
        const double *moments = forecasts->numbers + s * forecasts->stride;
        laws[s] = fg_count_law_of(moments[0], moments[1]);
    }
    r->laws = laws;
    r->simulate = simulate_count;
    r->work = FG_COUNT_QUANTILE_WORK + 60 * (double)r->count;
    return arena->status;
}

/* Curves. A reading is a function of a standard normal value, straight between the quantiles and
 * beyond them. */

typedef struct {
    size_t pieces;
    double *ends, *log_widths; /* by scenario, with room for one more than the pieces */
} curves;

static double score_on_curve(const curves *c, size_t scenario, double reading) {
    const size_t first = scenario * (c->pieces + 1);
    size_t piece = first;
    for (size_t half = c->pieces / 2; half > 0; half /= 2) {
        piece += c->ends[piece + half] <= reading ? half : 0;
    }
    const double along = (reading - c->ends[piece]) / (c->ends[piece + 1] - c->ends[piece]);
    const double z = fg_curve_score(c->pieces, (double)(piece - first) + along);
    return -0.5 * z * z - c->log_widths[piece];
}

static void simulate_curve(const fg_readings *r, size_t scenario, const double *noise) {
    const curves *c = r->laws;
    const double least = fg_curve_score(c->pieces, 0);
    const double place = (*noise - least) / (fg_curve_score(c->pieces, 1) - least);
    const size_t piece = (size_t)fmin(fmax(place, 0), (double)c->pieces - 1);
    const double *ends = &c->ends[scenario * (c->pieces + 1) + piece];
    const double reading = ends[0] + (place - (double)piece) * (ends[1] - ends[0]);
    for (size_t s = 0; s < r->count; s++) {
        r->scores[s] = score_on_curve(c, s, reading);
    }
}

static const double *quantiles_of(const fg_forecasts *forecasts, size_t scenario) {
    return forecasts->numbers + scenario * forecasts->stride + 2;
}

static bool are_gaussian(const fg_forecasts *forecasts, size_t count) {
    for (size_t s = 0; s < count; s++) {
        const double *moments = forecasts->numbers + s * forecasts->stride;
        const double deviation = sqrt(fmax(moments[1], 0));
        for (size_t point = 0; point <= forecasts->pieces; point++) {
            const double expected =
                moments[0] + deviation * fg_curve_score(forecasts->pieces, (double)point);
            if (!(fabs(quantiles_of(forecasts, s)[point] - expected) <= 1e-4 * deviation)) {
                return false;
            }
        }
    }
    return true;
}

/* It is measured on the middles of the curves, since heavy tails may have no variance. */
static double width_floor(const fg_forecasts *forecasts, size_t count) {
    double low = INFINITY;
    double high = -INFINITY;
    for (size_t s = 0; s < count; s++) {
        low = fmin(low, quantiles_of(forecasts, s)[forecasts->pieces / 4]);
        high = fmax(high, quantiles_of(forecasts, s)[3 * forecasts->pieces / 4]);
    }
    return fmax(sqrt(least_variance) * (high - low) / (double)forecasts->pieces,
                1e-14 * fabs(high) + 1e-100);
}

static fg_status read_curves(const fg_forecasts *forecasts, fg_arena *arena, fg_readings *r) {
    const size_t each = forecasts->pieces + 1;
    const curves c = {forecasts->pieces, FG_TAKE(arena, double, r->count *each),
                      FG_TAKE(arena, double, r->count *each)};
    FG_TRY(arena->status);
    const double least_width = width_floor(forecasts, r->count);
    for (size_t s = 0; s < r->count; s++) {
        double *ends = memcpy(c.ends + s * each, quantiles_of(forecasts, s), each * sizeof *ends);
        for (size_t piece = 0; piece < c.pieces; piece++) {
            ends[piece + 1] = fmax(ends[piece + 1], ends[piece] + least_width);
            c.log_widths[s * each + piece] = log(ends[piece + 1] - ends[piece]);
        }
    }
    r->laws = fg_arena_copy(arena, &c, 1, sizeof c);
    r->simulate = simulate_curve;
    r->work = 40 + 15 * (double)r->count;
    return arena->status;
}

fg_status fg_readings_init(fg_context *context, const fg_forecasts *forecasts, size_t count,
                           fg_arena *arena, fg_readings *readings) {
    *readings = (fg_readings){.scores = FG_TAKE(arena, double, count), .count = count};
    FG_TRY(fg_spend(context, 10 * (double)count * (double)forecasts->stride));
    if (forecasts->kind == FG_FORECAST_COUNT) {
        return read_counts(forecasts, arena, readings);
    }
    return forecasts->kind == FG_FORECAST_CURVE && !are_gaussian(forecasts, count)
               ? read_curves(forecasts, arena, readings)
               : read_gaussians(context, forecasts, arena, readings);
}
