/* Within a cell the envelope is the plane through its log weight, with its slopes, raised by a
 * margin for what a plane misses. */
#include "infer/grid/draws.h"

#include <math.h>

#include "base/memory.h"

enum { BLOCK = 256, WORK_PER_CELL = 200, WORK_PER_DRAW = 200 };

static const double least_margin = 0.08;

typedef struct {
    uint32_t cell;
    double cumulative; /* mass, of this piece and those before it */
    double height;
    fg_grid_point slopes;
} piece;

static fg_status make_envelope(const fg_lattice *lattice, piece *pieces, size_t *count) {
    double total = 0;
    *count = 0;
    for (uint32_t cell = 0; cell < lattice->cell_count; cell++) {
        if (!lattice->cells[cell].matters) {
            continue;
        }
        FG_TRY(fg_spend(lattice->integrand->context, WORK_PER_CELL));
        piece own = {.cell = cell, .height = lattice->cells[cell].log_weight + least_margin};
        double tilt = 1;
        for (int j = 0; j < lattice->integrand->dimension; j++) {
            const fg_parabola parabola = fg_weight_along(lattice, cell, j);
            own.slopes.at[j] = parabola.slope;
            own.height += fmax(parabola.bend, 0) / 4;
            tilt *= parabola.slope == 0 ? 1 : 2 * sinh(parabola.slope / 2) / parabola.slope;
        }
        own.cumulative = total += tilt * exp(own.height);
        pieces[(*count)++] = own;
    }
    return FG_OK;
}

static const piece *choose_piece(const piece *pieces, size_t count, fg_random *random) {
    const double mass = fg_random_uniform(random) * pieces[count - 1].cumulative;
    while (count > 1) {
        const size_t half = count / 2;
        pieces += pieces[half - 1].cumulative < mass ? half : 0;
        count -= half;
    }
    return pieces;
}

/* Returns the logarithm that the integrand must pass there for the point to be kept. */
static double propose(const fg_lattice *lattice, const piece *from, fg_random *random,
                      fg_grid_point *point) {
    const fg_lattice_cell *cell = &lattice->cells[from->cell];
    fg_grid_point index = {0};
    double envelope = from->height + lattice->log_z;
    for (int j = 0; j < lattice->integrand->dimension; j++) {
        const double slope = from->slopes.at[j];
        const double share = fg_random_uniform(random);
        const double offset = (slope == 0 ? share : log1p(share * expm1(slope)) / slope) - 0.5;
        index.at[j] = cell->index[j] + offset;
        envelope += slope * offset;
    }
    return envelope + log(fg_random_uniform(random)) -
           fg_locate(lattice, cell->patch, index, point);
}

fg_status fg_draw_points(const fg_lattice *lattice, size_t count, fg_random *random,
                         fg_arena *arena, fg_grid_point *points) {
    const fg_integrand *f = lattice->integrand;
    piece *pieces = FG_TAKE(arena, piece, lattice->cell_count);
    size_t piece_count;
    FG_TRY(arena->status);
    FG_TRY(make_envelope(lattice, pieces, &piece_count));
    for (size_t done = 0; done < count;) {
        const size_t tries = fg_min_size(BLOCK, count - done);
        fg_grid_point proposed[BLOCK];
        double bars[BLOCK];
        double logs[BLOCK];
        FG_TRY(fg_spend(f->context, WORK_PER_DRAW * (double)tries));
        for (size_t i = 0; i < tries; i++) {
            bars[i] =
                propose(lattice, choose_piece(pieces, piece_count, random), random, &proposed[i]);
        }
        FG_TRY(f->evaluate(f->user, tries, proposed, logs));
        for (size_t i = 0; i < tries; i++) {
            if (logs[i] > bars[i]) {
                points[done++] = proposed[i];
            }
        }
    }
    return FG_OK;
}
