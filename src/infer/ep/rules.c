#include "infer/ep/rules.h"

#include <math.h>

#include "math/special.h"

enum { MOST_HERMITE = 12 };

/* A product of Gauss-Hermite rules; or, with a step, the trapezoid rule. What is left for the
 * longest may be a jump, whose error is as large as its roughness. */
static const struct {
    size_t size, order;
    double step, tolerated_roughness;
} recipes[FG_RULE_COUNT] = {
    [FG_RULE_SHORT] = {1, 5, 0, 2e-3},    [FG_RULE_USUAL] = {1, MOST_HERMITE, 0, 2e-3},
    [FG_RULE_LONG] = {1, 31, 0.42, 5e-4}, [FG_RULE_LONGEST] = {1, FG_MOST_POINTS, 0.11, 3e-5},
    [FG_RULE_FOR_TWO] = {2, 9, 0, 0},     [FG_RULE_FOR_THREE] = {3, 6, 0, 0},
    [FG_RULE_FOR_FOUR] = {4, 5, 0, 0},
};

/* A tilted distribution can have the tail of its cavity, so the trapezoid rule's steps grow past
 * about this many standard deviations. */
static const double even_reach = 3;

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

/* The roots are over half a unit apart, so a scan finds each, and Newton's method polishes it. The
 * probes are the two highest polynomials. */
static void lay_hermite(size_t n, double *roots, double *weights, double *probes) {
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
        probes[found * FG_PROBES] = values[1];
        probes[found++ * FG_PROBES + 1] = values[2];
        sign = -sign;
    }
}

static void lay_product(size_t n, const fg_quadrature_rule *rule) {
    double roots[MOST_HERMITE];
    double weights[MOST_HERMITE];
    lay_hermite(n, roots, weights, rule->probes);
    for (size_t i = 0; i < rule->count; i++) {
        rule->weights[i] = 1;
        for (size_t j = 0, digits = i; j < rule->size; j++, digits /= n) {
            rule->t[i * rule->size + j] = roots[digits % n];
            rule->weights[i] *= weights[digits % n];
        }
    }
}

/* The probes alternate in sign, and weigh what lies at the ends. */
static void lay_steps(double step, const fg_quadrature_rule *rule) {
    for (size_t i = 0; i < rule->count; i++) {
        const double u = step * ((double)i - (double)(rule->count - 1) / 2) / even_reach;
        const double t = rule->t[i] = even_reach * sinh(u);
        double *probes = rule->probes + i * FG_PROBES;
        rule->weights[i] = step * cosh(u) * fg_normal_pdf(t);
        probes[0] = i % 2 ? -1 : 1;
        probes[1] = probes[0] * t;
        probes[2] = i == 0 || i + 1 == rule->count ? 10 * t * t : 0;
    }
}

fg_status fg_find_rule(fg_rules *rules, fg_rule_name name, const fg_quadrature_rule **rule) {
    *rule = &rules->made[name];
    if ((*rule)->count > 0) {
        return FG_OK;
    }
    const size_t size = recipes[name].size;
    const size_t order = recipes[name].order;
    size_t count = 1;
    for (size_t j = 0; j < size; j++) {
        count *= order;
    }
    const fg_quadrature_rule made = {size,
                                     count,
                                     FG_TAKE(rules->arena, double, count *size),
                                     FG_TAKE(rules->arena, double, count),
                                     FG_ZEROS(rules->arena, double, order *FG_PROBES),
                                     recipes[name].tolerated_roughness};
    FG_TRY(rules->arena->status);
    if (recipes[name].step > 0) {
        lay_steps(recipes[name].step, &made);
    } else {
        lay_product(order, &made);
    }
    rules->made[name] = made;
    return FG_OK;
}
