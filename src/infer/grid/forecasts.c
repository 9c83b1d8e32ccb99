#include "infer/grid/forecasts.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"
#include "math/vector.h"

enum { WORK_PER_ENTRY = 8, WORK_PER_SLICE = 600 };

/* In probability, and as lattice.h states errors: the true one is smaller. Ranking needs less. */
static const double wanted_error = 0.001;
static const double ranking_error = 0.01;
static const double tolerated_error = 0.03;

uint32_t fg_forecast_node(const fg_slice *slice, const uint32_t *places, size_t row) {
    const fg_wiring *wiring = slice->wirings;
    while (!wiring->nodes || fg_is_fixed(wiring, places)) {
        wiring++;
    }
    return fg_wired_node(wiring, row);
}

static size_t states_of(const fg_grid_layout *layout, const fg_slice *slice) {
    return layout->component->network->sizes[fg_forecast_node(slice, layout->places, 0)];
}

static fg_status open_forecasts(const fg_grid *grid, fg_grid_forecasts *forecasts) {
    const fg_grid_layout *layout = &grid->layout;
    *forecasts = (fg_grid_forecasts){0};
    FG_TRY(fg_make_slices(layout->component, layout->class_of, 1U << FG_TERM_FORECAST, grid->arena,
                          &forecasts->slices));
    for (size_t i = 0; i < forecasts->slices.count; i++) {
        fg_slice *slice = &forecasts->slices.items[i];
        FG_TRY(fg_fix_slice(slice, layout->places, grid->arena));
        forecasts->width += slice->plate.batch.count * states_of(layout, slice);
    }
    forecasts->probs = FG_TAKE(grid->arena, double, forecasts->width);
    return grid->arena->status;
}

static fg_status read_tables(fg_posterior *posterior, const fg_slices *slices, double *probs) {
    fg_context *context = posterior->integrand.context;
    for (const fg_slice *slice = slices->items; slice < slices->items + slices->count; slice++) {
        fg_plate plate;
        FG_TRY(fg_lower_slice(slice, posterior->layout->places, posterior->values,
                              &posterior->scratch, &plate));
        const fg_form *form = &plate.form;
        const size_t size = plate.batch.count * form->size;
        FG_TRY(fg_spend(context, WORK_PER_SLICE + (double)size));
        const size_t run = form->table.stride == form->size ? size : form->size;
        for (size_t at = 0; at < size; at += run) {
            memcpy(probs + at, fg_row(form->table, at / form->size), run * sizeof *probs);
        }
        if (form->in_logs) {
            fg_exp_all(context->isa, size, probs, 0, probs);
        }
        probs += size;
    }
    fg_arena_free(&posterior->scratch);
    return FG_OK;
}

/* Of the weight, and then of the weight times each probability; by the parity of the cell. */
static fg_status sum_by_parity(fg_grid *grid, const fg_grid_forecasts *forecasts, double *sums) {
    const fg_lattice *lattice = &grid->lattice;
    const size_t width = forecasts->width;
    for (size_t i = 0; i < lattice->cell_count; i++) {
        const fg_lattice_cell *cell = &lattice->cells[i];
        if (fg_has_weight(cell)) {
            double *probs = forecasts->by_cell ? forecasts->by_cell + i * width : forecasts->probs;
            double *own = sums + fg_parity_of(cell) * (1 + width);
            fg_space_values(&grid->posterior.space, cell->point.at, grid->posterior.values);
            FG_TRY(read_tables(&grid->posterior, &forecasts->slices, probs));
            *own += exp(cell->log_weight);
            fg_axpy(width, exp(cell->log_weight), probs, own + 1);
        }
    }
    return FG_OK;
}

/* Leaves the mean of the forecasts, and the error that each axis is to blame for. */
static fg_status average(fg_grid *grid, bool keeps_cells, fg_grid_forecasts *forecasts,
                         double *errors) {
    const int dimension = grid->layout.dimension;
    const size_t length = 1 + forecasts->width;
    double *sums = FG_ZEROS(grid->arena, double, length << dimension);
    double *signed_sums = FG_TAKE(grid->arena, double, length);
    const size_t kept = fg_multiply_sizes(grid->lattice.cell_count, forecasts->width);
    forecasts->by_cell = keeps_cells ? FG_TAKE(grid->arena, double, kept) : NULL;
    FG_TRY(grid->arena->status);
    FG_TRY(sum_by_parity(grid, forecasts, sums));
    fg_fill(FG_MOST_AXES, 0, errors);
    for (unsigned pattern = 1U << dimension; pattern-- > 0;) {
        fg_alternate(dimension, pattern, length, sums, signed_sums);
        for (size_t i = 1; i < length; i++) {
            fg_blame_axes(pattern, fabs(signed_sums[i]), errors);
        }
    }
    for (size_t i = 1; i < length; i++) {
        forecasts->probs[i - 1] = signed_sums[i] / signed_sums[0];
    }
    return FG_OK;
}

static void give_forecasts(const fg_grid_layout *layout, const fg_grid_forecasts *forecasts) {
    const double *probs = forecasts->probs;
    for (size_t i = 0; i < forecasts->slices.count; i++) {
        const fg_slice *slice = &forecasts->slices.items[i];
        const size_t states = states_of(layout, slice);
        for (size_t row = 0; row < slice->plate.batch.count; row++, probs += states) {
            fg_give_probs(layout->component, fg_forecast_node(slice, layout->places, row), probs);
        }
    }
}

fg_status fg_forecast_outcomes(fg_grid *grid, bool keeps_cells, fg_grid_forecasts *forecasts) {
    FG_TRY(open_forecasts(grid, forecasts));
    if (forecasts->width == 0) {
        return FG_OK;
    }
    double errors[FG_MOST_AXES];
    for (bool is_new = true; is_new;) {
        FG_TRY(average(grid, keeps_cells, forecasts, errors));
        FG_TRY(fg_refine(&grid->lattice, errors, keeps_cells ? ranking_error : wanted_error,
                         WORK_PER_SLICE + WORK_PER_ENTRY * (double)forecasts->width, grid->arena,
                         &is_new));
    }
    give_forecasts(&grid->layout, forecasts);
    FG_TRY(fg_grid_conclude(grid));
    const double error = fg_largest(FG_ISA_PORTABLE, FG_MOST_AXES, errors);
    if (error > tolerated_error) {
        grid->outcome->converged = false;
        grid->outcome->residual = fmax(grid->outcome->residual, error);
    }
    return FG_OK;
}
