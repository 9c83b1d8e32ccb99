/* The probabilities of discrete outcomes that follow from the grid's nodes alone: the terms of
 * class FG_TERM_FORECAST. They are read straight off their tables at each cell.
 *
 * A steep response can change more from cell to cell than the posterior does, as it will under a
 * vague prior. So the lattice is refined until it resolves the forecasts too. */
#ifndef FG_INFER_GRID_FORECASTS_H
#define FG_INFER_GRID_FORECASTS_H

#include "infer/grid/grid.h"

/* The states of each slice's rows lie end to end, `width` numbers in all. */
typedef struct {
    fg_slices slices;
    size_t width;
    double *probs;
    double *by_cell; /* cells x width, if that is kept; set for the cells that fg_has_weight */
} fg_grid_forecasts;

static inline bool fg_has_weight(const fg_lattice_cell *cell) {
    return cell->log_weight > -18;
}

/* After fg_grid_integrate. Gives the outcomes' marginals, and brings the grid's outcome up to date.
 */
fg_status fg_forecast_outcomes(fg_grid *grid, bool keeps_cells, fg_grid_forecasts *forecasts);

/* The outcome in one row. */
uint32_t fg_forecast_node(const fg_slice *slice, const uint32_t *places, size_t row);

#endif
