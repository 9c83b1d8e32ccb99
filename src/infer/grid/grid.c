#include "infer/grid/grid.h"

#include <math.h>

#include "base/memory.h"
#include "factors/surface.h"
#include "infer/grid/blame.h"

/* By dimension: about how many points a smooth posterior takes, search included; the same where
 * they are costly; and how much larger an error is aimed for than the square root of the tolerance.
 */
static const double usual_points[] = {1, 200, 1200, 8000, 50000};
static const double frugal_points[] = {1, 70, 400, 2500, 20000};
static const double leniency[] = {1, 1, 3, 10, 30};

/* As lattice.h states errors. Where points are costly or approximate, the first of these is all
 * that is aimed for.
 */
static const double frugal_error = 0.01;
static const double largest_error = 0.03;

static const double bearable_work = 2e10;

/* With this share of its mass at the limits of doubles, a posterior is taken to be improper. */
static const double improper_share = 0.02;

/* Of its mass, outside the boxes of surfaces. */
static const double tolerated_guess = 1e-5;

static bool is_costly(int dimension, double work) {
    return usual_points[dimension] * work > FG_BRISK_WORK;
}

double fg_grid_points(int dimension, double work) {
    return (is_costly(dimension, work) ? frugal_points : usual_points)[dimension];
}

fg_status fg_grid_check_work(const fg_component *component, double work) {
    if (component->problem->query->method == FG_METHOD_AUTO && work > bearable_work) {
        return FG_FAIL(&component->problem->context->error, FG_DECLINED,
                       "the grid would take about %.3g s, and is used for that only if `method` "
                       "asks for it",
                       work / 1e9);
    }
    return FG_OK;
}

fg_status fg_grid_find_modes(fg_grid *grid) {
    const fg_component *component = grid->layout.component;
    const fg_integrand *f = &grid->posterior.integrand;
    FG_TRY(fg_posterior_open(&grid->posterior, &grid->layout, grid->arena));
    FG_TRY(fg_grid_check_work(component, fg_grid_points(f->dimension, f->work) * f->work));
    FG_TRY(fg_find_modes(f, grid->arena, &grid->modes));
    grid->outcome->exact = f->dimension == 0;
    if (grid->modes.count > 0) {
        return FG_OK;
    }
    return grid->posterior.coupled.undefined
               ? fg_leave_undefined(component, grid->posterior.coupled.undefined, grid->outcome)
               : FG_FAIL(&f->context->error, FG_DECLINED,
                         "the grid found no value of %s at which the density is above zero",
                         fg_name_node(component, grid->layout.nodes[0]).text);
}

/* Whether the density drops to zero within a few standard deviations of the heaviest mode. */
static fg_status is_walled(const fg_grid *grid, bool *is) {
    const fg_integrand *f = &grid->posterior.integrand;
    const fg_mode *mode = grid->modes.modes;
    *is = false;
    for (int j = 0; j < f->dimension; j++) {
        const fg_grid_point ends[] = {fg_along(mode->peak, -3, mode->frame[j]),
                                      fg_along(mode->peak, 3, mode->frame[j])};
        double heights[2];
        FG_TRY(f->evaluate(f->user, 2, ends, heights));
        *is |= isinf(heights[0]) || isinf(heights[1]);
    }
    return FG_OK;
}

static double wanted_error(const fg_grid *grid, bool walled) {
    const fg_integrand *f = &grid->posterior.integrand;
    const fg_query *query = grid->layout.component->problem->query;
    const double tolerance = fmax(query->sweeps.tolerance, 1e-24);
    const bool is_frugal = grid->is_frugal || grid->layout.is_nested ||
                           is_costly(f->dimension, f->work) ||
                           (walled && grid->layout.siblings >= FG_MANY_SIBLINGS);
    if (is_frugal && tolerance >= fg_query_default().sweeps.tolerance) {
        return frugal_error;
    }
    /* Quantiles interpolate between cells, which takes a finer step. */
    const double finer = query->quantile_count > 0 && f->dimension < 3 ? 1e-8 : largest_error;
    return fmin(sqrt(tolerance) * leniency[f->dimension], finer);
}

static double mass_off_row(const fg_posterior *posterior, const fg_lattice *lattice,
                           const fg_slice *slice, size_t row) {
    const fg_surface surface = fg_surface_of(slice->plate.batch.factor);
    double x[FG_MOST_AXES];
    double mass = 0;
    for (const fg_lattice_cell *cell = lattice->cells; cell < lattice->cells + lattice->cell_count;
         cell++) {
        fg_space_values(&posterior->space, cell->point.at, posterior->values);
        for (size_t j = 0; j < (size_t)surface.mesh.rank; j++) {
            const size_t place = fg_place_in_surface(&posterior->space, slice, row, j, &x[j]);
            x[j] = place == FG_NOTHING ? x[j] : posterior->values[place];
        }
        mass += fg_surface_reach(&surface, x) > 1 ? exp(cell->log_weight) : 0;
    }
    return mass;
}

/* The share of the posterior that lies where some surface is only a guess. */
static fg_status mass_off_surfaces(const fg_posterior *posterior, const fg_lattice *lattice,
                                   double *mass) {
    *mass = 0;
    for (size_t i = 0; i < posterior->direct.count; i++) {
        const fg_slice *slice = &posterior->direct.items[i];
        for (size_t row = 0;
             fg_is_surface(slice->plate.batch.factor) && row < slice->plate.batch.count; row++) {
            FG_TRY(fg_spend(posterior->integrand.context, 50 * (double)lattice->cell_count));
            *mass += mass_off_row(posterior, lattice, slice, row);
        }
    }
    return FG_OK;
}

fg_status fg_grid_conclude(const fg_grid *grid) {
    double guessed;
    FG_TRY(mass_off_surfaces(&grid->posterior, &grid->lattice, &guessed));
    grid->outcome->log_z = grid->lattice.log_z;
    grid->outcome->converged = grid->lattice.converged && !grid->modes.is_cut_short &&
                               !grid->posterior.coupled.is_unsettled && guessed < tolerated_guess;
    grid->outcome->sweeps = grid->lattice.rounds;
    grid->outcome->residual = grid->lattice.error + guessed;
    return FG_OK;
}

/* Leaves the remainder as it is at the heaviest mode, where its own convergence counts. */
static fg_status revisit_peak(fg_grid *grid) {
    const fg_integrand *f = &grid->posterior.integrand;
    double height;
    return grid->layout.is_nested ? f->evaluate(f->user, 1, &grid->modes.modes->peak, &height)
                                  : FG_OK;
}

fg_status fg_grid_integrate(fg_grid *grid) {
    const fg_component *component = grid->layout.component;
    const fg_integrand *f = &grid->posterior.integrand;
    FG_TRY(fg_grid_find_modes(grid));
    if (grid->outcome->undefined) {
        return FG_OK;
    }
    bool walled;
    int axis;
    FG_TRY(is_walled(grid, &walled));
    FG_TRY(walled && f->dimension > 1 ? fg_give_way(component, FG_JUMPS) : FG_OK);
    FG_TRY(fg_find_divergence(f, grid->modes.modes, &axis));
    if (axis < 0) {
        grid->posterior.wall = NULL; /* far from the mass, zeros come of overflow */
        FG_TRY(
            fg_integrate(f, &grid->modes, wanted_error(grid, walled), grid->arena, &grid->lattice));
        axis = grid->lattice.lost > improper_share ? grid->lattice.lost_axis : -1;
    }
    if (axis >= 0) {
        FG_TRY(grid->layout.funnel > 0 ? fg_give_way(component, FG_FUNNEL) : FG_OK);
        return fg_blame_width(&grid->layout, axis, grid->outcome);
    }
    FG_TRY(revisit_peak(grid));
    return fg_grid_conclude(grid);
}

/* In the planner's place */

typedef struct {
    fg_solver_run *run;
    void *user;
} substitute;

static fg_status run_substitute(const fg_component *component, const void *plan, fg_arena *scratch,
                                fg_outcome *outcome) {
    const substitute *given = plan;
    if (component->kind == FG_FORM_NONE) {
        return given->run(component, given->user, scratch, outcome);
    }
    const fg_solver *solver = fg_exact_solver_for(component->kind);
    fg_analysis analysis;
    fg_status status = fg_analyse(solver, component, &analysis);
    if (status == FG_OK) {
        status = analysis.work > FG_BRISK_WORK
                     ? FG_DECLINED
                     : solver->run(component, analysis.plan, scratch, outcome);
    }
    fg_release(analysis.plan);
    return status;
}

static const fg_solver *choose(const fg_component *component) {
    static const fg_solver solver = {.name = "grid", .reason = "", .run = run_substitute};
    (void)component;
    return &solver;
}

fg_status fg_infer_by(fg_context *context, const fg_graph *graph, const fg_query *query,
                      fg_solver_run *run, void *user, fg_arena *arena, fg_answer *answer) {
    return fg_infer_with(context, graph, query, &(fg_chooser){choose, &(substitute){run, user}},
                         arena, answer);
}
