/* Integration by the trapezoid rule, whose error falls exponentially with the step for a smooth
 * integrand.
 *
 * Each mode has a patch: a lattice along its frame, stretched by sinh so that heavy tails take few
 * cells. The patches divide the integrand smoothly among themselves. Cells spread from the peak for
 * as long as they matter to the mass or to a variance, so they follow skewed and curved shapes.
 *
 * The error is stated as the most that Z, or a mean in standard deviations, would change if half
 * the cells were dropped in any regular pattern. Where the integrand is smooth, the true error is
 * about the square of that. Steps shrink, axis by axis, until it is small. */
#ifndef FG_INFER_GRID_LATTICE_H
#define FG_INFER_GRID_LATTICE_H

#include <stdint.h>

#include "infer/grid/search.h"

#define FG_NO_CELL UINT32_MAX

typedef struct {
    int32_t index[FG_MOST_AXES];
    fg_grid_point point;
    double log_weight; /* at the end, normalised; minus infinity for none */
    uint8_t patch;
    bool matters;    /* to some moment */
    bool is_cut_off; /* it does, and yet the cells end here */
} fg_lattice_cell;

typedef struct {
    fg_mode mode;
    double steps[FG_MOST_AXES];
    double log_volume;               /* of the frame */
    double deviations[FG_MOST_AXES]; /* of each coordinate, by the frame */
} fg_patch;

typedef struct {
    const fg_integrand *integrand;
    fg_patch patches[FG_MOST_MODES];
    int patch_count;
    fg_lattice_cell *cells;
    size_t cell_count;
    uint32_t *slots; /* a hash table of the cells */
    size_t slot_count;

    double wanted, log_z, error;
    double lost;   /* the share of the mass that lies next to the limits of doubles */
    int lost_axis; /* the direction in which some of that does */
    size_t rounds;
    bool converged, is_cut_short;
} fg_lattice;

/* Refines until the error is within `wanted`, or that would cost too much. FG_DECLINED if even the
 * first lattice would. */
fg_status fg_integrate(const fg_integrand *f, const fg_modes *modes, double wanted, fg_arena *arena,
                       fg_lattice *lattice);

/* Lays it again with shorter steps, where the errors of something else that is summed over it are
 * above what is `wanted` of those; unless that would cost too much, with this `work` more a cell.
 */
fg_status fg_refine(fg_lattice *lattice, const double *errors, double wanted, double work,
                    fg_arena *arena, bool *has_changed);

/* Such errors come from sums over the cells of each parity: a bit for each index. */
static inline unsigned fg_parity_of(const fg_lattice_cell *cell) {
    unsigned parity = 0;
    for (int j = 0; j < FG_MOST_AXES; j++) {
        parity |= ((unsigned)cell->index[j] & 1) << j;
    }
    return parity;
}

/* From `length` sums for each parity, their totals with signs that alternate along the axes in
 * `pattern`. Those axes are to blame for their size. */
void fg_alternate(int dimension, unsigned pattern, size_t length, const double *by_parity,
                  double *totals);
void fg_blame_axes(unsigned pattern, double error, double *errors);

/* The cell one step up (+1) or down (-1) an axis, or FG_NO_CELL. */
uint32_t fg_neighbour(const fg_lattice *lattice, size_t cell, int axis, int step);

/* The point at a fractional index of a patch. Returns what is added to the integrand's logarithm
 * there to give a cell's log weight, before normalising. */
double fg_locate(const fg_lattice *lattice, int patch, fg_grid_point index, fg_grid_point *point);

/* Between its neighbours along an axis, the log weight is about its own + slope t + bend t^2. */
typedef struct {
    double slope, bend;
} fg_parabola;
fg_parabola fg_weight_along(const fg_lattice *lattice, size_t cell, int axis);

#endif
