#include "infer/kalman/origin.h"

#include <math.h>

#include "infer/kalman/algebra.h"
#include "math/dense.h"

/* A ratio of squares, so it allows a loss of seven digits. */
#define MOST_CANCELLATION 1e14

#define LEAST_WEIGHT 1e-250 /* stands for none */

fg_status FG_KERNELS(fg_kalman_origin_init)(size_t size, fg_arena *arena, kalman_origin *origin) {
    *origin = (kalman_origin){
        .size = size,
        .upper = new_matrix(arena, size),
        .target = new_vectors(arena, size, 1),
        .weights = new_vectors(arena, size, 1),
        .column_scales = new_vectors(arena, size, 1),
        .mean = new_vectors(arena, size, 1),
        .root = new_matrix(arena, size),
    };
    return arena->status;
}

double FG_KERNELS(fg_kalman_origin_add)(kalman_origin *origin, double *row, double innovation,
                                        double weight) {
    const size_t n = origin->size;
    for (size_t i = 0; i < n && weight > 0; i++) {
        const double entry = row[i];
        const double total = origin->weights[i] + weight * entry * entry;
        row[i] = 0; /* like all before it, so that whole vectors can be rotated */
        if (entry == 0 || total == 0) {
            continue;
        }
        const double kept = origin->weights[i] / total;
        const double taken = weight * entry / total;
        double *upper = origin->upper + i * padded(n);
        for (size_t j = i / FG_WIDTH * FG_WIDTH; j < n; j += FG_WIDTH) {
            const fg_vector incoming = fg_load(row + j);
            const fg_vector held = fg_load(upper + j);
            fg_store(row + j, incoming - entry * held);
            fg_store(upper + j, kept * held + taken * incoming);
        }
        const double rest = innovation - entry * origin->target[i];
        origin->target[i] = kept * origin->target[i] + taken * innovation;
        origin->weights[i] = total;
        innovation = rest;
        weight *= kept;
    }
    return weight * innovation * innovation;
}

/* Back-substitution: mean = inverse(upper) target, and root = inverse(upper) / sqrt(weights). */
void FG_KERNELS(fg_kalman_origin_solve)(kalman_origin *origin) {
    const size_t n = origin->size;
    for (size_t i = n; i-- > 0;) {
        const double *upper = origin->upper + i * padded(n);
        double *root = origin->root + i * padded(n);
        fg_fill(n, 0, root);
        root[i] = 1 / sqrt(origin->weights[i] > 0 ? origin->weights[i] : LEAST_WEIGHT);
        origin->mean[i] = origin->target[i];
        for (size_t j = i + 1; j < n; j++) {
            add_scaled(n, -upper[j], origin->root + j * padded(n), root);
            origin->mean[i] -= upper[j] * origin->mean[j];
        }
    }
}

bool FG_KERNELS(fg_kalman_origin_is_accurate)(const kalman_origin *origin, double cancellation) {
    const size_t n = origin->size;
    bool accurate = origin->innovation_scale <= cancellation * origin->value_scale;
    for (size_t i = 0; i < n; i++) {
        const double *root = origin->root + i * padded(n);
        accurate &= dot(n, root, root) * origin->column_scales[i] <= cancellation;
    }
    return accurate;
}

bool FG_KERNELS(fg_kalman_origin_is_determined)(const kalman_origin *origin) {
    bool determined = FG_KERNELS(fg_kalman_origin_is_accurate)(origin, MOST_CANCELLATION);
    for (size_t i = 0; i < origin->size; i++) {
        determined &= origin->weights[i] > 0;
    }
    return determined;
}

double FG_KERNELS(fg_kalman_origin_log_volume)(const kalman_origin *origin) {
    double sum = 0;
    for (size_t i = 0; i < origin->size; i++) {
        sum += FG_LOG_TWO_PI - log(origin->weights[i]);
    }
    return sum / 2;
}
