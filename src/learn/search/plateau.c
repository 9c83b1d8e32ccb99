#include "learn/search/plateau.h"

#include <math.h>
#include <string.h>

#include "math/dense.h"

/* Each try is at this share of the size before, starting from the typical one. A number is on a
 * plateau if it is no more than the same share of that. */
static const double SHRINK = 1e-2;
enum { TRIES = 4 };

/* These return the gain that the gradient promises. */

static double revive_row(const fg_point *point, size_t first, size_t n, double share,
                         double *values) {
    const double mean = fg_dot(n, point->values + first, point->gradient + first);
    double gain = 0;
    double sum = 1;
    for (size_t i = first; i < first + n; i++) {
        if (values[i] > 0 && values[i] < SHRINK * share && point->gradient[i] < mean) {
            values[i] += share;
            sum += share;
            gain += share * (mean - point->gradient[i]);
        }
    }
    fg_scale(n, 1 / sum, values + first);
    return gain;
}

static double revive_variance(const fg_point *point, size_t i, double size, double *values) {
    if (values[i] >= SHRINK * size || point->gradient[i] >= 0) {
        return 0;
    }
    values[i] += size;
    return -size * point->gradient[i];
}

/* dF/d variance = -precision^2 dF/d precision */
static double revive_precision(const fg_point *point, size_t i, double variance, double *values) {
    if (1 / values[i] >= SHRINK * variance || point->gradient[i] <= 0) {
        return 0;
    }
    values[i] = 1 / variance;
    return variance * point->values[i] * point->values[i] * point->gradient[i];
}

static double revive(const fg_space *space, const fg_parameter_block *block, const fg_point *point,
                     double share, double *values) {
    const size_t n = block->side;
    double gain = 0;
    for (size_t i = block->first; i < block->first + block->size; i += fg_unit_of(block)) {
        if (space->frozen[i]) {
            continue;
        }
        if (block->variable->domain == FG_SIMPLEX) {
            gain += revive_row(point, i, n, share, values);
        } else if (block->meaning != FG_AS_PRECISION) {
            for (size_t k = i; k < i + n * n; k += n + 1) {
                gain += revive_variance(point, k, share * space->typical[k], values);
            }
        } else if (n == 1) {
            gain += revive_precision(point, i, share / space->typical[i], values);
        }
    }
    return gain;
}

fg_status fg_leave_plateau(fg_lbfgs *lbfgs, unsigned wanted, double negligible, fg_point *point,
                           bool *moved) {
    const fg_space *space = &lbfgs->objective->space;
    fg_point *trial = &lbfgs->trial;
    *moved = false;
    for (int try = 1; try <= TRIES && !*moved; try++) {
        memcpy(trial->values, point->values, space->size * sizeof(double));
        double promised = 0;
        FG_EACH_BLOCK(block, space) {
            if (lbfgs->rules[block - space->blocks] == FG_RULE_LBFGS &&
                block->variable->domain != FG_REAL) {
                promised += revive(space, block, point, pow(SHRINK, try), trial->values);
            }
        }
        if (promised > negligible) {
            FG_TRY(fg_evaluate(lbfgs->objective, wanted, trial));
            *moved = trial->objective < point->objective - negligible;
        }
    }
    if (*moved) {
        fg_swap_points(point, trial);
    }
    return FG_OK;
}
