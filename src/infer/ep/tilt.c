#include "infer/ep/tilt.h"

#include <string.h>

#include "base/memory.h"
#include "infer/ep/panels.h"
#include "infer/ep/site.h"
#include "math/dense.h"
#include "math/vector.h"

enum { BLOCK = 64, WORK_PER_POINT = 10 };

void fg_carry(size_t m, size_t n, const double *matrix, const double *map, double *out) {
    double half[FG_PROJECTED_SQUARE] = {0};
    fg_fill(n * n, 0, out);
    fg_multiply(m, n, m, 1, matrix, FG_AS_IS, map, FG_AS_IS, half);
    fg_multiply(n, n, m, 1, map, FG_TRANSPOSED, half, FG_AS_IS, out);
}

bool fg_make_tilt(size_t size, const double *belief, const double *site, fg_tilt *tilt) {
    const double *cov = belief + size;
    double scratch[FG_PROJECTED_SQUARE];
    double slope[FG_MOST_PROJECTED];
    fg_whitening whitening;
    if (fg_count_nan(fg_site_length(size), belief) > 0 ||
        !fg_whiten(size, size == 1 && *cov < 0 ? &(double){0} : cov, tilt->whitening, scratch,
                   &whitening)) {
        return false;
    }
    const size_t rank = tilt->rank = whitening.rank;
    tilt->size = size;
    memcpy(tilt->mean, belief, size * sizeof *belief);
    fg_set_product(size, rank, size, cov, FG_AS_IS, tilt->whitening, FG_TRANSPOSED, tilt->root);
    for (size_t i = 0; i < size; i++) {
        slope[i] = site[i] - fg_dot(size, site + size + i * size, belief);
    }
    fg_set_product(1, rank, size, slope, FG_AS_IS, tilt->root, FG_AS_IS, tilt->pull);
    fg_carry(size, rank, site + size, tilt->root, tilt->precision);
    return true;
}

void fg_place_points(const fg_tilt *tilt, const fg_quadrature_rule *rule, double *s) {
    for (size_t i = 0; i < rule->count; i++) {
        for (size_t a = 0; a < tilt->size; a++) {
            double sum = tilt->mean[a];
            for (size_t b = 0; b < tilt->rank; b++) {
                sum += tilt->root[a * tilt->rank + b] * rule->t[i * tilt->size + b];
            }
            s[i * tilt->size + a] = sum;
        }
    }
}

/* Writes log f - log site, less the largest of those, which it returns. */
static double find_ratios(const fg_tilt *tilt, const fg_quadrature_rule *rule, const double *logs,
                          double *ratios) {
    const size_t rank = tilt->rank;
    double top = -INFINITY;
    for (size_t i = 0; i < rule->count; i++) {
        const double *t = rule->t + i * tilt->size;
        double ratio = logs[i];
        for (size_t a = 0; a < rank; a++) {
            double slope = -tilt->pull[a];
            for (size_t b = 0; b < rank; b++) {
                slope += 0.5 * tilt->precision[a * rank + b] * t[b];
            }
            ratio += slope * t[a];
        }
        ratios[i] = ratio;
        top = ratio > top ? ratio : top;
    }
    for (size_t i = 0; i < rule->count; i++) {
        ratios[i] -= top;
    }
    return top;
}

/* Turns the ratios into normalised weights, and adds the logarithm of their sum to log_z. */
static void find_moments(const fg_tilt *tilt, const fg_quadrature_rule *rule, double *weights,
                         fg_tilted *tilted) {
    const size_t size = tilt->size;
    const double *t = rule->t;
    const double total = fg_dot(rule->count, weights, rule->weights);
    tilted->log_z = total > 0 ? tilted->log_z + log(total) : NAN;
    for (size_t i = 0; i < rule->count; i++) {
        weights[i] *= rule->weights[i] * (1 / total);
    }
    for (size_t a = 0; a < tilt->rank; a++) {
        double mean = 0;
        for (size_t i = 0; i < rule->count; i++) {
            mean += weights[i] * t[i * size + a];
        }
        tilted->mean[a] = mean;
        for (size_t b = 0; b <= a; b++) {
            double cov = 0;
            for (size_t i = 0; i < rule->count; i++) {
                cov += weights[i] * (t[i * size + a] - mean) * (t[i * size + b] - tilted->mean[b]);
            }
            tilted->cov[a * tilt->rank + b] = tilted->cov[b * tilt->rank + a] = cov;
        }
    }
}

static bool is_smooth(const fg_quadrature_rule *rule, const double *weights) {
    double roughness = 0;
    for (size_t p = 0; p < FG_PROBES; p++) {
        double mean = 0;
        for (size_t i = 0; i < rule->count; i++) {
            mean += weights[i] * rule->probes[i * FG_PROBES + p];
        }
        roughness += fabs(mean);
    }
    return roughness < rule->tolerated_roughness;
}

/* One block of rows. */
typedef struct {
    const fg_tilter *tilter;
    fg_context *context;
    size_t count;
    uint32_t rows[BLOCK];
    fg_tilt tilts[BLOCK];
    double tops[BLOCK];
    double *s, *logs, *weights;
    fg_panels *panels; /* made for the first row that needs them */
    fg_arena scratch;
} block;

static fg_status finish_row(block *b, size_t index) {
    const fg_tilter *tilter = b->tilter;
    const fg_quadrature_rule *rule = tilter->rule;
    const fg_tilt *tilt = &b->tilts[index];
    double *weights = b->weights + index * rule->count;
    fg_tilt_points points = {rule->count, rule->t, weights, b->logs + index * rule->count};
    fg_tilted tilted = {.log_z = b->tops[index]};
    find_moments(tilt, rule, weights, &tilted);
    if (tilt->size == 1 && tilt->rank == 1 && !is_smooth(rule, weights)) {
        const fg_number_tilt number = {*tilt->mean, *tilt->root, *tilt->pull, *tilt->precision};
        fg_number_tilted found;
        FG_TRY(b->panels ? FG_OK : fg_panels_new(&b->scratch, &b->panels));
        FG_TRY(fg_integrate_by_panels(b->panels, tilter, b->rows[index], number, &points, &found));
        tilted = (fg_tilted){found.log_z, {found.mean}, {found.variance}};
    }
    return tilter->take(tilter->user, b->rows[index], tilt, &tilted, &points);
}

static fg_status tilt_block(block *b) {
    const fg_quadrature_rule *rule = b->tilter->rule;
    const size_t n = rule->count;
    FG_TRY(fg_spend(b->context, WORK_PER_POINT * (double)(b->count * n * rule->size)));
    for (size_t i = 0; i < b->count; i++) {
        fg_place_points(&b->tilts[i], rule, b->s + i * n * rule->size);
    }
    FG_TRY(fg_score_projected(b->tilter->projection,
                              (fg_projected_rows){b->rows, b->count, n, b->s, b->tilter->outcome},
                              b->logs));
    for (size_t i = 0; i < b->count; i++) {
        b->tops[i] = find_ratios(&b->tilts[i], rule, b->logs + i * n, b->weights + i * n);
    }
    fg_exp_all(b->context->isa, b->count * n, b->weights, 0, b->weights);
    for (size_t i = 0; i < b->count; i++) {
        FG_TRY(finish_row(b, i));
    }
    return FG_OK;
}

static fg_status tilt_blocks(block *b, const double *beliefs, const double *sites,
                             bool *is_broken) {
    const fg_quadrature_rule *rule = b->tilter->rule;
    const size_t size = rule->size;
    const size_t most = BLOCK / (size * size);
    const size_t rows = b->tilter->projection->factor.count;
    b->s = FG_TAKE(&b->scratch, double, most * rule->count * size);
    b->logs = FG_TAKE(&b->scratch, double, most * rule->count);
    b->weights = FG_TAKE(&b->scratch, double, most * rule->count);
    FG_TRY(b->scratch.status);
    for (size_t first = 0; first < rows && !*is_broken; first += most) {
        b->count = fg_min_size(most, rows - first);
        for (size_t i = 0; i < b->count; i++) {
            const size_t at = (first + i) * fg_site_length(size);
            b->rows[i] = (uint32_t)(first + i);
            *is_broken |= !fg_make_tilt(size, beliefs + at, sites + at, &b->tilts[i]);
        }
        FG_TRY(*is_broken ? FG_OK : tilt_block(b));
    }
    return FG_OK;
}

fg_status fg_tilt_rows(const fg_tilter *tilter, const double *beliefs, const double *sites,
                       bool *is_broken) {
    block b = {tilter, tilter->projection->context, .count = 0};
    fg_arena_init(&b.scratch, b.context);
    const fg_status status = tilt_blocks(&b, beliefs, sites, is_broken);
    fg_arena_free(&b.scratch);
    return status;
}
