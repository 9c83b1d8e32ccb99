#include "infer/laplace/spread.h"

#include <math.h>
#include <string.h>

#include "infer/laplace/curvature.h"
#include "infer/laplace/residuals.h"
#include "math/block.h"
#include "math/dense.h"

/* Second differences step this share of a standard deviation. */
static const double stride = 1e-2;

/* A Cholesky factor that passes over the directions without variance. */
static void keep_root(size_t n, const double *cov, fg_block root) {
    for (size_t k = 0; k < n; k++) {
        double *row = fg_block_row(root, k);
        memcpy(row + k, cov + k * n + k, (n - k) * sizeof *row);
        for (size_t i = 0; i < k; i++) {
            fg_axpy(n - k, -fg_block_row(root, i)[k], fg_block_row(root, i) + k, row + k);
        }
        fg_scale(n - k, row[k] > 1e-12 * cov[k * n + k] ? 1 / sqrt(row[k]) : 0, row + k);
    }
}

/* A robust row's weight falls as its residual grows, and log det H with it, which takes something
 * from its pull. This is the share that is left. `cross` is as it is kept. */
static double share_of_pull(const fg_group *group, const fg_fit_term *term, const double *cross) {
    const bool is_capped = fg_stiffness_of(group, term->weight) < term->weight;
    const double decay = is_capped ? 0 : fg_robust_decay(&group->robustness, term->weight);
    double leverage = 0;
    for (size_t i = 0; decay > 0 && i < term->height; i++) {
        leverage += fg_dot(term->width, term->matrix + i * term->width, cross + i * group->widest) /
                    sqrt(term->weight);
    }
    return 1 - decay * leverage;
}

/* The equations were scaled by the root of the stiffness, and the noise was not. The multiplier is
 * the pull times that of Gaussian noise, so its square has the pull once too often. */
static void keep_duals(const fg_group *group, const fg_fit_term *term,
                       const fg_linear_posterior *posterior, double *kept) {
    const size_t n = term->height;
    const double root = sqrt(fg_stiffness_of(group, term->weight));
    double *complement = kept + n, *cross = complement + n * n;
    fg_axpy(n, root, posterior->multiplier, kept);
    for (size_t i = 0; i < n; i++) {
        fg_axpy(term->width, root, posterior->cross + i * term->width, cross + i * group->widest);
    }
    const double pull = term->weight * share_of_pull(group, term, cross);
    memcpy(complement, posterior->complement, n * n * sizeof *kept);
    fg_multiply(n, n, 1, 1 - 1 / pull, kept, FG_AS_IS, kept, FG_AS_IS, complement);
}

void fg_ease_robust_rows(const fg_group *group, const double *spreads) {
    for (size_t row = 0; group->weights && row < group->term_count; row++) {
        const fg_fit_term term = fg_term_of(group, row);
        fg_scale(term.height, share_of_pull(group, &term, fg_spread_cross(group, spreads, row)),
                 fg_offset_of(&term));
    }
}

void fg_keep_spread(const fg_group *group, size_t term, const fg_linear_posterior *posterior,
                    const double *cov, double *spreads) {
    double *kept = spreads + term * fg_spread_size(group);
    const fg_fit_term equations = fg_term_of(group, term);
    fg_fill(fg_spread_size(group), 0, kept);
    if (group->kind == FG_GROUP_GENERAL) {
        keep_root(equations.width, cov, (fg_block){kept, group->widest});
    } else {
        keep_duals(group, &equations, posterior, kept);
    }
}

/* E[g] is g plus half its second derivatives along the rows of the root. */
double fg_sigma_point(const fg_group *group, const double *spreads, size_t point, double *steps) {
    const size_t n = group->widest;
    const double weight = 1 / (2 * stride * stride);
    fg_fill(group->term_count * n, 0, steps);
    for (size_t term = 0; point < 2 * n && term < group->term_count; term++) {
        fg_axpy(n, point % 2 ? stride : -stride, spreads + (term * n + point / 2) * n,
                steps + term * n);
    }
    return point < 2 * n ? weight : 1 - 2 * weight * (double)n;
}

/* For a general term that is E[g] - g. */
static fg_status general_skew(const fg_group *group, const double *spreads, double *steps,
                              double *slopes, double *skew) {
    for (size_t point = 0; point <= 2 * group->widest; point++) {
        const double weight = fg_sigma_point(group, spreads, point, steps);
        FG_TRY(fg_find_slopes(group, steps, slopes));
        fg_axpy(group->term_count * group->widest, weight - (point == 2 * group->widest), slopes,
                skew);
    }
    return FG_OK;
}

/* For a residual it is the derivative of cross . J. */
static fg_status add_residual_skew(fg_group *group, const double *spreads, size_t column,
                                   const double *steps, double *skew) {
    fg_arena scratch;
    fg_arena_init(&scratch, group->estimate->context);
    fg_rows cov;
    const fg_status status = fg_linearise_group(group, steps, &scratch, &cov);
    fg_arena_free(&scratch);
    for (size_t row = 0; status == FG_OK && row < group->term_count; row++) {
        const fg_fit_term term = fg_term_of(group, row);
        const size_t at = row * group->widest + column;
        for (size_t i = 0; column < term.width && i < term.height; i++) {
            skew[at] += fg_dot(term.width, fg_spread_cross(group, spreads, row) + i * group->widest,
                               term.matrix + i * term.width) /
                        (2 * steps[at]);
        }
    }
    return status;
}

fg_status fg_pull_for_skew(const fg_fit *fit, fg_group *group, const double *spreads,
                           fg_arena *arena, double *pull) {
    const size_t size = group->term_count * group->widest;
    double *steps = FG_TAKE(arena, double, 2 * size);
    double *skew = FG_ZEROS(arena, double, size);
    double *reaches;
    FG_TRY(fg_fit_reaches(fit, group, arena, &reaches));
    FG_TRY(group->kind == FG_GROUP_GENERAL ? general_skew(group, spreads, steps, steps + size, skew)
                                           : FG_OK);
    for (size_t turn = 0; group->kind == FG_GROUP_RESIDUAL && turn < 2 * group->widest; turn++) {
        fg_step_column(group, turn / 2, turn % 2 ? 1 : -1, reaches, steps);
        FG_TRY(add_residual_skew(group, spreads, turn / 2, steps, skew));
    }
    const fg_network *network = &fit->network;
    for (size_t row = 0; row < group->term_count; row++) {
        const uint32_t *first = &network->first_edge[group->first_term + row];
        const double *from = skew + row * group->widest;
        for (uint32_t edge = first[0]; edge < first[1]; edge++) {
            const uint32_t place = network->edge_node[edge];
            fg_axpy(network->sizes[place], -1, from, pull + fit->first_unknown[place]);
            from += network->sizes[place];
        }
    }
    return FG_OK;
}
