#include "infer/ep/tilt_kernel.h"

#include "math/vector_inline.h"
#include "math/vector_square.h"

static const double relative_roughness = 0.02;

/* Pairs of numbers by row */

typedef struct {
    fg_vector first, second;
} pairs;

#define STEPPED(lane, from) (2 * (lane) + (from))
#define WOVEN(lane, from) ((from) + (lane) / 2 + (lane) % 2 * FG_WIDTH)

FG_INLINE pairs load_pairs(const double *from, size_t some) {
    const size_t low = fg_some_of(2 * some);
    const fg_vector a = fg_load_some(from, low, 0);
    const fg_vector b = fg_load_some(from + low, 2 * some - low, 0);
    return (pairs){__builtin_shufflevector(a, b, FG_LIST_LANES(STEPPED, 0)),
                   __builtin_shufflevector(a, b, FG_LIST_LANES(STEPPED, 1))};
}

FG_INLINE void store_pairs(double *to, size_t some, fg_vector a, fg_vector b) {
    const size_t low = fg_some_of(2 * some);
    fg_store_some(to, low, __builtin_shufflevector(a, b, FG_LIST_LANES(WOVEN, 0)));
    fg_store_some(to + low, 2 * some - low,
                  __builtin_shufflevector(a, b, FG_LIST_LANES(WOVEN, FG_WIDTH / 2)));
}

FG_INLINE fg_vector size_of(fg_vector x) {
    return fg_max(x, -x);
}

FG_INLINE fg_vector root_of(fg_vector x) {
#if FG_WIDTH == 8
    return _mm512_sqrt_pd(x);
#else
    FG_FOR_LANES(lane) {
        x[lane] = sqrt(x[lane]);
    }
    return x;
#endif
}

/* Tilts */

static bool open_strip(const double *beliefs, const double *sites, fg_tilt_strip *strip) {
    fg_mask is_broken = {0};
    for (size_t at = 0; at < strip->count; at += FG_WIDTH) {
        const size_t some = fg_some_of(strip->count - at);
        const pairs belief = load_pairs(beliefs + 2 * (strip->first + at), some);
        const pairs site = load_pairs(sites + 2 * (strip->first + at), some);
        const fg_vector deviation = root_of(fg_max(belief.second, fg_splat(0)));
        is_broken |= ~(size_of(belief.first + belief.second) >= 0);
        fg_store(strip->mean + at, belief.first);
        fg_store(strip->deviation + at, deviation);
        fg_store(strip->pull + at, deviation * (site.first - site.second * belief.first));
        fg_store(strip->precision + at, site.second * belief.second);
    }
    return !fg_any(is_broken);
}

static void place(const fg_tilt_trial *trial, const fg_tilt_strip *strip, double *s) {
    const size_t points = trial->rule->count;
    const double *t = trial->rule->t;
    for (size_t i = 0; i < trial->count; i++, s += points) {
        const double mean = strip->mean[trial->rows[i] - strip->first];
        const double deviation = strip->deviation[trial->rows[i] - strip->first];
        for (size_t k = 0; k < points; k += FG_WIDTH) {
            fg_store(s + k, mean + deviation * fg_load_some(t + k, fg_some_of(points - k), 0));
        }
    }
}

/* Integrals */

/* The rows that one vector has. */
typedef struct {
    const uint32_t *rows;
    size_t some, first; /* the second is the strip's */
} lanes;

FG_INLINE bool is_run(lanes own) {
    return own.rows[own.some - 1] - own.rows[0] == own.some - 1;
}

FG_INLINE fg_vector gather(lanes own, const double *by_row) {
    if (is_run(own)) {
        return fg_load_some(by_row + (*own.rows - own.first), own.some, 0);
    }
    fg_vector found = {0};
    FG_FOR_LANES(lane) {
        found[lane] = by_row[own.rows[lane < own.some ? lane : 0] - own.first];
    }
    return found;
}

FG_INLINE void scatter(lanes own, fg_vector numbers, double *by_row) {
    if (is_run(own)) {
        fg_store_some(by_row + (*own.rows - own.first), own.some, numbers);
        return;
    }
    for (size_t lane = 0; lane < own.some; lane++) {
        by_row[own.rows[lane] - own.first] = numbers[lane];
    }
}

/* Writes log f - log site at each point, and returns the largest. Spare lanes repeat the first. */
FG_INLINE fg_vector find_ratios(const fg_quadrature_rule *rule, size_t some, const double *logs,
                                pairs site, fg_vector *ratios) {
    for (size_t k = 0; k < rule->count; k += FG_WIDTH) {
        fg_vector square[FG_WIDTH];
        FG_FOR_LANES(lane) {
            square[lane] = fg_load(logs + (lane < some ? lane * rule->count : 0) + k);
        }
        fg_transpose_square(square);
        FG_FOR_LANES(lane) {
            ratios[k + lane] = square[lane];
        }
    }
    fg_vector top = fg_splat(-INFINITY);
#pragma GCC unroll 5
    for (size_t k = 0; k < rule->count; k++) {
        ratios[k] += rule->t[k] * (0.5 * rule->t[k] * site.second - site.first);
        top = fg_max(ratios[k], top);
    }
    return top;
}

/* Returns the lanes that the rule resolves. */
FG_INLINE fg_mask integrate_lanes(const fg_tilt_trial *trial, lanes own, const double *logs,
                                  fg_tilt_strip *strip) {
    const fg_quadrature_rule *rule = trial->rule;
    const pairs site = {gather(own, strip->pull), gather(own, strip->precision)};
    fg_vector ratios[FG_MOST_POINTS + FG_WIDTH];
    const fg_vector top = find_ratios(rule, own.some, logs, site, ratios);
    fg_vector powers[4] = {0};
    fg_vector probes[FG_PROBES] = {0};
#pragma GCC unroll 5
    for (size_t k = 0; k < rule->count; k++) {
        const double t = rule->t[k];
        const fg_vector weight = rule->weights[k] * fg_exp(ratios[k] - top);
        powers[0] += weight;
        powers[1] += weight * t;
        powers[2] += weight * (t * t);
        powers[3] += weight * (t * t * t);
#pragma GCC unroll 3
        for (size_t p = 0; p < FG_PROBES; p++) {
            probes[p] += weight * rule->probes[k * FG_PROBES + p];
        }
    }
    const fg_vector scale = 1 / powers[0];
    const fg_vector shift = powers[1] * scale;
    const fg_vector variance = powers[2] * scale - shift * shift;
    scatter(own, top, strip->log_scale);
    scatter(own, powers[0], strip->mass);
    scatter(own, shift, strip->shift);
    scatter(own, variance, strip->variance);
    scatter(own, powers[3] * scale - shift * (3 * variance + shift * shift), strip->third);

    fg_vector roughness = {0};
#pragma GCC unroll 3
    for (size_t p = 0; p < FG_PROBES; p++) {
        roughness += scale * size_of(probes[p]);
    }
    const fg_vector strength = size_of(site.first + shift) + size_of(site.second + 1 - variance);
    return (roughness < rule->tolerated_roughness) &
           ((roughness < relative_roughness * strength) | (roughness < trial->harmless));
}

FG_INLINE size_t integrate_rows(const fg_tilt_trial *trial, const double *logs,
                                fg_tilt_strip *strip, uint32_t *unresolved) {
    size_t count = 0;
    for (size_t at = 0; at < trial->count; at += FG_WIDTH) {
        const lanes own = {trial->rows + at, fg_some_of(trial->count - at), strip->first};
        const fg_mask is_rough =
            ~integrate_lanes(trial, own, logs + at * trial->rule->count, strip);
        for (size_t lane = 0; fg_any(is_rough) && lane < own.some; lane++) {
            unresolved[count] = own.rows[lane];
            count += is_rough[lane] != 0;
        }
    }
    return count;
}

/* Nearly all rows take the short rule, whose loops can then be unrolled. */
static size_t integrate(const fg_tilt_trial *given, const double *logs, fg_tilt_strip *strip,
                        uint32_t *unresolved) {
    const fg_quadrature_rule *rule = given->rule;
    if (rule->count != FG_FEWEST_POINTS) {
        return integrate_rows(given, logs, strip, unresolved);
    }
    const fg_quadrature_rule known = {
        1, FG_FEWEST_POINTS, rule->t, rule->weights, rule->probes, rule->tolerated_roughness};
    const fg_tilt_trial trial = {&known, given->harmless, given->rows, given->count};
    return integrate_rows(&trial, logs, strip, unresolved);
}

/* Sites */

static fg_tilt_sums match(const fg_tilt_strip *strip, double least_precision, double *sites,
                          double *leans) {
    fg_vector log_z = {0};
    fg_vector squares = {0};
    fg_vector largest = {0};
    fg_vector widest = {0};
    fg_mask furthest = {0};
    for (size_t at = 0; at < strip->count; at += FG_WIDTH) {
        const size_t some = fg_some_of(strip->count - at);
        const fg_vector deviation = fg_load(strip->deviation + at);
        const fg_vector before = fg_load(strip->precision + at);
        const fg_vector shift = fg_load_some(strip->shift + at, some, 0);
        const fg_vector third = fg_load_some(strip->third + at, some, 0);
        const fg_vector wanted = 1 / fg_load_some(strip->variance + at, some, 1) - 1 + before;
        const fg_vector after = fg_max(wanted, fg_splat(least_precision));
        const fg_vector change = after - before;

        const fg_vector whitening = fg_select(deviation > 0, 1 / deviation, fg_splat(0));
        const fg_vector precision = after * whitening * whitening;
        const fg_vector pull = ((1 + change) * shift + fg_load(strip->pull + at)) * whitening +
                               precision * fg_load(strip->mean + at);
        store_pairs(sites + 2 * (strip->first + at), some, pull, precision);
        store_pairs(leans + 2 * (strip->first + at), some, third * whitening, third * third);

        const fg_vector distance =
            fg_select(deviation > 0, size_of(shift) + size_of(change) / (2 + change), fg_splat(0));
        const fg_mask is_further = distance > largest;
        furthest = (is_further & (fg_lane_numbers() + (int64_t)at)) | (~is_further & furthest);
        largest = fg_max(distance, largest);
        squares += distance * distance;
        widest = fg_max(deviation, widest);
        log_z += fg_load_some(strip->log_scale + at, some, 0) +
                 fg_log(fg_load_some(strip->mass + at, some, 1));
    }
    fg_tilt_sums sums = {fg_sum_across(log_z), fg_sum_across(squares), fg_max_across(largest),
                         strip->first, fg_max_across(widest * widest)};
    for (size_t lane = FG_WIDTH; lane-- > 0;) {
        if (largest[lane] == sums.largest) {
            sums.furthest_row = strip->first + (size_t)furthest[lane];
        }
    }
    return sums;
}

const fg_tilt_kernels FG_KERNELS(fg_tilting) = {open_strip, place, integrate, match};
