#include "infer/live/tether.h"

#include "math/dense.h"
#include "math/special.h"

/* Its covariance, as a share of the group's own. The group strays this share of the way back, and
 * the division loses as many digits. */
static const double slack = 0.01;

fg_status fg_make_tether(const fg_belief *own, const double *point, fg_arena *arena,
                         fg_belief *tether) {
    const size_t n = own->variable->size;
    double *cov = fg_arena_copy(arena, own->cov, n * n, sizeof *cov);
    FG_TRY(arena->status);
    fg_scale(n * n, slack, cov);
    *tether = (fg_belief){.variable = own->variable, .mean = point, .cov = cov};
    return FG_OK;
}

/* With the tether N(t, T) and the belief N(b, B), what is left is N(m, C), where inverse(C) is
 * inverse(B) - inverse(T), and m = t + C inverse(B) (b - t). Their product has the factor
 * N(m; t, C + T). */
fg_status fg_cut_tether(const fg_belief *tether, fg_arena *arena, fg_belief *belief,
                        double *log_z) {
    const size_t n = belief->variable->size, square = n * n;
    double *cov = FG_TAKE(arena, double, 4 * square + 3 * n);
    FG_TRY(arena->status);
    double *precision = cov + square, *other = precision + square, *lower = other + square;
    double *mean = lower + square, *gap = mean + n, *pull = gap + n;
    double log_dets = fg_invert(n, belief->cov, lower, precision);
    log_dets -= fg_invert(n, tether->cov, lower, other);
    for (size_t i = 0; i < n; i++) {
        gap[i] = belief->mean[i] - tether->mean[i];
    }
    fg_set_product(n, 1, n, precision, FG_AS_IS, gap, FG_AS_IS, pull);
    fg_axpy(square, -1, other, precision);
    log_dets += fg_invert(n, precision, lower, cov);
    if (!isfinite(log_dets)) {
        return FG_DECLINED;
    }
    fg_set_product(n, 1, n, cov, FG_AS_IS, pull, FG_AS_IS, mean);

    /* log |C + T| = log |C| + log |T| - log |B|, and inverse(C + T) (m - t) = inverse(T) (b - t).
     */
    fg_set_product(n, 1, n, other, FG_AS_IS, gap, FG_AS_IS, pull);
    *log_z += ((double)n * FG_LOG_TWO_PI - log_dets + fg_dot(n, mean, pull)) / 2;
    fg_axpy(n, 1, tether->mean, mean);
    belief->mean = mean;
    belief->cov = cov;
    return FG_OK;
}
