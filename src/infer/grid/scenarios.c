/* The coordinates of `about` are put last. A lattice's frame is triangular, so cells that agree in
 * their last indices then agree in `about`. */
#include "infer/grid/scenarios.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/grid/cells.h"
#include "infer/grid/forecasts.h"
#include "infer/lower.h"
#include "math/dense.h"

enum { WORK_PER_CELL = 30 };

/* Sampling is quicker than a grid that takes more work than this. */
static const double most_work = 1e9;

/* And it is more accurate than one that misses this share of the mass. */
static const double most_missed = 0.03;

typedef struct {
    const fg_reference *about, *candidates;
    size_t about_count, candidate_count;
    fg_arena *arena;
    fg_grid_scenarios *to;
} request;

static uint32_t node_of(const fg_component *component, const fg_reference *single) {
    return fg_node_of_element(component,
                              (fg_node){single->variable, (uint32_t)fg_element(single, 0)});
}

/* Returns how many axes come before those of `about`, or -1 if it is not all on the grid. */
static int put_about_last(const request *asked, fg_grid_layout *layout) {
    int others = layout->node_count;
    for (size_t i = 0; i < asked->about_count; i++) {
        const uint32_t node = node_of(layout->component, &asked->about[i]);
        int at = 0;
        while (at < others && layout->nodes[at] != node) {
            at++;
        }
        if (at == others) {
            return -1;
        }
        layout->nodes[at] = layout->nodes[--others];
        layout->nodes[others] = node;
    }
    int axes = 0;
    for (int i = 0; i < others; i++) {
        axes += (int)fg_coordinate_count(layout->component, layout->nodes[i]);
    }
    return axes;
}

/* Numbers the scenarios, and notes each cell's. They are the cells of a lattice without the first
 * few axes. */
static fg_status group_cells(const fg_grid *grid, int nuisances, uint32_t *scenario_of,
                             size_t *count) {
    const fg_lattice *lattice = &grid->lattice;
    fg_lattice shadow = {0};
    FG_TRY(fg_spend(lattice->integrand->context, WORK_PER_CELL * (double)lattice->cell_count));
    for (size_t i = 0; i < lattice->cell_count; i++) {
        fg_lattice_cell cell = lattice->cells[i];
        if (!fg_has_weight(&cell)) {
            continue;
        }
        memset(cell.index, 0, (size_t)nuisances * sizeof *cell.index);
        FG_TRY(fg_make_room_for_cells(&shadow, shadow.cell_count + 1, grid->arena));
        uint32_t *slot = fg_slot_for(&shadow, &cell);
        if (*slot == FG_NO_CELL) {
            shadow.cells[shadow.cell_count] = cell;
            *slot = (uint32_t)shadow.cell_count++;
        }
        scenario_of[i] = *slot;
    }
    *count = shadow.cell_count;
    return FG_OK;
}

/* The cells of different patches never agree in `about`. But most modes are knolls on one ridge,
 * which a single patch covers too. FG_DECLINED if it misses too much. */
static fg_status merge_patches(fg_grid *grid) {
    fg_lattice *lattice = &grid->lattice;
    const double log_z = lattice->log_z;
    grid->modes.count = 1;
    FG_TRY(fg_integrate(lattice->integrand, &grid->modes, lattice->wanted, grid->arena, lattice));
    return lattice->converged && fabs(lattice->log_z - log_z) < most_missed ? FG_OK : FG_DECLINED;
}

/* By node: 1 + where its probabilities start among the forecasts, or 0. */
static const size_t *locate_forecasts(const fg_grid *grid, const fg_slices *slices) {
    const fg_network *network = grid->layout.component->network;
    size_t *starts = FG_ZEROS(grid->arena, size_t, network->node_count);
    for (size_t i = 0, at = 1; starts && i < slices->count; i++) {
        for (size_t row = 0; row < slices->items[i].plate.batch.count; row++) {
            const uint32_t node = fg_forecast_node(&slices->items[i], grid->layout.places, row);
            starts[node] = at;
            at += network->sizes[node];
        }
    }
    return starts;
}

/* `rows` has the forecasts of each scenario, times its weight. */
static fg_status deal_to_candidates(const request *asked, const fg_grid *grid,
                                    const fg_grid_forecasts *forecasts, const double *rows) {
    const fg_component *component = grid->layout.component;
    fg_grid_scenarios *to = asked->to;
    const size_t *starts = locate_forecasts(grid, &forecasts->slices);
    FG_TRY(grid->arena->status);
    size_t width = 0;
    for (size_t i = 0; i < asked->candidate_count; i++) {
        const uint32_t node = node_of(component, &asked->candidates[i]);
        FG_TRY(node != FG_NOTHING && starts[node] ? FG_OK : FG_DECLINED);
        width += component->network->sizes[node];
    }
    double *probs = to->probs = FG_TAKE(asked->arena, double, fg_multiply_sizes(width, to->count));
    FG_TRY(asked->arena->status);
    for (size_t i = 0; i < asked->candidate_count; i++) {
        const uint32_t node = node_of(component, &asked->candidates[i]);
        const size_t states = component->network->sizes[node];
        FG_TRY(fg_spend(component->problem->context, 2 * (double)(states * to->count)));
        for (size_t s = 0; s < to->count; s++) {
            for (size_t k = 0; k < states; k++) {
                *probs++ = rows[s * forecasts->width + starts[node] - 1 + k] / to->weights[s];
            }
        }
    }
    fg_scale(to->count, 1 / fg_sum(to->count, to->weights), to->weights);
    return FG_OK;
}

static fg_status list_scenarios(const request *asked, fg_grid *grid, int nuisances) {
    const fg_lattice *lattice = &grid->lattice;
    fg_grid_scenarios *to = asked->to;
    fg_grid_forecasts forecasts;
    FG_TRY(fg_grid_integrate(grid));
    FG_TRY(grid->outcome->undefined ? FG_DECLINED : FG_OK);
    FG_TRY(nuisances > 0 && lattice->patch_count > 1 ? merge_patches(grid) : FG_OK);
    FG_TRY(fg_forecast_outcomes(grid, true, &forecasts));
    uint32_t *scenario_of = FG_TAKE(grid->arena, uint32_t, lattice->cell_count);
    FG_TRY(grid->arena->status);
    FG_TRY(group_cells(grid, nuisances, scenario_of, &to->count));
    double *rows = FG_ZEROS(grid->arena, double, to->count *forecasts.width);
    to->weights = FG_ZEROS(asked->arena, double, to->count);
    FG_TRY(grid->arena->status);
    FG_TRY(asked->arena->status);
    for (size_t i = 0; i < lattice->cell_count; i++) {
        if (fg_has_weight(&lattice->cells[i])) {
            const double weight = exp(lattice->cells[i].log_weight);
            to->weights[scenario_of[i]] += weight;
            fg_axpy(forecasts.width, weight, forecasts.by_cell + i * forecasts.width,
                    rows + scenario_of[i] * forecasts.width);
        }
    }
    return deal_to_candidates(asked, grid, &forecasts, rows);
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    const request *asked = plan;
    if (node_of(component, asked->about) == FG_NOTHING) {
        return FG_OK; /* this part has no bearing on the gains */
    }
    fg_grid *grid = FG_ZEROS(scratch, fg_grid, 1);
    FG_TRY(scratch->status);
    grid->arena = scratch;
    grid->outcome = outcome;
    grid->is_frugal = true;
    FG_TRY(fg_lay_out_grid(component, (fg_grid_choice){0}, scratch, &grid->layout));
    const int nuisances = put_about_last(asked, &grid->layout);
    const double work = fg_work_per_point(&grid->layout);
    if (nuisances < 0 || grid->layout.class_sizes[FG_TERM_FORECAST] == 0 ||
        work * fg_grid_points(grid->layout.dimension, work) > most_work) {
        return FG_DECLINED;
    }
    const fg_status status = list_scenarios(asked, grid, nuisances);
    fg_posterior_close(&grid->posterior);
    return status;
}

fg_status fg_find_grid_scenarios(fg_context *context, const fg_graph *graph, const fg_query *query,
                                 const fg_reference *about, size_t about_count,
                                 const fg_reference *candidates, size_t candidate_count,
                                 fg_arena *arena, fg_grid_scenarios *scenarios) {
    request asked = {about, candidates, about_count, candidate_count, arena, scenarios};
    fg_answer answer;
    *scenarios = (fg_grid_scenarios){0};
    const fg_status status = fg_infer_by(context, graph, query, run, &asked, arena, &answer);
    FG_TRY(status == FG_POLARITY || (status == FG_OK && !scenarios->probs) ? FG_DECLINED : status);
    scenarios->report = answer.report;
    return FG_OK;
}
