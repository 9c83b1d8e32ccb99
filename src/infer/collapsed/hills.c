#include "infer/collapsed/hills.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/lower.h"
#include "math/dense.h"
#include "math/eigen.h"

enum { SCOUTS = 16, MOST_CLIMBS = FG_MOST_HILLS / 2, CLIMBS_PER_HILL = 4, MOST_SURVEYS = 3 };

/* The latter is for heights that an inner approximation blurs. */
static const double fine_slack = 1e-4;
static const double rough_slack = 3e-3;

static const double trifling_work = 3e7;
static const double negligible_log_mass = 6;

/* Two peaks as close in height as this are taken as mirror images. */
static const double twin_gap = 3e-3;

/* In one survey: the largest fall that counts, so that a wall is just steep; and the least
 * curvature, so that a flat direction grows threefold. */
static const double steepest_fall = 8;
static const double least_curvature = 1. / 9;

typedef enum { NEAR_CENTRE, AMONG_DATA, OVER_PRIOR, START_KINDS } start_kind;

/* Never the centre itself, which is a saddle in a symmetric model. */
static double draw_coordinate(const fg_axis *axis, start_kind kind, fg_random *random) {
    const double normal = fg_random_normal(random);
    if (kind == AMONG_DATA && axis->landmark_count > 1) {
        return axis->landmarks[fg_random_below(random, axis->landmark_count)] + 1e-3 * normal;
    }
    return axis->centre +
           (kind == OVER_PRIOR ? axis->scale / 2 : fmin(axis->scale, 1) / 2) * normal;
}

/* The highest of a few draws. */
static fg_status choose_start(fg_posterior *posterior, start_kind kind, fg_random *random,
                              fg_arena *arena, fg_hill *hill) {
    const size_t n = (size_t)posterior->space.dimension;
    const fg_axis *axes = posterior->space.axes;
    double *scouts = FG_TAKE(arena, double, SCOUTS *n);
    *hill = (fg_hill){{n, scouts, FG_ZEROS(arena, double, n *n)}, -INFINITY, false};
    FG_TRY(arena->status);
    for (size_t i = 0; i < SCOUTS * n; i++) {
        scouts[i] = draw_coordinate(&axes[i % n], kind, random);
    }
    double heights[SCOUTS];
    FG_TRY(fg_log_densities(posterior, SCOUTS, (fg_rows){scouts, n}, heights));
    for (size_t i = 0; i < SCOUTS; i++) {
        if (heights[i] > hill->height) {
            hill->height = heights[i];
            hill->shape.centre = scouts + i * n;
        }
    }
    for (size_t i = 0; i < n; i++) {
        hill->shape.lower[i * (n + 1)] = fmin(axes[i].scale, 1);
    }
    return FG_OK;
}

static double merit_of(const fg_posterior *posterior, const fg_hill *hill) {
    const bool counts_volume = posterior->layout->component->problem->query->goal != FG_FIND_BEST;
    return hill->height +
           (counts_volume ? fg_log_diagonal(hill->shape.dimension, hill->shape.lower) : 0);
}

static bool is_same_hill(const fg_hill *a, const fg_hill *b) {
    double y[FG_MOST_SAMPLED];
    return fg_whiten_point(&a->shape, b->shape.centre, y) < 1;
}

/* Keeps them in falling order of merit, and without twins. Returns whether it was one. */
static bool add_hill(const fg_posterior *posterior, const fg_hill *hill, fg_hills *hills) {
    for (const fg_hill *other = hills->items; other < hills->items + hills->count; other++) {
        const bool is_same = is_same_hill(other, hill);
        if (is_same || fabs(other->height - hill->height) < twin_gap) {
            return !is_same;
        }
    }
    size_t place = hills->count++;
    for (; place > 0 && merit_of(posterior, &hills->items[place - 1]) < merit_of(posterior, hill);
         place--) {
        hills->items[place] = hills->items[place - 1];
    }
    hills->items[place] = *hill;
    return false;
}

static double work_per_climb(int dimension, double work) {
    return work * dimension * (30 + dimension);
}

double fg_search_work(int dimension, double work) {
    const double climb = work_per_climb(dimension, work);
    return fmin(CLIMBS_PER_HILL * climb, FG_PATIENT_WORK + climb) + work * dimension * dimension;
}

/* Each hill that is found calls for more climbs, while they are cheap. */
static bool climbs_on(const fg_integrand *f, const fg_hills *hills, size_t climbs) {
    if (hills->count == 0) {
        return climbs < CLIMBS_PER_HILL;
    }
    const double spent = (double)climbs * work_per_climb(f->dimension, f->work);
    return climbs < MOST_CLIMBS && !fg_out_of_time(f->context) &&
           spent < (climbs < CLIMBS_PER_HILL * hills->count ? FG_PATIENT_WORK : trifling_work);
}

fg_status fg_find_hills(fg_posterior *posterior, fg_arena *arena, fg_hills *hills) {
    fg_random random = fg_random_seeded(0);
    const double slack = posterior->layout->is_nested ? rough_slack : fine_slack;
    bool is_symmetric = false;
    hills->count = 0;
    for (size_t climbs = 0; climbs_on(&posterior->integrand, hills, climbs); climbs++) {
        fg_hill hill;
        FG_TRY(choose_start(posterior, climbs % START_KINDS, &random, arena, &hill));
        FG_TRY(isfinite(hill.height) ? fg_ascend(posterior, slack, arena, &hill) : FG_OK);
        is_symmetric |= hill.is_peak && add_hill(posterior, &hill, hills);
    }
    if (hills->count == 0) {
        return FG_FAIL(
            &posterior->integrand.context->error, FG_DECLINED,
            "sampling found no peak in the density of %s",
            fg_name_node(posterior->layout->component, posterior->layout->nodes[0]).text);
    }
    const double least = merit_of(posterior, hills->items) - negligible_log_mass;
    while (hills->count > 1 &&
           (is_symmetric || merit_of(posterior, &hills->items[hills->count - 1]) < least)) {
        hills->count--;
    }
    return FG_OK;
}

/* Surveying. For a unit vector v of y, v'Hv is the sum of the falls at v and at -v. */

static fg_status measure_bend(fg_posterior *posterior, const fg_hill *hill, size_t i, size_t j,
                              double *bend) {
    const size_t n = hill->shape.dimension;
    double y[FG_MOST_SAMPLED] = {0};
    double ends[2 * FG_MOST_SAMPLED];
    double heights[2];
    for (size_t side = 0; side < 2; side++) {
        y[i] = y[j] = (side ? -1 : 1) * (i == j ? 1 : M_SQRT1_2);
        fg_point_in(&hill->shape, y, ends + side * n);
    }
    FG_TRY(fg_log_densities(posterior, 2, (fg_rows){ends, n}, heights));
    *bend = fmin(hill->height - heights[0], steepest_fall) +
            fmin(hill->height - heights[1], steepest_fall);
    return FG_OK;
}

static fg_status measure_hessian(fg_posterior *posterior, const fg_hill *hill, double *hessian) {
    const size_t n = hill->shape.dimension;
    for (size_t i = 0; i < n; i++) {
        FG_TRY(measure_bend(posterior, hill, i, i, &hessian[i * (n + 1)]));
        for (size_t j = 0; j < i; j++) {
            double bend;
            FG_TRY(measure_bend(posterior, hill, i, j, &bend));
            hessian[i * n + j] = hessian[j * n + i] =
                bend - (hessian[i * (n + 1)] + hessian[j * (n + 1)]) / 2;
        }
    }
    return FG_OK;
}

fg_status fg_survey_hill(fg_posterior *posterior, fg_arena *scratch, const fg_hill *hill) {
    const size_t n = hill->shape.dimension;
    double *hessian = FG_TAKE(scratch, double, 3 * n * n);
    FG_TRY(scratch->status);
    double *values = hessian + n * n;
    double *work = values + n * n;
    bool fits = false;
    for (int survey = 0; survey < MOST_SURVEYS && !fits; survey++) {
        FG_TRY(measure_hessian(posterior, hill, hessian));
        fg_raise_eigenvalues(n, least_curvature, hessian, values, work);
        double misfit = fg_dot(n * n, hessian, hessian); /* the square of H - I */
        for (size_t i = 0; i < n; i++) {
            misfit += 1 - 2 * hessian[i * (n + 1)];
        }
        fits = misfit < 0.5 + (double)n / 16;
        if (!isnan(fg_invert(n, hessian, work, values))) {
            fg_reshape(&hill->shape, values);
        }
    }
    return FG_OK;
}
