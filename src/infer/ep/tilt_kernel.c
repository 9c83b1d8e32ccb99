#include "infer/ep/tilt_kernel.h"

#include "math/vector_inline.h"

/* Writes log f - log site at each point, and returns the largest. Spare lanes repeat the first. */
static fg_vector find_ratios(const fg_quadrature_rule *rule, size_t some, const double *logs,
                             fg_vector pull, fg_vector precision, fg_vector *ratios) {
    const double *lanes[FG_WIDTH];
    for (size_t lane = 0; lane < FG_WIDTH; lane++) {
        lanes[lane] = logs + (lane < some ? lane * rule->count : 0);
    }
    fg_vector top = fg_splat(-INFINITY);
    for (size_t k = 0; k < rule->count; k++) {
        fg_vector own = {0};
#pragma GCC unroll 8
        for (int lane = 0; lane < FG_WIDTH; lane++) {
            own[lane] = lanes[lane][k];
        }
        ratios[k] = own + rule->t[k] * (0.5 * rule->t[k] * precision - pull);
        top = fg_max(ratios[k], top);
    }
    return top;
}

static void integrate(const fg_quadrature_rule *rule, size_t count, const double *logs,
                      fg_tilt_strips *strips) {
    for (size_t at = 0; at < count; at += FG_WIDTH) {
        const size_t some = fg_some_of(count - at);
        fg_vector ratios[FG_MOST_POINTS];
        const fg_vector top = find_ratios(rule, some, logs + at * rule->count,
                                          fg_load_some(strips->pull + at, some, 0),
                                          fg_load_some(strips->precision + at, some, 0), ratios);
        fg_vector powers[4] = {0};
        fg_vector probes[FG_PROBES] = {0};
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
        const fg_vector mean = powers[1] * scale;
        const fg_vector variance = powers[2] * scale - mean * mean;
        fg_vector roughness = {0};
        for (size_t p = 0; p < FG_PROBES; p++) {
            roughness += fg_max(probes[p], -probes[p]);
        }
        fg_store(strips->log_z + at, top + fg_log(powers[0]));
        fg_store(strips->mean + at, mean);
        fg_store(strips->variance + at, variance);
        fg_store(strips->third + at, powers[3] * scale - mean * (3 * variance + mean * mean));
        fg_store(strips->roughness + at, roughness * scale);
    }
}

const fg_tilt_kernels FG_KERNELS(fg_tilting) = {integrate};
