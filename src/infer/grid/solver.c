/* The refining grid: quadrature over the few unknowns that stand between a component and an exact
 * solver, with that solver run at each point. Where there are too many of those, the nested solver
 * puts just the hyperparameters on the grid, and runs an approximation at each point. */
#include <math.h>

#include "base/memory.h"
#include "infer/grid/blame.h"
#include "infer/grid/draws.h"
#include "infer/grid/forecasts.h"
#include "infer/grid/joint_draws.h"
#include "infer/grid/marginals.h"
#include "infer/lower.h"

enum {
    WORK_PER_SEARCH = 300000,
    BYTES_PER_POINT = 200,
};

/* Expectation propagation has the exact moments if there is one, though not the exact shape. */
static bool has_few_sites(const fg_grid_layout *layout) {
    const fg_query *query = layout->component->problem->query;
    size_t sites = 0;
    for (size_t i = 0; i < layout->slices.count; i++) {
        const fg_plate *plate = &layout->slices.items[i].plate;
        sites += plate->form.kind == FG_FORM_NONE ? plate->batch.count : 0;
    }
    return sites <= 2 && query->quantile_count == 0 && fg_draw_count(query) == 0;
}

static fg_status weigh(const fg_grid_layout *layout, fg_analysis *analysis) {
    const fg_component *component = layout->component;
    fg_point_cost cost;
    FG_TRY(fg_cost_of_point(layout, analysis->scratch, &cost));
    FG_TRY(cost.takes_laplace ? fg_give_way(component, FG_INNER_MODE) : FG_OK);
    const double work = cost.work;
    const double points = fg_grid_points(layout->dimension, work);
    const double siblings = layout->siblings;
    analysis->work = WORK_PER_SEARCH + points * work;
    analysis->bytes = BYTES_PER_POINT * (points + fg_network_size(component->network));
    FG_TRY(siblings * WORK_PER_SEARCH > FG_BRISK_WORK ? fg_give_way(component, FG_MANY_PARTS)
                                                      : FG_OK);
    FG_TRY(siblings >= FG_MANY_SIBLINGS && has_few_sites(layout)
               ? fg_give_way(component, FG_FEW_SITES)
               : FG_OK);
    const double needless = fg_has_much_data(layout) ? analysis->work : 0;
    FG_TRY(needless > FG_BRISK_WORK / 30 ? fg_give_way(component, FG_AMPLE_DATA) : FG_OK);
    FG_TRY(needless > FG_BRISK_WORK ? fg_give_way(component, FG_MUCH_DATA) : FG_OK);
    return fg_grid_check_work(component, siblings * analysis->work);
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    fg_grid_layout layout;
    FG_TRY(fg_lay_out_grid(component, (fg_grid_choice){0}, analysis->scratch, &layout));
    FG_TRY(layout.funnel > 1 ? fg_give_way(component, FG_FUNNEL) : FG_OK);
    return weigh(&layout, analysis);
}

static fg_status analyse_nested(const fg_component *component, fg_analysis *analysis) {
    fg_grid_layout layout;
    FG_TRY(fg_lay_out_grid(component, (fg_grid_choice){.is_nested = true}, analysis->scratch,
                           &layout));
    return weigh(&layout, analysis);
}

static fg_status find_marginals(fg_grid *grid) {
    FG_TRY(fg_grid_integrate(grid));
    if (grid->outcome->undefined) {
        return FG_OK;
    }
    fg_grid_forecasts forecasts;
    FG_TRY(fg_forecast_outcomes(grid, false, &forecasts));
    const fg_points cells = fg_cells_of(&grid->lattice);
    return fg_sum_over_points(&grid->posterior, &cells, grid->arena);
}

static fg_status find_draws(fg_grid *grid) {
    const size_t draws = grid->layout.component->problem->query->draws;
    FG_TRY(fg_grid_integrate(grid));
    if (grid->outcome->undefined) {
        return FG_OK;
    }
    const size_t each = fg_draws_per_point(&grid->posterior);
    const size_t count = (draws + each - 1) / each;
    fg_grid_point *points = FG_TAKE(grid->arena, fg_grid_point, count);
    fg_random random = fg_random_seeded(grid->outcome->seed);
    FG_TRY(grid->arena->status);
    FG_TRY(fg_draw_points(&grid->lattice, count, &random, grid->arena, points));
    return fg_give_draws_at(&grid->posterior, fg_rows_of_points(points), &random, grid->arena);
}

/* An axis along which the density is still rising where doubles end, or -1. */
static fg_status find_endless_rise(const fg_grid *grid, const fg_mode *mode, int *axis) {
    const fg_integrand *f = &grid->posterior.integrand;
    *axis = -1;
    for (int j = 0; j < f->dimension; j++) {
        fg_grid_point ends[] = {mode->peak, mode->peak};
        double heights[2];
        ends[0].at[j] *= 0.9;
        ends[1].at[j] *= 1.1;
        FG_TRY(f->evaluate(f->user, 2, ends, heights));
        *axis = isnan(heights[1]) && heights[0] < mode->height - 1e-3 ? j : *axis;
    }
    return FG_OK;
}

static fg_status find_best(fg_grid *grid) {
    const fg_integrand *f = &grid->posterior.integrand;
    FG_TRY(fg_grid_find_modes(grid));
    if (grid->outcome->undefined) {
        return FG_OK;
    }
    const fg_mode *best = grid->modes.modes;
    for (fg_mode *mode = grid->modes.modes; mode < grid->modes.modes + grid->modes.count; mode++) {
        FG_TRY(f->dimension > 0 && mode->height > best->height - 1 ? fg_climb(f, 1e-14, mode)
                                                                   : FG_OK);
        best = mode->height > best->height ? mode : best;
    }
    int axis;
    FG_TRY(find_endless_rise(grid, best, &axis));
    if (axis >= 0) {
        return fg_blame_rise(&grid->layout, axis, grid->outcome);
    }
    grid->outcome->log_z = best->height;
    grid->outcome->converged = !grid->modes.is_cut_short;
    fg_random unused = fg_random_seeded(0);
    return fg_give_draws_at(&grid->posterior, fg_rows_of_points(&best->peak), &unused, grid->arena);
}

static fg_status solve(const fg_component *component, fg_grid_choice choice, fg_arena *scratch,
                       fg_outcome *outcome) {
    fg_grid *grid = FG_ZEROS(scratch, fg_grid, 1);
    FG_TRY(scratch->status);
    grid->arena = scratch;
    grid->outcome = outcome;
    FG_TRY(fg_lay_out_grid(component, choice, scratch, &grid->layout));
    const fg_goal goal = component->problem->query->goal;
    const fg_status status = (goal == FG_FIND_BEST    ? find_best
                              : goal == FG_FIND_DRAWS ? find_draws
                                                      : find_marginals)(grid);
    fg_posterior_close(&grid->posterior);
    return status;
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    (void)plan;
    return solve(component, (fg_grid_choice){0}, scratch, outcome);
}

static fg_status run_nested(const fg_component *component, const void *plan, fg_arena *scratch,
                            fg_outcome *outcome) {
    (void)plan;
    return solve(component, (fg_grid_choice){.is_nested = true}, scratch, outcome);
}

const fg_solver fg_grid_solver = {
    .name = "grid",
    .reason =
        "A few continuous unknowns are integrated on a grid that refines to its stated error, "
        "with any others solved exactly at each point.",
    .free_energy = "quadrature",
    .method = FG_METHOD_GRID,
    .kind = FG_FORM_NONE,
    .analyse = analyse,
    .run = run,
    .best = run,
    .draw = run,
};

const fg_solver fg_nested_solver = {
    .name = "nested",
    .reason = "The hyperparameters are integrated on a grid, and at each of its points the other "
              "unknowns get a closed form, expectation propagation or Laplace's approximation.",
    .free_energy = "nested",
    .method = FG_METHOD_AUTO,
    .kind = FG_FORM_NONE,
    .analyse = analyse_nested,
    .run = run_nested,
    .draw = run_nested,
};
