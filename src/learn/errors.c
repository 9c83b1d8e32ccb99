#include "learn/errors.h"

#include <math.h>
#include <string.h>

#include "learn/search/inverse_root.h"
#include "learn/search/scales.h"
#include "math/dense.h"

enum { MOST_NUMBERS = 2000 };

/* The differences' step, in units of a coordinate's scale. */
static const double STEP = 1e-4;

/* Redundant coordinates make the Hessian singular, so it is given a ridge of some share of its
 * diagonal. A value that is determined hardly notices: its variance is found under two ridges, and
 * dropped if they disagree by more than AGREEMENT. */
static const double LEAST_RIDGE = 1e-11;
static const double MOST_RIDGE = 1e-4;
static const double AGREEMENT = 0.02;

/* Of the ridge, where the Hessian is worked out and so has more digits than differences give. */
static const double KNOWN_SHARE = 1e-3;

/* Information below this, over a coordinate's own scale, says nothing. */
static const double NO_INFORMATION = 1e-5;

typedef struct {
    fg_objective *objective;
    const double *values;
    size_t count;
    size_t *places; /* in the space, of each of the `count` coordinates that move */
    const fg_parameter_block **blocks;
    double *centre, *scales, *coordinates, *slopes, *unit; /* whole vectors */
    double *hessian, *root; /* scaled; the second is the inverse of its Cholesky factor L */
    double *column;
    fg_point point;
    fg_curvature known;
} estimate;

fg_status fg_check_errors_affordable(const fg_objective *objective) {
    size_t count = 0;
    for (size_t i = 0; i < objective->space.size; i++) {
        count += !objective->space.frozen[i];
    }
    fg_error *error = &objective->context->error;
    return count <= MOST_NUMBERS
               ? FG_OK
               : fg_in_field(error, "standard_errors",
                             FG_FAIL(error, FG_TOO_EXPENSIVE,
                                     "standard errors are given for up to %d numbers, and these "
                                     "parameters have %zu",
                                     MOST_NUMBERS, count));
}

/* The guesses, but for real numbers whose units are unknown. */
static fg_status find_scales(estimate *e) {
    const fg_space *space = &e->objective->space;
    FG_EACH_BLOCK(block, space) {
        fg_guess_scales(space, block, e->values, e->scales);
    }
    FG_TRY(fg_find_curvature(e->objective, e->values, e->scales, &e->known));
    fg_point centre = fg_point_new(e->objective);
    FG_TRY(e->objective->arena->status);
    memcpy(centre.values, e->values, space->size * sizeof *e->values);
    fg_fill(space->size, 0, centre.gradient);
    FG_TRY(e->known.count < space->size ? fg_evaluate(e->objective, FG_WITH_GRADIENT, &centre)
                                        : FG_OK);
    FG_EACH_BLOCK(block, space) {
        if (block->in_formula && block->variable->domain == FG_REAL) {
            double *stretches = e->column;
            FG_TRY(fg_measure_stretches(e->objective, block, &centre, &e->known, &e->point,
                                        stretches));
            for (size_t i = block->first; i < block->first + block->size; i++) {
                e->scales[i] *= stretches[i];
            }
        }
    }
    return FG_OK;
}

static void choose_coordinates(estimate *e) {
    const fg_space *space = &e->objective->space;
    FG_EACH_BLOCK(block, space) {
        fg_to_coordinates(block, e->values, e->centre);
        for (size_t i = block->first; i < block->first + block->size; i++) {
            const size_t at = (i - block->first) % fg_unit_of(block);
            const bool unused =
                block->variable->domain == FG_COVARIANCE && at % block->side > at / block->side;
            const double reach = 2 * STEP * e->scales[i];
            if (!space->frozen[i] && !unused && e->centre[i] - reach > space->least[i] &&
                e->centre[i] + reach < space->most[i]) {
                /* The step that is taken is the one that rounding leaves. */
                const double step = (e->centre[i] + STEP * e->scales[i]) - e->centre[i];
                e->scales[i] = step > 0 ? step / STEP : e->scales[i];
                e->blocks[e->count] = block;
                e->places[e->count++] = i;
            }
        }
    }
}

/* Adds one side's part of the k-th row of the Hessian. */
static fg_status add_difference(estimate *e, size_t k, double sign) {
    const fg_space *space = &e->objective->space;
    memcpy(e->coordinates, e->centre, space->size * sizeof *e->centre);
    memcpy(e->point.values, e->values, space->size * sizeof *e->values);
    e->coordinates[e->places[k]] += sign * STEP * e->scales[e->places[k]];
    fg_to_values(space, e->blocks[k], e->coordinates, e->point.values);
    FG_TRY(fg_evaluate(e->objective, FG_WITH_GRADIENT, &e->point));
    if (isinf(e->point.objective) || fg_out_of_time(e->objective->context)) {
        return FG_DECLINED;
    }
    FG_EACH_BLOCK(block, space) {
        fg_to_slopes(space, block, e->point.values, e->point.gradient, e->slopes);
    }
    for (size_t j = 0; j < e->count; j++) {
        const size_t place = e->places[j];
        const double measures = fg_covers(&e->known, place) ? 1 : 2; /* of this entry */
        const double share = sign * e->slopes[place] * e->scales[place] / (2 * STEP * measures);
        e->hessian[k * e->count + j] += share;
        e->hessian[j * e->count + k] += share;
    }
    return FG_OK;
}

static fg_status find_row(estimate *e, size_t k) {
    const size_t a = e->places[k];
    if (!fg_covers(&e->known, a)) {
        FG_TRY(add_difference(e, k, 1));
        return add_difference(e, k, -1);
    }
    for (size_t j = 0; j < e->count; j++) {
        const size_t b = e->places[j];
        if (fg_covers(&e->known, b)) {
            e->hessian[k * e->count + j] =
                fg_curvature_at(&e->known, a, b) * e->scales[a] * e->scales[b];
        }
    }
    return FG_OK;
}

static bool is_informed(const estimate *e, size_t k) {
    return e->hessian[k * e->count + k] > NO_INFORMATION;
}

/* Coordinates without information are held where they are. */
static fg_status invert_root(const estimate *e, double ridge) {
    const size_t n = e->count;
    for (size_t k = 0; k < n; k++) {
        const double own = fg_covers(&e->known, e->places[k]) ? KNOWN_SHARE * ridge : ridge;
        for (size_t j = k; j < n; j++) {
            const double entry = e->hessian[k * n + j] * (j == k ? 1 + own : 1);
            e->root[k * n + j] = is_informed(e, k) && is_informed(e, j) ? entry : j == k;
        }
    }
    return fg_invert_root(e->objective->context, n, e->root);
}

/* With the value's slopes s by the coordinates, it is the squared length of inverse(L) s. */
static double variance_of(const estimate *e, const fg_parameter_block *block, size_t i) {
    const size_t n = e->count;
    e->unit[i] = 1;
    fg_to_slopes(&e->objective->space, block, e->values, e->unit, e->slopes);
    e->unit[i] = 0;
    fg_fill(n, 0, e->column);
    for (size_t k = 0; k < n; k++) {
        const size_t place = e->places[k];
        const bool counts = e->blocks[k] == block && e->slopes[place] != 0 && is_informed(e, k);
        for (size_t j = k; counts && j < n; j++) {
            e->column[j] += e->slopes[place] * e->scales[place] * e->root[j * n + k];
        }
    }
    return fg_dot(n, e->column, e->column);
}

/* Gives the variances under a ridge, where the Hessian with it is positive definite. */
static fg_status find_variances(const estimate *e, double ridge, double *variances) {
    FG_TRY(invert_root(e, ridge));
    for (size_t k = 0; k < e->count; k++) {
        const fg_parameter_block *block = e->blocks[k];
        const size_t i = e->places[k];
        FG_TRY(fg_spend(e->objective->context, (double)(e->count * (1 + fg_unit_of(block)))));
        variances[i] = is_informed(e, k) ? variance_of(e, block, i) : NAN;
        if (block->variable->domain == FG_COVARIANCE) {
            const size_t at = (i - block->first) % fg_unit_of(block);
            variances[i - at + at % block->side * block->side + at / block->side] = variances[i];
        }
    }
    return FG_OK;
}

static fg_status find_errors(estimate *e, double *errors) {
    FG_TRY(find_scales(e));
    choose_coordinates(e);
    const size_t square = e->count * e->count;
    e->hessian = FG_ZEROS(e->objective->arena, double, square);
    e->root = FG_TAKE(e->objective->arena, double, square);
    FG_TRY(e->objective->arena->status);
    for (size_t k = 0; k < e->count; k++) {
        FG_TRY(find_row(e, k));
    }
    const size_t size = e->objective->space.size;
    double *variances = e->coordinates;
    fg_fill(size, NAN, variances);
    fg_status status = FG_DECLINED;
    double ridge = LEAST_RIDGE / 10;
    while (status == FG_DECLINED && (ridge *= 10) < MOST_RIDGE) {
        status = find_variances(e, ridge, variances);
    }
    FG_TRY(status);
    FG_TRY(find_variances(e, 10 * ridge, errors));
    for (size_t i = 0; i < size; i++) {
        errors[i] = errors[i] >= (1 - AGREEMENT) * variances[i] ? sqrt(variances[i]) : NAN;
    }
    return FG_OK;
}

fg_status fg_standard_errors(fg_objective *objective, const double *values, double *errors) {
    fg_arena *arena = objective->arena;
    const size_t size = objective->space.size;
    estimate e = {.objective = objective,
                  .values = values,
                  .places = FG_TAKE(arena, size_t, size),
                  .blocks = FG_TAKE(arena, const fg_parameter_block *, size),
                  .centre = FG_TAKE(arena, double, size),
                  .scales = FG_TAKE(arena, double, size),
                  .coordinates = FG_TAKE(arena, double, size),
                  .slopes = FG_TAKE(arena, double, size),
                  .unit = FG_ZEROS(arena, double, size),
                  .column = FG_TAKE(arena, double, size),
                  .point = fg_point_new(objective)};
    FG_TRY(arena->status);
    fg_objective_drift(objective, false);

    fg_fill(size, NAN, errors);
    const fg_status status = find_errors(&e, errors);
    for (size_t i = 0; i < size; i++) {
        errors[i] = objective->space.frozen[i] ? 0 : status == FG_OK ? errors[i] : NAN;
    }
    return status == FG_DECLINED || status == FG_CANCELLED ? FG_OK : status;
}
