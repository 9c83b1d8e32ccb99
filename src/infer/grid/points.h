/* Weighted points that stand for a posterior: the cells of a lattice, or a sample. */
#ifndef FG_INFER_GRID_POINTS_H
#define FG_INFER_GRID_POINTS_H

#include <math.h>

#include "infer/grid/lattice.h"
#include "math/rows.h"

typedef struct {
    size_t count;
    const fg_lattice *lattice; /* NULL for a sample, which has the other two instead */
    fg_rows coordinates;
    const double *weights; /* they sum to one */
} fg_points;

typedef struct {
    const double *coordinates;
    double weight;
    bool matters, is_cut_off; /* as for a cell */
} fg_weighted_point;

static inline fg_points fg_cells_of(const fg_lattice *lattice) {
    return (fg_points){.count = lattice->cell_count, .lattice = lattice};
}

static inline fg_weighted_point fg_point_of(const fg_points *points, size_t i) {
    if (!points->lattice) {
        return (fg_weighted_point){fg_row(points->coordinates, i), points->weights[i], true, false};
    }
    const fg_lattice_cell *cell = &points->lattice->cells[i];
    return (fg_weighted_point){cell->point.at, exp(cell->log_weight), cell->matters,
                               cell->is_cut_off};
}

#endif
