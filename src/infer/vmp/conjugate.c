#include "infer/vmp/conjugate.h"

#include <string.h>

#include "math/dense.h"
#include "math/tails.h"

void fg_conjugate_update(const fg_conjugate *c) {
    const size_t length = fg_block_length(c);
    for (size_t i = 0; i < c->blocks * length; i++) {
        c->natural[i] = c->fixed[i] + c->gathered[i];
    }
    for (const fg_link *link = c->links; link; link = link->next) {
        fg_axpy(length - 1, link->strength, link->other + 1, c->natural + link->at + 1);
    }
}

static bool expect_proportions(size_t n, const double *natural, double *expected) {
    double total = 0;
    for (size_t i = 0; i < n; i++) {
        if (!(natural[i] > 0)) {
            return false;
        }
        total += natural[i];
    }
    const double of_total = fg_digamma(total);
    for (size_t i = 0; i < n; i++) {
        expected[i] = fg_digamma(natural[i]) - of_total;
    }
    return isfinite(of_total);
}

/* E[P] = a inverse(B), and E[log|P|] = multidigamma(a) - log|B|. */
static bool expect_scale(size_t n, const double *natural, double *scratch, double *expected) {
    const double a = natural[0];
    if (!(2 * a > (double)n - 1)) {
        return false;
    }
    expected[0] = fg_multidigamma(n, a) - fg_invert(n, natural + 1, scratch, expected + 1);
    fg_scale(n * n, a, expected + 1);
    return isfinite(expected[0]);
}

bool fg_conjugate_expect(const fg_conjugate *c, double *scratch) {
    const size_t length = fg_block_length(c);
    bool proper = true;
    for (size_t at = 0; at < c->blocks * length && proper; at += length) {
        proper = fg_is_proportions(c->family)
                     ? expect_proportions(c->side, c->natural + at, c->expected + at)
                     : expect_scale(c->side, c->natural + at, scratch, c->expected + at);
    }
    return proper;
}

static double log_normaliser(const fg_conjugate *c, const double *natural, double *scratch) {
    if (!fg_is_proportions(c->family)) {
        return fg_log_multigamma(c->side, natural[0]) -
               natural[0] * fg_invert(c->side, natural + 1, scratch, NULL);
    }
    double sum = 0;
    double total = 0;
    for (size_t i = 0; i < c->side; i++) {
        sum += fg_log_gamma(natural[i]);
        total += natural[i];
    }
    return sum - fg_log_gamma(total);
}

double fg_conjugate_bound(const fg_conjugate *c, double *scratch) {
    const size_t length = fg_block_length(c);
    const size_t logs = fg_is_proportions(c->family) ? length : 1;
    double sum = 0;
    for (size_t at = 0; at < c->blocks * length; at += length) {
        sum += log_normaliser(c, c->natural + at, scratch);
        for (size_t i = at; i < at + length; i++) {
            sum += (i < at + logs ? 1 : -1) * (c->fixed[i] - c->natural[i]) * c->expected[i];
        }
    }
    for (const fg_link *link = c->links; link; link = link->next) {
        sum -= link->strength * fg_dot(length - 1, c->expected + link->at + 1, link->other + 1) / 2;
    }
    return sum;
}

void fg_conjugate_units(const fg_conjugate *c, double *units) {
    const size_t length = fg_block_length(c);
    const size_t n = c->side;
    memcpy(units, c->natural, c->blocks * length * sizeof *units);
    for (size_t block = 0; block < c->blocks && n > 1 && !fg_is_proportions(c->family); block++) {
        const double *b = c->natural + block * length + 1;
        for (size_t i = 0; i < n * n; i++) {
            units[block * length + 1 + i] = sqrt(b[i / n * (n + 1)]) * sqrt(b[i % n * (n + 1)]);
        }
    }
}

static void vary_proportions(size_t n, const double *natural, const double *change, double *moved) {
    const double of_total = fg_trigamma(fg_sum(n, natural)) * fg_sum(n, change);
    for (size_t i = 0; i < n; i++) {
        moved[i] = fg_trigamma(natural[i]) * change[i] - of_total;
    }
}

static void vary_scale(size_t n, double a, const double *mean, const double *change,
                       double *scratch, double *moved) {
    moved[0] = -fg_dot(n * n, mean, change + 1) / a;
    for (size_t j = 0; j < n; j++) {
        moved[0] += fg_trigamma(a - (double)j / 2) * change[0];
    }
    fg_set_product(n, n, n, mean, FG_AS_IS, change + 1, FG_AS_IS, scratch);
    fg_set_product(n, n, n, scratch, FG_AS_IS, mean, FG_AS_IS, moved + 1);
    fg_axpy(n * n, -change[0], mean, moved + 1);
    fg_scale(n * n, 1 / a, moved + 1);
}

void fg_conjugate_vary(const fg_conjugate *c, const double *change, double *scratch,
                       double *moved) {
    const size_t length = fg_block_length(c);
    for (size_t at = 0; at < c->blocks * length; at += length) {
        if (fg_is_proportions(c->family)) {
            vary_proportions(c->side, c->natural + at, change + at, moved + at);
        } else {
            vary_scale(c->side, c->natural[at], c->expected + at + 1, change + at, scratch,
                       moved + at);
        }
    }
}

/* B changes by u v' + v u', for two draws from N(0, B). */
static void jostle_scale(size_t n, const double *natural, fg_random *random, double *scratch,
                         double *change) {
    double *draws = scratch + n * n;
    fg_invert(n, natural + 1, scratch, NULL);
    fg_fill(2 * n, 0, draws);
    for (size_t k = 0; k < 2 * n; k++) {
        const double z = fg_random_normal(random);
        for (size_t i = k % n; i < n; i++) {
            draws[k - k % n + i] += scratch[i * n + k % n] * z;
        }
    }
    change[0] = 0;
    for (size_t i = 0; i < n * n; i++) {
        change[1 + i] = (draws[i / n] * draws[n + i % n] + draws[i % n] * draws[n + i / n]) /
                        sqrt(1 + natural[0]);
    }
}

void fg_conjugate_jostle(const fg_conjugate *c, fg_random *random, double *scratch,
                         double *change) {
    const bool by_number = fg_is_proportions(c->family);
    const size_t length = fg_block_length(c);
    for (size_t at = 0; at < c->blocks * length; at += by_number ? 1 : length) {
        if (by_number) {
            change[at] = fg_random_normal(random) * c->natural[at] / sqrt(1 + c->natural[at]);
        } else {
            jostle_scale(c->side, c->natural + at, random, scratch, change + at);
        }
    }
}
