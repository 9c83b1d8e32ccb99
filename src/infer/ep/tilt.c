#include "infer/ep/tilt.h"

#include <math.h>
#include <string.h>

#include "infer/ep/panels.h"
#include "math/dense.h"
#include "math/special.h"
#include "math/vector.h"

/* Points along each axis, by the size of s. */
static const size_t orders[FG_MOST_PROJECTED + 1] = {1, FG_MOST_HERMITE, 9, 6, 5};

/* The rule's error is about the square of the ratio's highest Hermite coefficients. */
static const double tolerated_roughness = 3e-4;

/* The rule */

/* The orthonormal Hermite polynomials of degrees n, n - 1 and n - 2. */
static void hermite_at(size_t n, double x, double values[3]) {
    values[0] = 1;
    values[1] = 0;
    for (size_t k = 1; k <= n; k++) {
        values[2] = values[1];
        values[1] = values[0];
        values[0] = (x * values[1] - sqrt((double)k - 1) * values[2]) / sqrt((double)k);
    }
}

/* The roots are over half a unit apart, so a scan finds each, and Newton's method polishes it. */
static void find_roots(size_t n, double *roots, double *weights, fg_hermite *rule) {
    double values[3];
    double sign = n % 2 ? -1 : 1;
    for (size_t step = 0, found = 0; found < n; step++) {
        double x = -6.1 + 0.25 * (double)step;
        hermite_at(n, x, values);
        if (values[0] * sign > 0) {
            continue;
        }
        for (int i = 0; i < 7; i++) {
            x -= values[0] / (sqrt((double)n) * values[1]);
            hermite_at(n, x, values);
        }
        roots[found] = x;
        weights[found] = 1 / ((double)n * values[1] * values[1]);
        rule->roughness[0][found] = values[1];
        rule->roughness[1][found++] = values[2];
        sign = -sign;
    }
}

fg_status fg_hermite_init(fg_hermite *rule, size_t size, fg_arena *arena) {
    const size_t n = orders[size];
    double roots[FG_MOST_HERMITE];
    double weights[FG_MOST_HERMITE];
    *rule = (fg_hermite){.size = size, .count = 1};
    find_roots(n, roots, weights, rule);
    for (size_t j = 0; j < size; j++) {
        rule->count *= n;
    }
    rule->t = FG_TAKE(arena, double, rule->count *size);
    rule->weights = FG_TAKE(arena, double, rule->count);
    FG_TRY(arena->status);
    for (size_t i = 0; i < rule->count; i++) {
        rule->weights[i] = 1;
        for (size_t j = 0, digits = i; j < size; j++, digits /= n) {
            rule->t[i * size + j] = roots[digits % n];
            rule->weights[i] *= weights[digits % n];
        }
    }
    return FG_OK;
}

fg_status fg_even_rule_init(fg_hermite *rule, fg_arena *arena) {
    enum { EACH_SIDE = 112, COUNT = 2 * EACH_SIDE + 1 };
    static const double step = 1. / 16;
    *rule = (fg_hermite){.size = 1,
                         .count = COUNT,
                         .t = FG_TAKE(arena, double, COUNT),
                         .weights = FG_TAKE(arena, double, COUNT)};
    FG_TRY(arena->status);
    for (int i = 0; i < COUNT; i++) {
        rule->t[i] = step * (i - EACH_SIDE);
        rule->weights[i] = step * fg_normal_pdf(rule->t[i]);
    }
    return FG_OK;
}

/* Integrating. The inline bodies are specialised for one projection, which is nearly every row. */

FG_INLINE void place(size_t size, size_t rank, const fg_tilt *tilt, size_t count, const double *t,
                     double *s) {
    for (size_t i = 0; i < count; i++) {
        for (size_t a = 0; a < size; a++) {
            double sum = tilt->mean[a];
            for (size_t b = 0; b < rank; b++) {
                sum += tilt->root[a * rank + b] * t[i * size + b];
            }
            s[i * size + a] = sum;
        }
    }
}

void fg_place_points(const fg_tilt *tilt, size_t count, const double *t, double *s) {
    if (tilt->size == 1 && tilt->rank == 1) {
        place(1, 1, tilt, count, t, s);
    } else {
        place(tilt->size, tilt->rank, tilt, count, t, s);
    }
}

/* Writes log f - log site, less the largest of those, which it returns. */
FG_INLINE double find_ratios(size_t size, size_t rank, const fg_tilt *tilt, const fg_hermite *rule,
                             const double *logs, double *ratios) {
    double top = -INFINITY;
    for (size_t i = 0; i < rule->count; i++) {
        const double *t = rule->t + i * size;
        ratios[i] = logs[i];
        for (size_t a = 0; a < rank; a++) {
            ratios[i] -= tilt->pull[a] * t[a];
            for (size_t b = 0; b < rank; b++) {
                ratios[i] += 0.5 * tilt->precision[a * rank + b] * t[a] * t[b];
            }
        }
        top = ratios[i] > top ? ratios[i] : top;
    }
    for (size_t i = 0; i < rule->count; i++) {
        ratios[i] -= top;
    }
    return top;
}

/* Normalises the weights, and adds the logarithm of their sum to log_z. */
FG_INLINE void find_moments(size_t size, size_t rank, size_t count, const double *t,
                            double *weights, fg_tilted *tilted) {
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        total += weights[i];
    }
    tilted->log_z = total > 0 ? tilted->log_z + log(total) : NAN;
    for (size_t i = 0; i < count; i++) {
        weights[i] *= 1 / total;
    }
    for (size_t a = 0; a < rank; a++) {
        double mean = 0;
        for (size_t i = 0; i < count; i++) {
            mean += weights[i] * t[i * size + a];
        }
        tilted->mean[a] = mean;
        for (size_t b = 0; b <= a; b++) {
            double cov = 0;
            for (size_t i = 0; i < count; i++) {
                cov += weights[i] * (t[i * size + a] - mean) * (t[i * size + b] - tilted->mean[b]);
            }
            tilted->cov[a * rank + b] = tilted->cov[b * rank + a] = cov;
        }
    }
}

static bool is_smooth(const fg_hermite *rule, const double *weights) {
    double highest = 0;
    double next = 0;
    for (size_t i = 0; i < FG_MOST_HERMITE; i++) {
        highest += weights[i] * rule->roughness[0][i];
        next += weights[i] * rule->roughness[1][i];
    }
    return fabs(highest) + fabs(next) < tolerated_roughness;
}

/* The arrays of one call. */
typedef struct {
    double *s, *logs, *weights, *tops;
    fg_panels *panels; /* made for the first row that needs them */
} workspace;

static fg_status finish_row(const fg_tilter *tilter, size_t row, const fg_tilt *tilt, size_t index,
                            workspace *w, fg_arena *scratch) {
    const fg_hermite *rule = tilter->rule;
    double *weights = w->weights + index * rule->count;
    fg_tilt_points points = {rule->count, rule->t, weights, w->logs + index * rule->count};
    fg_tilted tilted;
    tilted.log_z = w->tops[index];
    for (size_t i = 0; i < rule->count; i++) {
        weights[i] *= rule->weights[i];
    }
    if (tilt->size > 1 || tilt->rank == 0) {
        find_moments(tilt->size, tilt->rank, rule->count, rule->t, weights, &tilted);
        return tilter->take(tilter->user, row, tilt, &tilted, &points);
    }
    find_moments(1, 1, FG_MOST_HERMITE, rule->t, weights, &tilted);
    if (!is_smooth(rule, weights)) {
        FG_TRY(w->panels ? FG_OK : fg_panels_new(scratch, &w->panels));
        FG_TRY(
            fg_integrate_by_panels(w->panels, tilter, row, tilt, &points, &weights, &tilted.log_z));
        find_moments(1, 1, points.count, points.t, weights, &tilted);
    }
    return tilter->take(tilter->user, row, tilt, &tilted, &points);
}

static fg_status tilt_rows(const fg_tilter *tilter, size_t first, size_t count,
                           const fg_tilt *tilts, fg_arena *scratch) {
    const fg_hermite *rule = tilter->rule;
    fg_context *context = tilter->projection->slice->component->problem->context;
    const size_t n = rule->count;
    workspace w = {FG_TAKE(scratch, double, count *n * rule->size),
                   FG_TAKE(scratch, double, count *n), FG_TAKE(scratch, double, count *n),
                   FG_TAKE(scratch, double, count), NULL};
    FG_TRY(scratch->status);
    FG_TRY(fg_spend(context, 10 * (double)(count * n * rule->size)));
    for (size_t i = 0; i < count; i++) {
        fg_place_points(&tilts[i], n, rule->t, w.s + i * n * rule->size);
    }
    FG_TRY(fg_score_projected(tilter->projection,
                              (fg_projected_rows){first, count, n, w.s, tilter->outcome}, w.logs));
    for (size_t i = 0; i < count; i++) {
        const fg_tilt *tilt = &tilts[i];
        w.tops[i] = tilt->size == 1 && tilt->rank == 1
                        ? find_ratios(1, 1, tilt, rule, w.logs + i * n, w.weights + i * n)
                        : find_ratios(tilt->size, tilt->rank, tilt, rule, w.logs + i * n,
                                      w.weights + i * n);
    }
    fg_exp_all(context->isa, count * n, w.weights, 0, w.weights);
    for (size_t i = 0; i < count; i++) {
        FG_TRY(finish_row(tilter, first + i, &tilts[i], i, &w, scratch));
    }
    return FG_OK;
}

fg_status fg_tilt_rows(const fg_tilter *tilter, size_t first, size_t count, const fg_tilt *tilts) {
    fg_arena scratch;
    fg_arena_init(&scratch, tilter->projection->slice->component->problem->context);
    const fg_status status = tilt_rows(tilter, first, count, tilts, &scratch);
    fg_arena_free(&scratch);
    return status;
}
