/* A lattice's cells are too far apart to be counted as point masses. So each is cut into pieces
 * along the axis on which the number changes most, with the number and the log weight taken from
 * parabolas through the neighbours. A piece is a narrow Gaussian, and the quantile is that of their
 * mixture. */
#include "infer/grid/quantiles.h"

#include <math.h>

#include "math/counts.h"
#include "math/dense.h"
#include "math/mixture.h"

enum { PIECES = 8, WORK_PER_CELL = 400, WORK_PER_PIECE = 60 };

/* Pieces of a count that have less than this weight between them are left out. */
static const double negligible_weight = 1e-7;

/* The arrays are by piece. */
typedef struct {
    size_t count;
    double *weights;
    double *parts;      /* as in math/mixture.h */
    fg_count_law *laws; /* in their place, for a count */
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

/* `whole` is the conditional that the piece is cut from. */
static void add_piece(mixture *to, double weight, fg_conditional piece, fg_conditional whole) {
    if (to->laws) {
        const fg_count_law law = fg_count_law_of(whole.mean, whole.deviation * whole.deviation);
        to->laws[to->count] = (fg_count_law){fmax(piece.mean, 0), law.crowding};
    } else {
        to->parts[2 * to->count] = piece.mean;
        to->parts[2 * to->count + 1] = piece.deviation;
    }
    to->weights[to->count++] = weight;
}

static void add_cell_in_pieces(const fg_lattice *lattice, const fg_conditional *conditionals,
                               size_t cell, int axis, mixture *to) {
    const fg_conditional own = conditionals[cell];
    const double log_weight = lattice->cells[cell].log_weight;
    const fg_parabola weight = fg_weight_along(lattice, cell, axis);
    const fg_parabola mean = mean_along(lattice, conditionals, cell, axis);
    for (int i = 0; i < PIECES; i++) {
        const double t = (i + 0.5) / PIECES - 0.5;
        const double width = (mean.slope + 2 * mean.bend * t) / PIECES;
        const fg_conditional piece = {own.mean + t * (mean.slope + t * mean.bend),
                                      hypot(own.deviation, width / 2)};
        add_piece(to, exp(log_weight + t * (weight.slope + t * weight.bend)) / PIECES, piece, own);
    }
}

static void drop_light_counts(mixture *of) {
    const size_t count = of->count;
    of->count = 0;
    for (size_t i = 0; i < count; i++) {
        of->laws[of->count] = of->laws[i];
        of->weights[of->count] = of->weights[i];
        of->count += of->weights[i] > negligible_weight / (double)count;
    }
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
            add_piece(to, fg_point_of(points, i).weight, own, own);
        }
    }
}

fg_status fg_find_quantiles(fg_context *context, const fg_points *points,
                            const fg_conditional *conditionals, bool is_count,
                            const fg_query *query, fg_arena *scratch, double *quantiles) {
    const size_t most = PIECES * points->count;
    mixture all = {.weights = FG_TAKE(scratch, double, most),
                   .parts = is_count ? NULL : FG_TAKE(scratch, double, 2 * most),
                   .laws = is_count ? FG_TAKE(scratch, fg_count_law, most) : NULL};
    FG_TRY(scratch->status);
    FG_TRY(fg_spend(context, WORK_PER_CELL * (double)points->count));
    add_points(points, conditionals, &all);
    if (is_count) {
        drop_light_counts(&all);
    }
    const double total = fg_sum(all.count, all.weights);
    const double work = (is_count ? FG_COUNT_QUANTILE_WORK : WORK_PER_PIECE) * (double)all.count;
    for (size_t i = 0; i < query->quantile_count && all.count > 0; i++) {
        FG_TRY(fg_spend(context, work));
        quantiles[i] =
            is_count ? fg_count_quantile(all.count, all.laws, all.weights, query->quantiles[i])
                     : fg_mixture_quantile(all.count, all.weights, total, all.parts,
                                           query->quantiles[i]);
    }
    return FG_OK;
}
