/* A variable with no prior starts at 1, which in a curve fit may be on a plateau a million times
 * too far out. That shows as a flat direction, a descent that does not end, or a misfit beyond the
 * noise. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "infer/laplace/start.h"

static const double implausible_misfit = 100; /* for each row */
static const double decades = 9;              /* either side of 1 */

enum { MOST_UNKNOWNS = 12, MOST_RESTARTS = 60, MOST_ROWS_IN_ALL = 100000, STEPS_EACH = 60 };

static size_t count_rows(const fg_fit *fit) {
    size_t rows = 0;
    for (size_t i = 0; i < fit->group_count; i++) {
        rows += fit->groups[i].row_count * (1 + fit->groups[i].height);
    }
    return rows;
}

static bool is_poor(const fg_fit *fit, const fg_descent *descent) {
    return !descent->converged || descent->met_flat ||
           fit->score.misfit > implausible_misfit * (double)count_rows(fit);
}

static bool may_scatter(const fg_chart *chart) {
    const fg_variable *variable = chart->variable;
    return !variable->start && (variable->domain == FG_REAL || variable->domain == FG_POSITIVE);
}

/* Most quantities are positive, and those of one model often have one size. */
static bool scatter(const fg_estimate *estimate, fg_random *random) {
    const double common = decades * (2 * fg_random_uniform(random) - 1);
    const double width = decades * pow(fg_random_uniform(random), 3);
    bool any = false;
    for (uint32_t node = 0; node < estimate->component->network->node_count; node++) {
        const fg_chart *chart = fg_chart_at(estimate, node);
        for (size_t i = 0; may_scatter(chart) && i < chart->variable->size; i++) {
            const bool negative =
                chart->variable->domain == FG_REAL && fg_random_below(random, 4) == 0;
            if (!chart->known || isnan(chart->known[i])) {
                fg_value_at(estimate, node)[i] =
                    (negative ? -1 : 1) * pow(10, common + width * fg_random_normal(random));
                any = true;
            }
        }
    }
    return any;
}

static fg_status descend_from_here(fg_fit *fit, fg_descent *descent) {
    fit->has_diagonal = false;
    FG_TRY(fg_fit_evaluate(fit));
    return fg_descend(fit, descent);
}

fg_status fg_restart_if_poor(fg_fit *fit, fg_descent *descent) {
    fg_estimate *estimate = fit->estimate;
    const size_t bytes = estimate->number_count * sizeof(double);
    const bool was_cut_short = descent->steps == descent->most_steps && descent->steps < STEPS_EACH;
    if (fit->unknown_count > MOST_UNKNOWNS || fit->has_hard_rows || was_cut_short ||
        descent->fades || !is_poor(fit, descent)) {
        return FG_OK;
    }
    double *best = fg_arena_copy(&fit->arena, estimate->numbers, bytes, 1);
    FG_TRY(fit->arena.status);
    double least_energy = fit->score.energy - 1; /* a smaller gain is none */
    bool improved = false;
    fg_random random = fg_random_seeded(0);
    for (size_t round = 0; round < MOST_RESTARTS && round * count_rows(fit) < MOST_ROWS_IN_ALL &&
                           !fg_out_of_time(estimate->context) && scatter(estimate, &random);
         round++) {
        fg_descent trial = {.tolerance = descent->tolerance, .most_steps = STEPS_EACH};
        const fg_status status = descend_from_here(fit, &trial);
        FG_TRY(status == FG_INVALID ? FG_OK : status);
        /* A density that is not proper may be higher far out than at the mode that is meant. */
        const bool is_sound = status == FG_OK && !is_poor(fit, &trial);
        if (is_sound && !descent->converged) {
            least_energy = INFINITY;
        }
        if (status == FG_OK && fit->score.energy < least_energy) {
            improved = true;
            least_energy = fit->score.energy;
            memcpy(best, estimate->numbers, bytes);
            if (is_sound) {
                break;
            }
        }
    }
    memcpy(estimate->numbers, best, bytes);
    if (!improved) {
        return fg_fit_evaluate(fit);
    }
    *descent = (fg_descent){.tolerance = descent->tolerance, .most_steps = descent->most_steps};
    return descend_from_here(fit, descent);
}
