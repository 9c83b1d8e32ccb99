#include "infer/grid/lattice.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/grid/cells.h"
#include "math/dense.h"

enum {
    BLOCK = 512,
    PARITIES = 1 << FG_MOST_AXES,
    MOMENTS = 1 + FG_MOST_AXES,
    MOST_CELLS = 500000,
    CHEAP_CELLS = 20000,
    WORK_PER_CELL = 150,
};

/* In standard deviations: how far cells are laid unseen. */
static const double first_reach = 4;

/* An error this small counts as converged, and is reduced further only while that is cheap. */
static const double good_enough = 1e-3;
static const double cheap_work = 1e8;
static const double most_work = 3e9;

/* The logarithm of how much more a cell counts in a variance than in the mass. */
static double emphasis(const fg_lattice *lattice, const fg_lattice_cell *cell) {
    const fg_patch *patch = lattice->patches;
    double square = 0;
    double exponent = 0;
    for (int j = 0; j < lattice->integrand->dimension; j++) {
        const fg_axis_growth growth = lattice->integrand->axes[j].growth;
        const double gap = cell->point.at[j] - patch->mode.peak.at[j];
        const double score = gap / patch->deviations[j];
        square += growth == FG_GROWS_LINEARLY ? score * score : 0;
        exponent = growth == FG_GROWS_EXPONENTIALLY && 2 * gap > exponent ? 2 * gap : exponent;
    }
    return square > 0 ? fmax(log1p(square / 16), exponent) : exponent;
}

/* Laying cells */

static fg_status spread_from(fg_lattice *lattice, size_t cell, fg_arena *arena) {
    const int dimension = lattice->integrand->dimension;
    if (lattice->cell_count > MOST_CELLS) {
        return FG_FAIL(&lattice->integrand->context->error, FG_DECLINED,
                       "the posterior spreads over more than %d points of the grid", MOST_CELLS);
    }
    FG_TRY(fg_make_room_for_cells(lattice, lattice->cell_count + 2 * (size_t)dimension, arena));
    for (int side = 0; side < 2 * dimension; side++) {
        fg_lattice_cell *next = &lattice->cells[lattice->cell_count];
        *next = lattice->cells[cell];
        next->index[side / 2] += side % 2 ? 1 : -1;
        uint32_t *slot = fg_slot_for(lattice, next);
        *slot = *slot == FG_NO_CELL ? (uint32_t)lattice->cell_count++ : *slot;
    }
    return FG_OK;
}

static bool is_central(const fg_lattice *lattice, const fg_lattice_cell *cell) {
    double square = 0;
    for (int j = 0; j < lattice->integrand->dimension; j++) {
        const double z = cell->index[j] * lattice->patches[cell->patch].steps[j];
        square += z * z;
    }
    return square < first_reach * first_reach;
}

/* Raises *top to the highest log weight. */
static fg_status weigh(const fg_lattice *lattice, size_t first, size_t count, double *top) {
    const fg_integrand *f = lattice->integrand;
    fg_lattice_cell *cells = lattice->cells + first;
    fg_grid_point points[BLOCK];
    double logs[BLOCK];
    FG_TRY(fg_spend(f->context, WORK_PER_CELL * (double)count));
    for (size_t i = 0; i < count; i++) {
        const int32_t *at = cells[i].index;
        cells[i].log_weight = fg_locate(lattice, cells[i].patch,
                                        (fg_grid_point){{at[0], at[1], at[2], at[3]}}, &points[i]);
        cells[i].point = points[i];
    }
    FG_TRY(f->evaluate(f->user, count, points, logs));
    for (size_t i = 0; i < count; i++) {
        cells[i].log_weight += logs[i];
        *top = cells[i].log_weight > *top ? cells[i].log_weight : *top;
    }
    return FG_OK;
}

/* Out of time: the first lattice makes do with its innermost cells, and a later one is given up. */
static fg_status cut_short(fg_lattice *lattice, size_t weighed) {
    for (size_t i = weighed; i < lattice->cell_count; i++) {
        lattice->cells[i].log_weight = -INFINITY;
        lattice->cells[i].matters = lattice->cells[i].is_cut_off = false;
    }
    lattice->is_cut_short = true;
    return lattice->rounds == 0 ? FG_OK : FG_DECLINED;
}

/* Cells matter down to `depth` below the top. For the sake of a variance they are followed further,
 * but not for ever, since it may be infinite. */
static fg_status flood(fg_lattice *lattice, double depth, fg_arena *arena, double *top) {
    for (int patch = 0; patch < lattice->patch_count; patch++) {
        lattice->cells[patch] = (fg_lattice_cell){.patch = (uint8_t)patch};
        *fg_slot_for(lattice, &lattice->cells[patch]) = (uint32_t)lattice->cell_count++;
    }
    for (size_t i = 0; i < lattice->cell_count; i++) {
        FG_TRY(is_central(lattice, &lattice->cells[i]) ? spread_from(lattice, i, arena) : FG_OK);
    }
    for (size_t first = 0, end; first < lattice->cell_count; first = end) {
        if (first >= BLOCK && fg_out_of_time(lattice->integrand->context)) {
            return cut_short(lattice, first);
        }
        end = fg_min_size(first + BLOCK, lattice->cell_count);
        FG_TRY(weigh(lattice, first, end - first, top));
        for (size_t i = first; i < end; i++) {
            fg_lattice_cell *cell = &lattice->cells[i];
            const double fall = *top - cell->log_weight;
            cell->matters = fall < depth || fall - emphasis(lattice, cell) < depth;
            cell->is_cut_off = cell->matters && fall > 2.5 * depth;
            if (cell->matters && !cell->is_cut_off && !is_central(lattice, cell)) {
                FG_TRY(spread_from(lattice, i, arena));
            }
        }
    }
    return FG_OK;
}

/* Cells next to one that doubles could not hold are cut off, and their weight counts as lost. */
static void close_edges(fg_lattice *lattice, double top) {
    lattice->lost = 0;
    for (size_t i = 0; i < lattice->cell_count; i++) {
        fg_lattice_cell *cell = &lattice->cells[i];
        for (int side = 0; isnan(cell->log_weight) && side < 2 * lattice->integrand->dimension;
             side++) {
            const uint32_t next = fg_neighbour(lattice, i, side / 2, side % 2 ? 1 : -1);
            if (next != FG_NO_CELL && lattice->cells[next].matters) {
                const double step = lattice->patches[cell->patch].steps[side / 2];
                lattice->cells[next].is_cut_off = true;
                lattice->lost += exp(lattice->cells[next].log_weight - top) / step;
                lattice->lost_axis = side / 2;
            }
        }
        cell->log_weight = isnan(cell->log_weight) ? -INFINITY : cell->log_weight;
    }
}

/* The error */

/* Sums of the weight, and of the weight times each stretched coordinate, by the index's parities.
 */
typedef struct {
    double sums[PARITIES * MOMENTS];
    double squares[FG_MOST_AXES];
} parity_sums;

void fg_alternate(int dimension, unsigned pattern, size_t length, const double *by_parity,
                  double *totals) {
    fg_fill(length, 0, totals);
    for (unsigned parity = 0; parity < 1U << dimension; parity++) {
        fg_axpy(length, __builtin_parity(parity & pattern) ? -1 : 1, by_parity + parity * length,
                totals);
    }
}

void fg_blame_axes(unsigned pattern, double error, double *errors) {
    for (int j = 0; j < FG_MOST_AXES; j++) {
        errors[j] = pattern >> j & 1 && error > errors[j] ? error : errors[j];
    }
}

/* The largest of the alternating sums that change sign along the axes in `pattern`. */
static double alternation(const parity_sums *by, int dimension, unsigned pattern) {
    double plain[MOMENTS];
    double signed_sums[MOMENTS];
    fg_alternate(dimension, 0, MOMENTS, by->sums, plain);
    fg_alternate(dimension, pattern, MOMENTS, by->sums, signed_sums);
    double largest = fabs(signed_sums[0]);
    for (int j = 0; j < dimension && by->squares[j] > 0; j++) {
        largest = fmax(largest, fabs(signed_sums[1 + j]) * sqrt(plain[0] / by->squares[j]));
    }
    return largest;
}

/* Normalises the weights, and finds the error that each axis of each patch is to blame for. */
static void assess(fg_lattice *lattice, double top, double errors[][FG_MOST_AXES]) {
    const int dimension = lattice->integrand->dimension;
    parity_sums by_patch[FG_MOST_MODES];
    memset(by_patch, 0, (size_t)lattice->patch_count * sizeof *by_patch);
    double total = 0;
    for (const fg_lattice_cell *cell = lattice->cells; cell < lattice->cells + lattice->cell_count;
         cell++) {
        const double weight = cell->matters ? exp(cell->log_weight - top) : 0;
        parity_sums *by = &by_patch[cell->patch];
        double *sums = by->sums + (size_t)fg_parity_of(cell) * MOMENTS;
        sums[0] += weight;
        for (int j = 0; j < dimension; j++) {
            sums[1 + j] += weight * cell->index[j];
            by->squares[j] += weight * cell->index[j] * cell->index[j];
        }
        total += weight;
    }
    lattice->log_z = top + log(total);
    lattice->lost /= total;
    for (size_t i = 0; i < lattice->cell_count; i++) {
        lattice->cells[i].log_weight -= lattice->log_z;
    }
    lattice->error = 0;
    for (int patch = 0; patch < lattice->patch_count; patch++) {
        double worst = 0;
        fg_fill(FG_MOST_AXES, 0, errors[patch]);
        for (unsigned pattern = 1; pattern < 1U << dimension; pattern++) {
            const double error = alternation(&by_patch[patch], dimension, pattern) / total;
            fg_blame_axes(pattern, error, errors[patch]);
            worst = fmax(worst, error);
        }
        lattice->error += worst;
    }
}

/* A wall may cut the cell before it anywhere, which alternating sums can miss by chance. Along a
 * wall those errors are independent. Returns the largest of them, by axis. */
static double blame_walls(const fg_lattice *lattice, double errors[][FG_MOST_AXES]) {
    double squares[FG_MOST_MODES][FG_MOST_AXES] = {0};
    double largest = 0;
    for (size_t i = 0; i < lattice->cell_count; i++) {
        const fg_lattice_cell *cell = &lattice->cells[i];
        for (int side = 0; isinf(cell->log_weight) && side < 2 * lattice->integrand->dimension;
             side++) {
            const uint32_t next = fg_neighbour(lattice, i, side / 2, side % 2 ? 1 : -1);
            double *square = &squares[cell->patch][side / 2];
            *square += next == FG_NO_CELL ? 0 : exp(2 * lattice->cells[next].log_weight);
            errors[cell->patch][side / 2] = fmax(errors[cell->patch][side / 2], sqrt(*square));
            largest = fmax(largest, sqrt(*square));
        }
    }
    return largest;
}

static fg_status lay(fg_lattice *lattice, size_t expected, fg_arena *arena,
                     double errors[][FG_MOST_AXES]) {
    const double depth = 8 - log(lattice->wanted) - lattice->integrand->dimension;
    double top = -INFINITY;
    lattice->cell_count = lattice->slot_count = 0;
    FG_TRY(fg_make_room_for_cells(lattice, expected, arena));
    FG_TRY(flood(lattice, depth, arena, &top));
    close_edges(lattice, top);
    assess(lattice, top, errors);
    lattice->rounds++;
    lattice->error = fmax(lattice->error, blame_walls(lattice, errors)) + lattice->lost;
    lattice->converged =
        !lattice->is_cut_short && lattice->error <= fmax(lattice->wanted, good_enough);
    return FG_OK;
}

/* As if each error were exp(-c / step). Returns how many times as many cells that takes. */
static double shrink_steps(fg_lattice *lattice, double wanted, double errors[][FG_MOST_AXES]) {
    const double each = wanted / lattice->patch_count;
    double most = 1;
    for (int patch = 0; patch < lattice->patch_count; patch++) {
        double growth = 1;
        for (int j = 0; j < lattice->integrand->dimension; j++) {
            const double error = errors[patch][j];
            const double share =
                error > each ? fmin(fmax(log(error) / log(each / 2), 0.4), 0.8) : 1;
            lattice->patches[patch].steps[j] *= share;
            growth /= share;
        }
        most = fmax(most, growth);
    }
    return most;
}

static fg_patch patch_for(const fg_mode *mode, int dimension, double step) {
    fg_patch patch = {.mode = *mode, .log_volume = fg_log_volume(mode, dimension)};
    for (int j = 0; j < dimension; j++) {
        patch.steps[j] = step;
        for (int i = 0; i <= j; i++) {
            patch.deviations[i] = hypot(patch.deviations[i], mode->frame[j].at[i]);
        }
    }
    return patch;
}

/* `work` is that of a cell. */
static fg_status lay_finer(fg_lattice *lattice, double errors[][FG_MOST_AXES], double wanted,
                           bool is_urgent, double work, fg_arena *arena, bool *has_changed) {
    fg_context *context = lattice->integrand->context;
    fg_lattice finer = *lattice;
    const double growth = shrink_steps(&finer, wanted, errors);
    const double cells = (double)lattice->cell_count * growth;
    *has_changed = false;
    if (growth == 1 || cells > (is_urgent ? MOST_CELLS : CHEAP_CELLS) ||
        cells * work > (is_urgent ? most_work : cheap_work) || fg_out_of_time(context)) {
        return FG_OK;
    }
    const fg_status status = lay(&finer, (size_t)cells, arena, errors);
    if (status == FG_OK) {
        *lattice = finer;
        *has_changed = true;
        fg_report_progress(context, &(fg_progress){"sweep", lattice->rounds, lattice->rounds + 1,
                                                   lattice->error, -lattice->log_z});
    }
    return status == FG_DECLINED ? FG_OK : status;
}

fg_status fg_integrate(const fg_integrand *f, const fg_modes *modes, double wanted, fg_arena *arena,
                       fg_lattice *lattice) {
    /* A Gaussian's error is a few times exp(-pi^2 / (2 step^2)). */
    const double step = M_PI / sqrt(2 * (3 - log(wanted)));
    double errors[FG_MOST_MODES][FG_MOST_AXES];
    *lattice = (fg_lattice){.integrand = f, .patch_count = modes->count, .wanted = wanted};
    for (int patch = 0; patch < modes->count; patch++) {
        lattice->patches[patch] = patch_for(&modes->modes[patch], f->dimension, step);
    }
    FG_TRY(lay(lattice, BLOCK, arena, errors));
    for (bool goes_on = true;
         goes_on && lattice->error - lattice->lost > wanted && lattice->lost < good_enough;) {
        FG_TRY(lay_finer(lattice, errors, wanted, !lattice->converged, f->work, arena, &goes_on));
    }
    return FG_OK;
}

fg_status fg_refine(fg_lattice *lattice, const double *errors, double wanted, double work,
                    fg_arena *arena, bool *has_changed) {
    double by_patch[FG_MOST_MODES][FG_MOST_AXES];
    bool is_urgent = false;
    for (int patch = 0; patch < lattice->patch_count; patch++) {
        for (int j = 0; j < FG_MOST_AXES; j++) {
            by_patch[patch][j] = errors[j] / lattice->patch_count;
            is_urgent |= errors[j] > 10 * wanted;
        }
    }
    return lay_finer(lattice, by_patch, wanted, is_urgent, lattice->integrand->work + work, arena,
                     has_changed);
}
