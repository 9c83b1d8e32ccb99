#include "infer/vmp/thickening.h"

#include <math.h>

#include "base/memory.h"
#include "infer/terms/given.h"
#include "math/dense.h"
#include "math/gamma.h"

enum { WORK_PER_QUANTILE = 3000 };

/* Of a pool's precision: a loss that is not worth a solve, and the least that is kept where the
 * variance may not even exist. */
static const double negligible_loss = 2e-3;
static const double least_share = 0.25;

static bool has_uncertain_noise(const fg_rows_pool *pool) {
    return pool->shape.noise && pool->shape.width > 0 &&
           (pool->shape.kind == FG_POOL_FIXED || pool->shape.kind == FG_POOL_SWITCHED);
}

/* For leverage l and a gamma of shape a, 1 / (1 - l + l share) is E[1 / (1 - l + l P / E[P])]:
 * exactly if l is 0 or 1, and otherwise to second order in 1 / a. */
static double share_for(fg_leverage leverage, double shape, size_t side) {
    const double l = leverage.sum > 0 ? fmin(leverage.squares / leverage.sum, 1) : 0;
    const double loss = l * (double)(side + 1) / 2, room = shape + 2 * l * (1 - l);
    return loss < (1 - least_share) * room ? 1 - loss / room : least_share;
}

/* A block's marginal has a lesser shape than its belief, by the degrees that the real nodes take.
 */
fg_status fg_thicken_pools(const fg_reals *reals, bool *matters) {
    const fg_vmp_model *model = reals->model;
    double *shapes = fg_arena_copy(model->arena, model->natural, model->length, sizeof *shapes);
    FG_TRY(model->arena->status);
    *matters = false;
    for (int pass = 0; pass < 2; pass++) {
        for (fg_rows_pool *pool = reals->pools; pool; pool = pool->next) {
            const size_t side = has_uncertain_noise(pool) ? pool->shape.noise->side : 0;
            FG_TRY(fg_spend_on_pool(reals, pool));
            for (size_t row = 0; side > 0 && row < pool->shape.height; row += side) {
                const fg_leverage leverage = fg_pool_leverage(pool, row, reals->scratch);
                double *shape = shapes + (fg_pool_noise_at(pool, row) - model->natural);
                if (pass == 0) {
                    *shape -= leverage.squares / (2 * (double)side);
                    continue;
                }
                const double share = share_for(leverage, *shape, side);
                fg_pool_weaken(pool, row, share);
                *matters |= share < 1 - negligible_loss;
            }
        }
    }
    return FG_OK;
}

/* Calls `visit` for each real unknown that is wanted, as the i-th number of a given marginal. */
typedef fg_status visitor(const fg_problem *problem, const fg_given_marginal *given, size_t i,
                          double *ratio);

static fg_status visit_wanted(const fg_reals *reals, visitor *visit, double *ratios) {
    const fg_component *component = reals->model->component;
    for (uint32_t node = 0; node < reals->network.node_count; node++) {
        fg_given_marginal given;
        double *ratio = ratios + fg_sparse_first_unknowns(reals->plan)[node];
        const size_t size = fg_find_given(component, reals->nodes[node], &given) ? given.size : 0;
        for (size_t i = 0; i < size; i++) {
            FG_TRY(fg_is_inferred(&given, i) ? visit(component->problem, &given, i, ratio++)
                                             : FG_OK);
        }
    }
    return FG_OK;
}

/* The first time this notes the variance, as the ratio starts at 1. */
static fg_status divide_variance(const fg_problem *problem, const fg_given_marginal *given,
                                 size_t i, double *ratio) {
    (void)problem;
    *ratio = given->cov[i * (given->size + 1)] / *ratio;
    return FG_OK;
}

fg_status fg_thicken_marginals(fg_reals *reals, double **ratios) {
    bool matters;
    *ratios = NULL;
    FG_TRY(fg_thicken_pools(reals, &matters));
    if (!matters) {
        return FG_OK;
    }
    *ratios = FG_TAKE(reals->model->arena, double, fg_real_count(reals));
    FG_TRY(reals->model->arena->status);
    fg_fill(fg_real_count(reals), 1, *ratios);
    FG_TRY(visit_wanted(reals, divide_variance, *ratios));
    FG_TRY(fg_reals_give_again(reals));
    return visit_wanted(reals, divide_variance, *ratios);
}

/* With v degrees, the ratio is v / (v - 2), and t^2 / (v + t^2) has a beta distribution. */
static fg_status give_quantiles(const fg_problem *problem, const fg_given_marginal *given, size_t i,
                                double *ratio) {
    const fg_query *query = problem->query;
    for (size_t q = 0; *ratio > 1 + negligible_loss && q < query->quantile_count; q++) {
        FG_TRY(fg_spend(problem->context, WORK_PER_QUANTILE));
        const double p = query->quantiles[q], degrees = 2 * *ratio / (*ratio - 1);
        const double rest = p == 0.5 ? 1 : fg_beta_quantile(degrees / 2, 0.5, 2 * fmin(p, 1 - p));
        const double square = given->cov[i * (given->size + 1)] * (degrees - 2) * (1 - rest) / rest;
        given->quantiles[i * query->quantile_count + q] =
            given->mean[i] + copysign(sqrt(square), p - 0.5);
    }
    return FG_OK;
}

fg_status fg_give_thick_quantiles(const fg_reals *reals, double *ratios) {
    return ratios ? visit_wanted(reals, give_quantiles, ratios) : FG_OK;
}
