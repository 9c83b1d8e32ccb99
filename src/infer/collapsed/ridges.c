/* Each stride holds one coordinate further out, and climbs in the others. */
#include "infer/collapsed/ridges.h"

#include <math.h>

#include "math/dense.h"

enum { POINTS_PER_DIMENSION = 8 }; /* in one stride */

static const double first_stride = 2.5; /* standard deviations; each is twice the last */
static const double longest_ridge = 60; /* in a logarithm or a logit; past it there is no end */
static const double slack = 0.1;

/* In logarithms: the least share of the peak's mass that is followed, and by how much a hill must
 * fall short of the ridge for it to need another. */
static const double least_share = -7;
static const double shortfall = 2;

typedef struct {
    fg_posterior *posterior;
    fg_arena *arena;
    fg_hills *hills;
    double work;
} walker;

static double log_mass(const fg_hill *hill) {
    return hill->height + fg_log_diagonal(hill->shape.dimension, hill->shape.lower);
}

/* Hills are taken as Gaussian near their peaks, and exponential further out. */
static bool is_covered(const fg_hills *hills, const fg_hill *place) {
    double y[FG_MOST_SAMPLED];
    bool is = false;
    for (const fg_hill *hill = hills->items; hill < hills->items + hills->count; hill++) {
        const double square = fg_whiten_point(&hill->shape, place->shape.centre, y);
        is |= hill->height - fmin(square / 2, 2 * sqrt(square)) > place->height - shortfall;
    }
    return is;
}

/* Moves the place on. If a straight move overshoots a bend, one along the axis alone does better.
 */
static fg_status stride(walker *w, size_t axis, const double *move, fg_hill *place) {
    const size_t n = place->shape.dimension;
    double ends[2 * FG_MOST_SAMPLED];
    double ridge[FG_MOST_SAMPLED];
    double heights[2];
    for (size_t i = 0; i < n; i++) {
        ends[i] = place->shape.centre[i] + move[i];
        ends[n + i] = i == axis ? ends[i] : place->shape.centre[i];
    }
    FG_TRY(fg_log_densities(w->posterior, 2, (fg_rows){ends, n}, heights));
    const size_t better = !(heights[0] > heights[1]);
    for (size_t i = 0; i < n; i++) {
        ridge[i] = (ends[better * n + i] - place->shape.centre[i]) / 2;
    }
    place->shape =
        fg_copy_ellipsoid(&(fg_ellipsoid){n, ends + better * n, place->shape.lower}, w->arena);
    place->height = heights[better];
    place->is_peak = false;
    w->work += POINTS_PER_DIMENSION * (double)n * w->posterior->integrand.work;
    FG_TRY(w->arena->status);
    return isfinite(place->height)
               ? fg_ascend_across(w->posterior, axis, ridge, slack, w->arena, place)
               : FG_OK;
}

static fg_status follow(walker *w, size_t axis, double sign, bool *is_endless) {
    const fg_hill *peak = w->hills->items;
    const size_t n = peak->shape.dimension;
    const double *row = peak->shape.lower + axis * n;
    double move[FG_MOST_SAMPLED];
    fg_set_product(n, 1, n, peak->shape.lower, FG_AS_IS, row, FG_AS_IS, move);
    fg_scale(n, sign * first_stride / sqrt(move[axis]), move);
    for (fg_hill place = *peak; !*is_endless;) {
        const double *before = place.shape.centre;
        FG_TRY(stride(w, axis, move, &place));
        if (!place.is_peak || log_mass(&place) < log_mass(peak) + least_share) {
            break;
        }
        if (w->hills->count < FG_MOST_HILLS && !is_covered(w->hills, &place)) {
            w->hills->items[w->hills->count++] = place;
        }
        for (size_t i = 0; i < n; i++) {
            move[i] = 2 * (place.shape.centre[i] - before[i]);
        }
        *is_endless = fabs(place.shape.centre[axis] - peak->shape.centre[axis]) > longest_ridge;
    }
    return FG_OK;
}

fg_status fg_follow_ridges(fg_posterior *posterior, fg_arena *arena, fg_hills *hills,
                           int *endless_axis) {
    walker w = {posterior, arena, hills, 0};
    *endless_axis = -1;
    for (int axis = 0; axis < posterior->space.dimension && *endless_axis < 0; axis++) {
        bool is_endless = false;
        if (posterior->space.axes[axis].growth != FG_GROWS_LINEARLY && w.work < FG_PATIENT_WORK &&
            !fg_out_of_time(posterior->integrand.context)) {
            FG_TRY(follow(&w, (size_t)axis, -1, &is_endless));
            FG_TRY(follow(&w, (size_t)axis, 1, &is_endless));
        }
        *endless_axis = is_endless ? axis : -1;
    }
    return FG_OK;
}
