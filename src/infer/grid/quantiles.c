/* A lattice's cells are too far apart to be counted as point masses. So each is cut into pieces
 * along the axis on which the number changes most, with the number and the log weight taken from
 * parabolas through the neighbours. A piece is a narrow Gaussian, and the quantile is that of their
 * mixture. */
#include "infer/grid/quantiles.h"

#include <math.h>

#include "math/counts.h"
#include "math/special.h"

enum { PIECES = 8, MOST_STEPS = 100, WORK_PER_CELL = 400, WORK_PER_PIECE = 10 };

/* In a piece's standard deviations, and in probability. */
static const double far_away = 7;
static const double close_enough = 1e-7;

typedef struct {
    double weight, mean, deviation;
    double crowding; /* if it is a count */
} piece;

typedef struct {
    piece *pieces;
    size_t count;
    double weight, low, high;
} mixture;

static fg_parabola mean_along(const fg_lattice *lattice, const fg_conditional *conditionals,
                              size_t cell, int axis) {
    double rises[2];
    for (int side = 0; side < 2; side++) {
        const uint32_t next = fg_neighbour(lattice, cell, axis, 2 * side - 1);
        rises[side] = next == FG_NO_CELL ? NAN : conditionals[next].mean - conditionals[cell].mean;
    }
    const double below = isfinite(rises[0]) ? rises[0] : isfinite(rises[1]) ? -rises[1] : 0;
    const double above = isfinite(rises[1]) ? rises[1] : -below;
    return (fg_parabola){(above - below) / 2, (above + below) / 2};
}

/* For each patch: its steepest axis, or -1 if the conditionals overlap well along all. */
static void choose_axes(const fg_lattice *lattice, const fg_conditional *conditionals, int *axes) {
    const int dimension = lattice->integrand->dimension;
    double rises[FG_MOST_MODES][FG_MOST_AXES] = {0};
    double deviations[FG_MOST_MODES] = {0};
    for (size_t cell = 0; cell < lattice->cell_count; cell++) {
        const int patch = lattice->cells[cell].patch;
        const double weight = exp(lattice->cells[cell].log_weight);
        for (int j = 0; j < dimension && isfinite(conditionals[cell].mean); j++) {
            rises[patch][j] += weight * fabs(mean_along(lattice, conditionals, cell, j).slope);
            deviations[patch] += weight * conditionals[cell].deviation / dimension;
        }
    }
    for (int patch = 0; patch < lattice->patch_count; patch++) {
        double steepest = deviations[patch];
        axes[patch] = -1;
        for (int j = 0; j < dimension; j++) {
            axes[patch] = rises[patch][j] > steepest ? j : axes[patch];
            steepest = fmax(steepest, rises[patch][j]);
        }
    }
}

static void add_piece(mixture *to, piece own) {
    to->pieces[to->count++] = own;
    to->weight += own.weight;
    to->low = fmin(to->low, own.mean - far_away * own.deviation);
    to->high = fmax(to->high, own.mean + far_away * own.deviation);
}

static double crowding_of(fg_conditional own) {
    return fg_count_law_of(own.mean, own.deviation * own.deviation).crowding;
}

static void add_cell_in_pieces(const fg_lattice *lattice, const fg_conditional *conditionals,
                               size_t cell, int axis, mixture *to) {
    const fg_conditional own = conditionals[cell];
    const double log_weight = lattice->cells[cell].log_weight;
    const double crowding = crowding_of(own);
    const fg_parabola weight = fg_weight_along(lattice, cell, axis);
    const fg_parabola mean = mean_along(lattice, conditionals, cell, axis);
    for (int i = 0; i < PIECES; i++) {
        const double t = (i + 0.5) / PIECES - 0.5;
        const double width = (mean.slope + 2 * mean.bend * t) / PIECES;
        add_piece(to, (piece){exp(log_weight + t * (weight.slope + t * weight.bend)) / PIECES,
                              own.mean + t * (mean.slope + t * mean.bend),
                              hypot(own.deviation, width / 2), crowding});
    }
}

/* Newton's method, kept inside a bracket. */
static fg_status solve(fg_context *context, const mixture *of, double probability, double *x) {
    double low = of->low;
    double high = of->high;
    *x = of->pieces->mean;
    for (int step = 0; step < MOST_STEPS && low < high; step++) {
        double below = 0;
        double density = 0;
        FG_TRY(fg_spend(context, WORK_PER_PIECE * (double)of->count));
        for (const piece *own = of->pieces; own < of->pieces + of->count; own++) {
            const double gap = *x - own->mean;
            if (fabs(gap) < far_away * own->deviation) {
                below += own->weight * fg_normal_cdf(gap / own->deviation);
                density += own->weight * fg_normal_pdf(gap / own->deviation) / own->deviation;
            } else if (gap >= 0) {
                below += own->weight;
            }
        }
        const double excess = below - probability * of->weight;
        if (fabs(excess) < close_enough * fmin(probability, 1 - probability)) {
            break;
        }
        *(excess > 0 ? &high : &low) = *x;
        const double next = *x - excess / density;
        *x = next > low && next < high ? next : (low + high) / 2;
    }
    return FG_OK;
}

static fg_status solve_for_counts(fg_context *context, const mixture *of, const fg_query *query,
                                  fg_arena *scratch, double *quantiles) {
    fg_count_law *laws = FG_TAKE(scratch, fg_count_law, of->count);
    double *weights = FG_TAKE(scratch, double, of->count);
    FG_TRY(scratch->status);
    size_t count = 0;
    for (const piece *own = of->pieces; own < of->pieces + of->count; own++) {
        laws[count] = (fg_count_law){fmax(own->mean, 0), own->crowding};
        weights[count] = own->weight;
        count += own->weight > close_enough / (double)of->count;
    }
    for (size_t i = 0; i < query->quantile_count; i++) {
        FG_TRY(fg_spend(context, FG_COUNT_QUANTILE_WORK * (double)count));
        quantiles[i] = fg_count_quantile(count, laws, weights, query->quantiles[i]);
    }
    return FG_OK;
}

static void add_points(const fg_points *points, const fg_conditional *conditionals, mixture *to) {
    const fg_lattice *lattice = points->lattice;
    int axes[FG_MOST_MODES];
    if (lattice) {
        choose_axes(lattice, conditionals, axes);
    }
    for (size_t i = 0; i < points->count; i++) {
        const fg_conditional own = conditionals[i];
        const int axis = lattice ? axes[lattice->cells[i].patch] : -1;
        if (isfinite(own.mean) && axis >= 0) {
            add_cell_in_pieces(lattice, conditionals, i, axis, to);
        } else if (isfinite(own.mean)) {
            add_piece(to, (piece){fg_point_of(points, i).weight, own.mean, own.deviation,
                                  crowding_of(own)});
        }
    }
}

fg_status fg_find_quantiles(fg_context *context, const fg_points *points,
                            const fg_conditional *conditionals, bool is_count,
                            const fg_query *query, fg_arena *scratch, double *quantiles) {
    mixture all = {.pieces = FG_TAKE(scratch, piece, PIECES * points->count),
                   .low = INFINITY,
                   .high = -INFINITY};
    FG_TRY(scratch->status);
    FG_TRY(fg_spend(context, WORK_PER_CELL * (double)points->count));
    add_points(points, conditionals, &all);
    if (is_count && all.count > 0) {
        return solve_for_counts(context, &all, query, scratch, quantiles);
    }
    for (size_t i = 0; i < query->quantile_count && all.count > 0; i++) {
        FG_TRY(solve(context, &all, query->quantiles[i], &quantiles[i]));
    }
    return FG_OK;
}
