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
    [FG_RULE_SHORT] = {1, FG_FEWEST_POINTS, 0, 2e-3},
    [FG_RULE_USUAL] = {1, MOST_HERMITE, 0, 2e-3},
    [FG_RULE_LONG] = {1, 31, 0.42, 5e-4},
    [FG_RULE_LONGEST] = {1, FG_MOST_POINTS, 0.11, 3e-5},
    [FG_RULE_FOR_TWO] = {2, 9, 0, 0},
    [FG_RULE_FOR_THREE] = {3, 6, 0, 0},
    [FG_RULE_FOR_FOUR] = {4, 5, 0, 0},
};

/* A tilted distribution can have the tail of its cavity, so the trapezoid rule's steps grow past
 * about this many standard deviations. */
static const double even_reach = 3;

/* The positive roots of the Hermite polynomials, by degree. */
static const double hermite_roots[MOST_HERMITE + 1][MOST_HERMITE / 2] = {
    [5] = {1.355626179974266, 2.8569700138728056},
    [6] = {0.6167065901925941, 1.8891758777537107, 3.324257433552119},
    [9] = {1.0232556637891326, 2.07684797867783, 3.20542900285647, 4.512745863399783},
    [12] = {0.44440300194413895, 1.3403751971516167, 2.259464451000799, 3.2237098287700974,
            4.2718258479322815, 5.500901704467748},
};

/* The probes are the orthonormal polynomials of degrees n - 1 and n - 2. */
static void lay_hermite(size_t n, double *roots, double *weights, double *probes) {
    roots[n / 2] = 0;
    for (size_t i = 0; i < n / 2; i++) {
        roots[(n + 1) / 2 + i] = hermite_roots[n][i];
        roots[n / 2 - 1 - i] = -hermite_roots[n][i];
    }
    for (size_t i = 0; i < n; i++) {
        double highest = 1; /* with a leading coefficient of 1 */
        double next = 0;
        double norm = 1; /* its mean square */
        for (size_t k = 1; k < n; k++) {
            const double higher = roots[i] * highest - (double)(k - 1) * next;
            next = highest;
            highest = higher;
            norm *= (double)k;
        }
        weights[i] = norm / ((double)n * highest * highest);
        probes[i * FG_PROBES] = highest / sqrt(norm);
        probes[i * FG_PROBES + 1] = next / sqrt(norm / (double)(n - 1));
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
