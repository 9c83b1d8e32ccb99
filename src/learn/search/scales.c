#include "learn/search/scales.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "math/dense.h"

/* Counts are taken to be at least this share of their mean. */
static const double RAREST = 1e-4;

/* A probe is this share of a scale long. One that is lost in rounding is made that much longer,
 * and one that leaves the neighbourhood of the point that much shorter. */
static const double PROBE = 1e-4;
enum { MOST_PROBES = 4 };

/* As a share of the mean among coordinates that are probed together. Less may be an accident. */
static const double LEAST_CHANGE = 1e-2;

static double guess(const fg_space *space, const fg_parameter_block *block, const double *values,
                    size_t i) {
    if (block->variable->domain != FG_REAL) {
        return 1;
    }
    if (block->meaning == FG_AS_NUMBER) {
        return fmax(1, fabs(values[i]));
    }
    const bool is_noise = isfinite(space->least[i]) || isfinite(space->most[i]);
    return is_noise ? fmax(values[i], DBL_MIN) : space->typical[i];
}

/* A regression coefficient is as uncertain as the ratio of the two conditional deviations. */
static void guess_for_covariance(size_t n, const double *cov, double *lower, double *scales) {
    memcpy(lower, cov, n * n * sizeof *lower);
    fg_floored_cholesky(n, NULL, lower);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            scales[i * n + j] = i == j ? 0.5 : lower[i * n + i] / lower[j * n + j];
        }
    }
}

void fg_guess_scales(const fg_space *space, const fg_parameter_block *block, const double *values,
                     double *scales) {
    const bool is_matrix = block->variable->domain == FG_COVARIANCE;
    for (size_t i = block->first; i < block->first + block->size;
         i += is_matrix ? fg_unit_of(block) : 1) {
        if (is_matrix) {
            guess_for_covariance(block->side, values + i, space->scratch, scales + i);
        } else {
            scales[i] = guess(space, block, values, i);
        }
    }
}

/* A row's expected count is -p . dF/dp. */
void fg_stretch_logits(const fg_parameter_block *block, const fg_point *point, double *stretches) {
    const double *probs = point->values + block->first;
    const double *gradient = point->gradient + block->first;
    const size_t n = block->side;
    double total = 0;
    for (size_t first = 0; first < block->size; first += n) {
        total += fabs(fg_dot(n, probs + first, gradient + first));
    }
    for (size_t first = 0; first < block->size; first += n) {
        const double share = block->has_closed_form && total > 0
                                 ? fabs(fg_dot(n, probs + first, gradient + first)) / total
                                 : (double)n / (double)block->size;
        for (size_t i = first; i < first + n; i++) {
            stretches[block->first + i] = 1 / sqrt(share * probs[i] + RAREST / (double)block->size);
        }
    }
}

typedef struct {
    fg_objective *objective;
    const fg_parameter_block *block;
    const fg_point *point;
    fg_point *trial;
    double *coordinates, *slopes, *trial_slopes, *scales;
} gauge;

/* Coordinates that are probed together: one, or the same one of each element of an array. A row
 * reads just one of those, so they have little to do with each other; and they move with random
 * signs, so that the little does not add up. */
typedef struct {
    size_t first, end, stride;
} comb;

#define EACH_TOOTH(i, g, teeth)                                                                    \
    for (size_t i = (teeth).first; (i) < (teeth).end; (i) += (teeth).stride)                       \
        if (!(g)->objective->space.frozen[i])

/* How much a coordinate's slope has changed in the trial, in units of its scale. */
static double change_at(const gauge *g, size_t i) {
    return fabs(g->trial_slopes[i] - g->slopes[i]) * g->scales[i];
}

/* Moves each coordinate by a share of its scale. Gives the mean change, or NaN. */
static fg_status probe(const gauge *g, comb teeth, double share, double *change) {
    const fg_space *space = &g->objective->space;
    fg_random random = fg_random_seeded(teeth.first);
    double count = 0;
    memcpy(g->trial->values, g->point->values, space->size * sizeof(double));
    fg_to_coordinates(g->block, g->point->values, g->coordinates);
    EACH_TOOTH(i, g, teeth) {
        const bool goes_up = count++ == 0 || fg_random_uniform(&random) < 0.5;
        g->coordinates[i] += (goes_up ? share : -share) * g->scales[i];
    }
    fg_to_values(space, g->block, g->coordinates, g->trial->values);
    FG_TRY(fg_evaluate(g->objective, FG_WITH_GRADIENT, g->trial));
    *change = isfinite(g->trial->objective) ? 0 : NAN;
    if (*change == 0) {
        fg_to_slopes(space, g->block, g->trial->values, g->trial->gradient, g->trial_slopes);
        EACH_TOOTH(i, g, teeth) {
            *change += change_at(g, i) / count;
        }
    }
    return FG_OK;
}

/* Only a real number's scale can be larger than its guess. */
static fg_status measure(const gauge *g, comb teeth, double *stretches) {
    const bool is_real = g->block->variable->domain == FG_REAL;
    double steepest = NAN; /* if all are frozen */
    EACH_TOOTH(i, g, teeth) {
        steepest = fmax(steepest, fabs(g->slopes[i]) * g->scales[i]);
    }
    double share = PROBE;
    for (int probes = 0; probes < MOST_PROBES && !isnan(steepest); probes++) {
        double change;
        FG_TRY(probe(g, teeth, share, &change));
        if (!(change * share < 1 + PROBE * fabs(g->point->objective))) {
            share *= PROBE;
            continue;
        }
        if (change > 1e-9 * steepest && change * share > 1e-20) {
            EACH_TOOTH(i, g, teeth) {
                const double own = fmax(change_at(g, i), LEAST_CHANGE * change);
                stretches[i] = fmin(sqrt(share / own), is_real ? INFINITY : 1);
            }
            break;
        }
        if (!is_real) {
            break;
        }
        share /= PROBE;
    }
    return FG_OK;
}

fg_status fg_measure_stretches(fg_objective *objective, const fg_parameter_block *block,
                               const fg_point *point, const fg_curvature *known, fg_point *trial,
                               double *stretches) {
    const fg_space *space = &objective->space;
    fg_arena scratch;
    fg_arena_init(&scratch, objective->context);
    const gauge g = {objective,
                     block,
                     point,
                     trial,
                     FG_TAKE(&scratch, double, space->size),
                     FG_TAKE(&scratch, double, space->size),
                     FG_TAKE(&scratch, double, space->size),
                     FG_TAKE(&scratch, double, space->size)};
    fg_status status = scratch.status;
    if (status == FG_OK) {
        fg_guess_scales(space, block, point->values, g.scales);
        fg_to_slopes(space, block, point->values, point->gradient, g.slopes);
    }
    const size_t end = block->first + block->size;
    const size_t stride = fg_probes_for(block);
    fg_fill(block->size, 1, stretches + block->first);
    for (size_t i = block->first; i < end && status == FG_OK; i++) {
        if (fg_covers(known, i)) {
            const double bend = fg_curvature_at(known, i, i);
            stretches[i] = bend > 0 && isnormal(bend) ? 1 / sqrt(bend) / g.scales[i] : 1;
        } else if (i < block->first + stride && !fg_out_of_time(objective->context)) {
            status = measure(&g, (comb){i, end, stride}, stretches);
        }
    }
    fg_arena_free(&scratch);
    return status;
}
