/* The refining grid: quadrature over the few unknowns that stand between a component and an exact
 * solver, with that solver run at each point. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/grid/draws.h"
#include "infer/grid/marginals.h"
#include "infer/grid/summary.h"
#include "infer/lower.h"
#include "math/dense.h"

enum {
    WORK_PER_DIRECT_TERM = 12,
    WORK_PER_OTHER_TERM = 120,
    WORK_PER_SEARCH = 300000,
    BYTES_PER_POINT = 200,
};

/* By dimension: about how many points a smooth posterior takes, and how much larger an error is
 * aimed for than the square root of the query's tolerance. */
static const double usual_points[] = {1, 200, 1200, 8000, 50000};
static const double leniency[] = {1, 1, 3, 10, 30};

/* Unasked, the grid gives way past the first of these; and past the second to a solver that does
 * nearly as well, as a Gaussian does where there is much data. */
static const double bearable_work = 2e10;
static const double brisk_work = 3e8;

/* With this share of its mass at the limits of doubles, a posterior is taken to be improper. */
static const double improper_share = 0.02;

/* Of its mass, outside the boxes of surfaces. */
static const double tolerated_guess = 1e-5;

typedef struct {
    fg_grid_layout layout;
    fg_posterior posterior;
    fg_remainder remainder;
    fg_modes modes;
    fg_lattice lattice;
    fg_arena *arena;
    fg_outcome *outcome;
} grid;

static const fg_component *component_of(const grid *g) {
    return g->layout.component;
}

static fg_status check_work(const fg_component *component, double work) {
    if (component->problem->query->method == FG_METHOD_AUTO && work > bearable_work) {
        return FG_FAIL(&component->problem->context->error, FG_DECLINED,
                       "the grid would take about %.3g s, and is used for that only if `method` "
                       "asks for it",
                       work / 1e9);
    }
    return FG_OK;
}

/* About how many components like this one its plates hold. */
static double count_siblings(fg_slices slices) {
    double fewest = INFINITY;
    for (const fg_slice *slice = slices.items; slice < slices.items + slices.count; slice++) {
        fewest = fmin(fewest, (double)slice->whole->batch.count / (double)slice->plate.batch.count);
    }
    return fewest;
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    fg_grid_layout layout;
    FG_TRY(fg_lay_out_grid(component, analysis->scratch, &layout));
    const size_t *terms = layout.class_sizes;
    const double points = usual_points[layout.dimension];
    const double siblings = count_siblings(layout.slices);
    const double direct = points * WORK_PER_DIRECT_TERM * (double)terms[FG_TERM_DIRECT];
    const double others =
        points * WORK_PER_OTHER_TERM * (double)(terms[FG_TERM_COUPLED] + terms[FG_TERM_PREDICTIVE]);
    *analysis =
        (fg_analysis){.work = WORK_PER_SEARCH + direct + others,
                      .bytes = BYTES_PER_POINT * (points + fg_network_size(component->network))};
    if (siblings * WORK_PER_SEARCH > brisk_work) {
        FG_TRY(fg_give_way(component, FG_MANY_PARTS));
    }
    if (terms[FG_TERM_COUPLED] == 0 && direct > brisk_work) {
        FG_TRY(fg_give_way(component, FG_MUCH_DATA));
    }
    return check_work(component, siblings * analysis->work);
}

/* Nothing has a marginal or a draw. */
static fg_status leave_undefined(const grid *g, const char *why) {
    const fg_component *component = component_of(g);
    const fg_query *query = component->problem->query;
    g->outcome->undefined = why;
    FG_TRY(component->problem->arena->status);
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        double *nothing = FG_TAKE(g->arena, double, component->network->sizes[node]);
        FG_TRY(g->arena->status);
        fg_fill(component->network->sizes[node], NAN, nothing);
        for (size_t draw = 0; draw < fg_draw_count(query); draw++) {
            fg_give_draw(component, node, draw, nothing);
        }
        if (fg_state_of_node(component, node)->marginals.probs) {
            fg_give_probs(component, node, nothing);
        } else if (query->goal == FG_FIND_MARGINALS) {
            fg_give_moments(component, node, nothing, nothing, 0);
        }
    }
    return FG_OK;
}

/* The name of the node behind the axis goes between the two texts. */
static fg_status blame_axis(const grid *g, int axis, const char *before, const char *after) {
    const fg_component *component = component_of(g);
    const uint32_t *node = g->posterior.space.nodes;
    for (; (size_t)axis >= fg_coordinate_count(component, *node); node++) {
        axis -= (int)fg_coordinate_count(component, *node);
    }
    return leave_undefined(g, fg_arena_printf(component->problem->arena, "%s \"%s\" %s", before,
                                              fg_name_node(component, *node).text, after));
}

static fg_status find_modes(grid *g) {
    const fg_component *component = component_of(g);
    const fg_integrand *f = &g->posterior.integrand;
    FG_TRY(fg_posterior_open(&g->posterior, &g->layout, g->arena));
    FG_TRY(check_work(component, usual_points[f->dimension] * f->work));
    FG_TRY(fg_find_modes(f, g->arena, &g->modes));
    g->outcome->exact = f->dimension == 0;
    if (g->modes.count > 0) {
        return FG_OK;
    }
    return g->posterior.coupled.undefined
               ? leave_undefined(g, g->posterior.coupled.undefined)
               : FG_FAIL(&f->context->error, FG_DECLINED,
                         "the grid found no value of %s at which the density is above zero",
                         fg_name_node(component, g->posterior.space.nodes[0]).text);
}

/* Whether the density drops to zero within a few standard deviations of the heaviest mode. */
static fg_status is_walled(const grid *g, bool *is) {
    const fg_integrand *f = &g->posterior.integrand;
    const fg_mode *mode = g->modes.modes;
    *is = false;
    for (int j = 0; j < f->dimension; j++) {
        const fg_point ends[] = {fg_along(mode->peak, -3, mode->frame[j]),
                                 fg_along(mode->peak, 3, mode->frame[j])};
        double heights[2];
        FG_TRY(f->evaluate(f->user, 2, ends, heights));
        *is |= isinf(heights[0]) || isinf(heights[1]);
    }
    return FG_OK;
}

static fg_status integrate(grid *g) {
    const fg_integrand *f = &g->posterior.integrand;
    const fg_query *query = component_of(g)->problem->query;
    const double wanted =
        fmin(sqrt(fmax(query->sweeps.tolerance, 1e-24)) * leniency[f->dimension], 0.03);
    int axis;
    FG_TRY(find_modes(g));
    if (g->outcome->undefined) {
        return FG_OK;
    }
    bool walled;
    FG_TRY(is_walled(g, &walled));
    FG_TRY(walled && f->dimension > 1 ? fg_give_way(component_of(g), FG_JUMPS) : FG_OK);
    FG_TRY(fg_find_divergence(f, g->modes.modes, &axis));
    if (axis < 0) {
        /* Quantiles interpolate between cells, which takes a finer step. */
        const double finer = query->quantile_count > 0 && f->dimension < 3 ? 1e-8 : 1;
        g->posterior.wall = NULL; /* far from the mass, zeros come of overflow */
        FG_TRY(fg_integrate(f, &g->modes, fmin(wanted, finer), g->arena, &g->lattice));
        axis = g->lattice.lost > improper_share ? g->lattice.lost_axis : -1;
    }
    if (axis >= 0) {
        return blame_axis(g, axis, "the posterior of",
                          "is improper, or wider than doubles can hold; give it a firmer prior or "
                          "more data");
    }
    double guessed;
    FG_TRY(fg_mass_off_surfaces(&g->posterior, &g->lattice, &guessed));
    g->outcome->log_z = g->lattice.log_z;
    g->outcome->converged = g->lattice.converged && guessed < tolerated_guess;
    g->outcome->sweeps = g->lattice.rounds;
    g->outcome->residual = g->lattice.error + guessed;
    return FG_OK;
}

/* Opens the remainder with the terms that something is wanted of. */
static fg_status open_remainder(grid *g) {
    const fg_component *component = component_of(g);
    const fg_query *query = component->problem->query;
    bool has_accounts = query->parts || query->gradient;
    for (size_t i = 0; i < g->layout.slices.count; i++) {
        has_accounts |= fg_wants_adjoints(&g->layout.slices.items[i].whole->form);
    }
    bool wants_others = has_accounts;
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        wants_others |= g->layout.places[node] == FG_NOTHING && fg_node_wanted(component, node);
    }
    const unsigned others = 1U << FG_TERM_COUPLED | 1U << FG_TERM_PREDICTIVE;
    return fg_remainder_open(
        &g->remainder, &g->layout,
        (has_accounts ? 1U << FG_TERM_DIRECT : 0) | (wants_others ? others : 0), true, g->arena);
}

static fg_status find_marginals(grid *g) {
    FG_TRY(integrate(g));
    if (g->outcome->undefined) {
        return FG_OK;
    }
    const fg_slice *wall = g->posterior.wall ? g->posterior.wall : g->posterior.space.wall;
    FG_TRY(wall ? fg_refuse_moving_wall(wall) : open_remainder(g));
    return fg_sum_over_cells(&g->posterior.space, &g->lattice, &g->remainder, g->arena);
}

/* The remainder leaves its own in the first draw's place, so that one is given last. */
static fg_status give_draws(grid *g, size_t count, const fg_point *points, fg_random *random) {
    const fg_component *component = component_of(g);
    double *values = FG_TAKE(g->arena, double, g->posterior.space.width);
    uint32_t *wanted = FG_TAKE(g->arena, uint32_t, component->network->node_count);
    size_t wanted_count = 0;
    FG_TRY(open_remainder(g));
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        wanted[wanted_count] = node;
        wanted_count += fg_node_wanted(component, node);
    }
    for (size_t draw = count; draw-- > 0;) {
        double log_z;
        FG_TRY(fg_spend(component->problem->context, 20 * (double)(wanted_count + 2)));
        fg_space_values(&g->posterior.space, points[draw], values);
        FG_TRY(fg_remainder_solve(&g->remainder, values, 0, fg_random_bits(random), &log_z));
        for (const uint32_t *node = wanted; node < wanted + wanted_count; node++) {
            const fg_state *state = fg_state_of_node(component, *node);
            const fg_marginals *to = &state->marginals;
            const size_t size = state->variable->size;
            const uint32_t place = g->layout.places[*node];
            double *first =
                to->draws + (component->network->nodes[*node].element - to->first) * size;
            memmove(first + draw * to->count * size, place == FG_NOTHING ? first : values + place,
                    size * sizeof *first);
        }
    }
    return FG_OK;
}

static fg_status find_draws(grid *g) {
    const size_t count = component_of(g)->problem->query->draws;
    fg_point *points = FG_TAKE(g->arena, fg_point, count);
    fg_random random = fg_random_seeded(g->outcome->seed);
    FG_TRY(g->arena->status);
    FG_TRY(integrate(g));
    if (g->outcome->undefined) {
        return FG_OK;
    }
    FG_TRY(fg_draw_points(&g->lattice, count, &random, g->arena, points));
    return give_draws(g, count, points, &random);
}

/* An axis along which the density is still rising where doubles end, or -1. */
static fg_status find_endless_rise(const grid *g, const fg_mode *mode, int *axis) {
    const fg_integrand *f = &g->posterior.integrand;
    *axis = -1;
    for (int j = 0; j < f->dimension; j++) {
        fg_point ends[] = {mode->peak, mode->peak};
        double heights[2];
        ends[0].at[j] *= 0.9;
        ends[1].at[j] *= 1.1;
        FG_TRY(f->evaluate(f->user, 2, ends, heights));
        *axis = isnan(heights[1]) && heights[0] < mode->height - 1e-3 ? j : *axis;
    }
    return FG_OK;
}

static fg_status find_best(grid *g) {
    const fg_integrand *f = &g->posterior.integrand;
    FG_TRY(find_modes(g));
    if (g->outcome->undefined) {
        return FG_OK;
    }
    const fg_mode *best = g->modes.modes;
    for (fg_mode *mode = g->modes.modes; mode < g->modes.modes + g->modes.count; mode++) {
        FG_TRY(f->dimension > 0 && mode->height > best->height - 1 ? fg_climb(f, 1e-14, mode)
                                                                   : FG_OK);
        best = mode->height > best->height ? mode : best;
    }
    int axis;
    FG_TRY(find_endless_rise(g, best, &axis));
    if (axis >= 0) {
        return blame_axis(g, axis, "the density rises without end as",
                          "nears the limit of its range");
    }
    g->outcome->log_z = best->height;
    g->outcome->converged = !g->modes.is_cut_short;
    fg_random unused = fg_random_seeded(0);
    return give_draws(g, 1, &best->peak, &unused);
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    (void)plan;
    grid *g = FG_ZEROS(scratch, grid, 1);
    FG_TRY(scratch->status);
    g->arena = scratch;
    g->outcome = outcome;
    FG_TRY(fg_lay_out_grid(component, scratch, &g->layout));
    const fg_goal goal = component->problem->query->goal;
    const fg_status status = goal == FG_FIND_BEST    ? find_best(g)
                             : goal == FG_FIND_DRAWS ? find_draws(g)
                                                     : find_marginals(g);
    fg_remainder_close(&g->remainder);
    fg_posterior_close(&g->posterior);
    return status;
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
