#include "infer/ep/site.h"

#include <math.h>
#include <string.h>

#include "math/dense.h"

/* A tilted distribution that falls on one point of a rule is taken to be this wide. */
static const double least_variance = 1e-2;

/* The upper triangular root of a matrix. A pivot below `least` is raised to that and left alone. */
static void find_root(size_t n, const double *matrix, double least, double *root) {
    fg_fill(n * n, 0, root);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = i; j < n; j++) {
            double rest = matrix[i * n + j];
            for (size_t k = 0; k < i; k++) {
                rest -= root[k * n + i] * root[k * n + j];
            }
            if (j == i && !(rest > least + 1e-14 * matrix[i * n + i])) {
                root[i * n + i] = sqrt(least);
                break;
            }
            root[i * n + j] = j == i ? sqrt(rest) : rest / root[i * n + i];
        }
    }
}

void fg_site_equations(size_t size, const double *site, double *equations) {
    double *root = equations + size;
    if (size == 1) {
        *root = sqrt(site[1]);
        *equations = *root > 0 ? *site / *root : 0;
        return;
    }
    find_root(size, site + size, 0, root);
    for (size_t i = 0; i < size; i++) {
        double rest = site[i];
        for (size_t k = 0; k < i; k++) {
            rest -= root[k * size + i] * equations[k];
        }
        equations[i] = root[i * size + i] > 0 ? rest / root[i * size + i] : 0;
    }
}

double fg_match_moments(const fg_tilt *tilt, const fg_tilted *tilted, double *site) {
    const size_t n = tilt->rank;
    double lower[FG_PROJECTED_SQUARE];
    double precision[FG_PROJECTED_SQUARE];
    double pull[FG_MOST_PROJECTED];
    memcpy(lower, tilted->cov, n * n * sizeof *lower);
    for (size_t i = 0; i < n; i++) {
        lower[i * n + i] = fmax(lower[i * n + i] * (1 + 1e-13), least_variance);
    }
    if (!fg_cholesky(n, lower)) {
        return NAN;
    }
    fg_cholesky_inverse(n, lower, precision);
    for (size_t i = 0; i < n * n; i++) {
        precision[i] += tilt->precision[i] - (i % (n + 1) == 0);
    }
    find_root(n, precision, FG_LEAST_PRECISION, lower);
    fg_set_product(n, n, n, lower, FG_TRANSPOSED, lower, FG_AS_IS, precision);
    double distance = 0;
    for (size_t i = 0; i < n; i++) {
        pull[i] = tilted->mean[i] + tilt->pull[i];
        double changes = 0;
        for (size_t j = 0; j < n; j++) {
            const double change = precision[i * n + j] - tilt->precision[i * n + j];
            pull[i] += change * tilted->mean[j];
            changes += fabs(change);
        }
        distance = fmax(distance, fabs(tilted->mean[i]) + changes / (2 + changes));
    }
    const size_t size = tilt->size;
    fg_carry(n, size, precision, tilt->whitening, site + size);
    fg_set_product(1, size, n, pull, FG_AS_IS, tilt->whitening, FG_AS_IS, site);
    fg_multiply(1, size, size, 1, tilt->mean, FG_AS_IS, site + size, FG_AS_IS, site);
    return distance;
}

/* Copies the part of a site or a belief that is about `count` numbers of s. */
static void copy_part(size_t count, const double *from, size_t from_size, size_t from_first,
                      double *to, size_t to_size, size_t to_first) {
    memcpy(to + to_first, from + from_first, count * sizeof *to);
    for (size_t i = 0; i < count; i++) {
        memcpy(to + (1 + to_first + i) * to_size + to_first,
               from + (1 + from_first + i) * from_size + from_first, count * sizeof *to);
    }
}

double fg_match_apart(const fg_tilt *tilt, const fg_tilted *tilted, size_t split,
                      const double *belief, const double *present, double *site) {
    const size_t size = tilt->size;
    double distance = 0;
    fg_fill(fg_site_length(size), 0, site);
    for (size_t first = 0, n = split; first < size; first += n, n = size - split) {
        double own_belief[FG_LONGEST_SITE], own_site[FG_LONGEST_SITE];
        double map[FG_PROJECTED_SQUARE]; /* the transpose of that from t to the part's own */
        fg_tilt own;
        fg_tilted part;
        copy_part(n, belief, size, first, own_belief, n, 0);
        copy_part(n, present, size, first, own_site, n, 0);
        if (!fg_make_tilt(n, own_belief, own_site, &own)) {
            return NAN;
        }
        fg_set_product(tilt->rank, own.rank, n, tilt->root + first * tilt->rank, FG_TRANSPOSED,
                       own.whitening, FG_TRANSPOSED, map);
        fg_set_product(1, own.rank, tilt->rank, tilted->mean, FG_AS_IS, map, FG_AS_IS, part.mean);
        fg_carry(tilt->rank, own.rank, tilted->cov, map, part.cov);
        distance += fg_match_moments(&own, &part, own_site);
        copy_part(n, own_site, n, 0, site, size, first);
    }
    return distance;
}

void fg_find_lean(const fg_tilt *tilt, const fg_tilted *tilted, const fg_tilt_points *points,
                  double *lean) {
    double g[FG_MOST_PROJECTED] = {0};
    for (size_t i = 0; i < points->count; i++) {
        double gap[FG_MOST_PROJECTED];
        double square = 0;
        for (size_t a = 0; a < tilt->rank; a++) {
            gap[a] = points->t[i * tilt->size + a] - tilted->mean[a];
            square += gap[a] * gap[a];
        }
        for (size_t a = 0; a < tilt->rank; a++) {
            g[a] += points->weights[i] * square * gap[a];
        }
    }
    fg_set_product(1, tilt->size, tilt->rank, g, FG_AS_IS, tilt->whitening, FG_AS_IS, lean);
    lean[tilt->size] = fg_dot(tilt->rank, g, g);
}
