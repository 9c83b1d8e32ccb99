#include "learn/search/metric.h"

#include <math.h>
#include <string.h>

#include "learn/search/inverse_root.h"
#include "math/block.h"
#include "math/dense.h"

static const double PROBE = 1e-4; /* of a direction's length */

/* A direction that is flat, as among collinear regressors, counts as having this share of a single
 * coordinate's curvature. That keeps rounding from sending the parameters far along it. */
static const double FLATTEST = 1e-12;

/* Added, in growing amounts, to a Hessian that is not positive definite. */
static const double LEAST_RIDGE = 1e-7;
static const double MOST_RIDGE = 1e8;

void fg_slopes_in_basis(const fg_metric *metric, double *slopes) {
    const size_t n = metric->count;
    for (size_t i = 0; i < n; i++) {
        metric->scratch[i] = slopes[metric->places[i]];
    }
    for (size_t k = 0; k < n; k++) {
        slopes[metric->places[k]] = fg_dot(k + 1, metric->basis + k * n, metric->scratch);
    }
}

void fg_step_from_basis(const fg_metric *metric, double *step) {
    const size_t n = metric->count;
    fg_fill(n, 0, metric->scratch);
    for (size_t k = 0; k < n; k++) {
        fg_axpy(k + 1, step[metric->places[k]], metric->basis + k * n, metric->scratch);
    }
    for (size_t i = 0; i < n; i++) {
        step[metric->places[i]] = metric->scratch[i];
    }
}

static fg_status start_from_axes(const fg_objective *objective, const double *scales,
                                 const fg_curvature *known, fg_metric *metric) {
    const size_t size = objective->space.size;
    if (!metric->basis) {
        metric->places = FG_TAKE(objective->arena, size_t, size);
        metric->scales = FG_TAKE(objective->arena, double, size);
        metric->scratch = FG_TAKE(objective->arena, double, size);
    }
    FG_TRY(objective->arena->status);
    size_t count = metric->known = known->count;
    for (size_t i = 0; i < size; i++) {
        if (scales[i] > 0) {
            metric->places[fg_covers(known, i) ? known->index_of[i] : count++] = i;
        }
    }
    metric->basis = fg_arena_grow(objective->arena, metric->basis, &metric->capacity,
                                  count * count + 1, sizeof *metric->basis);
    FG_TRY(objective->arena->status);
    memcpy(metric->scales, scales, size * sizeof *scales);
    fg_identity(count, metric->basis);
    metric->count = count;
    return FG_OK;
}

typedef struct {
    fg_objective *objective;
    const fg_metric *metric;
    const fg_curvature *known;
    const fg_point *point;
    fg_point *trial;
    double *coordinates, *slopes, *changes; /* whole vectors */
    double *hessian, *root;
} gauge;

/* Fills in row k of the Hessian. FG_DECLINED if it cannot be had. */
static fg_status probe(const gauge *g, size_t k) {
    const fg_space *space = &g->objective->space;
    const fg_metric *metric = g->metric;
    const size_t n = metric->count;
    memcpy(g->trial->values, g->point->values, space->size * sizeof(double));
    FG_EACH_BLOCK(block, space) {
        fg_to_coordinates(block, g->point->values, g->coordinates);
    }
    for (size_t i = 0; i <= k; i++) {
        const size_t place = metric->places[i];
        g->coordinates[place] += PROBE * metric->scales[place] * metric->basis[k * n + i];
    }
    FG_EACH_BLOCK(block, space) {
        fg_to_values(space, block, g->coordinates, g->trial->values);
    }
    FG_TRY(fg_spend(g->objective->context, 3 * (double)(n * n)));
    FG_TRY(fg_evaluate(g->objective, FG_WITH_GRADIENT, g->trial));
    if (isinf(g->trial->objective) || fg_out_of_time(g->objective->context)) {
        return FG_DECLINED;
    }
    FG_EACH_BLOCK(block, space) {
        fg_to_slopes(space, block, g->trial->values, g->trial->gradient, g->changes);
    }
    for (size_t i = 0; i < space->size; i++) {
        g->changes[i] = (g->changes[i] - g->slopes[i]) * metric->scales[i] / PROBE;
    }
    fg_slopes_in_basis(metric, g->changes);
    for (size_t j = 0; j < n; j++) {
        const double overlap = fg_dot(n, metric->basis + k * n, metric->basis + j * n);
        g->hessian[k * n + j] = g->changes[metric->places[j]] + FLATTEST * overlap;
    }
    return FG_OK;
}

/* Of the leading n x n corner of the Hessian. */
static fg_status invert_root(const gauge *g, size_t n, double ridge) {
    const size_t stride = g->metric->count;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = i; j < n; j++) {
            g->root[i * n + j] = (g->hessian[i * stride + j] + g->hessian[j * stride + i]) / 2;
        }
        g->root[i * n + i] += ridge;
    }
    return fg_invert_root(g->objective->context, n, g->root);
}

/* Leaves in `root` the inverse of that corner's Cholesky factor, under the least ridge that allows
 * one. A ridge that had to grow is doubled: one that is only just enough would leave a direction
 * near zero. */
static fg_status find_root(const gauge *g, size_t n, double least_ridge) {
    double ridge = 2 * least_ridge;
    fg_status status = invert_root(g, n, ridge);
    while (status == FG_DECLINED && (ridge *= 10) <= MOST_RIDGE) {
        status = invert_root(g, n, ridge / 2);
        status = status == FG_OK ? invert_root(g, n, ridge) : status;
    }
    return status;
}

/* Starts those directions again from their axes. After it their Hessian is the identity. */
static fg_status take_known(const gauge *g) {
    const fg_metric *metric = g->metric;
    const size_t n = metric->count;
    const size_t known = g->known->count;
    double largest = 1;
    for (size_t i = 0; i < known; i++) {
        const size_t a = metric->places[i];
        for (size_t j = 0; j < known; j++) {
            const size_t b = metric->places[j];
            g->hessian[i * n + j] =
                fg_curvature_at(g->known, a, b) * metric->scales[a] * metric->scales[b];
        }
        largest = fmax(largest, g->hessian[i * n + i]);
    }
    FG_TRY(find_root(g, known, FLATTEST * largest));
    for (size_t i = 0; i < known; i++) {
        memcpy(metric->basis + i * n, g->root + i * known, known * sizeof *g->root);
    }
    fg_identity(n, g->hessian);
    return FG_OK;
}

/* With the Hessian L L' in the old basis B, the new one is inverse(L) B: lower triangular too. */
static fg_status measure(const gauge *g) {
    const size_t n = g->metric->count;
    const size_t known = g->known->count;
    FG_TRY(take_known(g));
    FG_EACH_BLOCK(block, &g->objective->space) {
        fg_to_slopes(&g->objective->space, block, g->point->values, g->point->gradient, g->slopes);
    }
    for (size_t k = known; k < n; k++) {
        FG_TRY(probe(g, k));
        for (size_t j = 0; j < known; j++) {
            g->hessian[j * n + k] = g->hessian[k * n + j];
        }
    }
    if (known < n) {
        FG_TRY(find_root(g, n, LEAST_RIDGE));
        fg_fill(n * n, 0, g->hessian);
        FG_KERNELS_FOR(fg_blocks, g->objective->context->isa)
            ->multiply(n, n, n, 1, (fg_block_view){g->root, n, 1}, (fg_block){g->metric->basis, n},
                       (fg_block){g->hessian, n});
        memcpy(g->metric->basis, g->hessian, n * n * sizeof *g->hessian);
    }
    return FG_OK;
}

fg_status fg_measure_metric(fg_objective *objective, const fg_point *point, const double *scales,
                            const fg_curvature *known, fg_point *trial, fg_metric *metric) {
    const bool goes_on = metric->count > 0 && metric->known == known->count;
    FG_TRY(goes_on ? FG_OK : start_from_axes(objective, scales, known, metric));
    const size_t size = objective->space.size;
    fg_arena scratch;
    fg_arena_init(&scratch, objective->context);
    const gauge g = {objective,
                     metric,
                     known,
                     point,
                     trial,
                     FG_TAKE(&scratch, double, size),
                     FG_TAKE(&scratch, double, size),
                     FG_TAKE(&scratch, double, size),
                     FG_TAKE(&scratch, double, metric->count * metric->count),
                     FG_TAKE(&scratch, double, metric->count * metric->count)};
    const fg_status status = scratch.status == FG_OK ? measure(&g) : scratch.status;
    fg_arena_free(&scratch);
    return status == FG_DECLINED ? FG_OK : status;
}
