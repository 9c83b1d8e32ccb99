#include "infer/grid/climb.h"

#include <math.h>

enum { MOST_MOVES = 400, MOST_RESTARTS = 12, MOST_PROBES = 80, MOST_REFRAMINGS = 12 };

/* Directions that are less correlated than this count as conjugate. */
static const double tolerated_coupling = 0.15;

static fg_status heights_at(const fg_integrand *f, size_t count, const fg_grid_point *points,
                            double *heights) {
    FG_TRY(f->evaluate(f->user, count, points, heights));
    for (size_t i = 0; i < count; i++) {
        heights[i] = isnan(heights[i]) ? -INFINITY : heights[i];
    }
    return FG_OK;
}

/* The simplex method of Nelder and Mead */

typedef struct {
    fg_grid_point corners[FG_MOST_AXES + 1]; /* the highest first */
    double heights[FG_MOST_AXES + 1];
} simplex;

static void sort_corners(simplex *s, int last) {
    for (int i = 1; i <= last; i++) {
        const fg_grid_point corner = s->corners[i];
        const double height = s->heights[i];
        int j = i;
        for (; j > 0 && s->heights[j - 1] < height; j--) {
            s->corners[j] = s->corners[j - 1];
            s->heights[j] = s->heights[j - 1];
        }
        s->corners[j] = corner;
        s->heights[j] = height;
    }
}

/* Moves the lowest corner along its line through the others, or else draws all in to the best. */
static fg_status move_simplex(const fg_integrand *f, simplex *s) {
    const int last = f->dimension;
    fg_grid_point middle = {0};
    for (int i = 0; i < last; i++) {
        middle = fg_along(middle, 1.0 / last, s->corners[i]);
    }
    fg_grid_point tried[2] = {fg_towards(middle, -1, s->corners[last])};
    double heights[2] = {0, -INFINITY};
    FG_TRY(heights_at(f, 1, tried, heights));
    if (heights[0] > s->heights[0] || heights[0] <= s->heights[last - 1]) {
        const double share = heights[0] > s->heights[0]      ? -2
                             : heights[0] > s->heights[last] ? -0.5
                                                             : 0.5;
        tried[1] = fg_towards(middle, share, s->corners[last]);
        FG_TRY(heights_at(f, 1, tried + 1, heights + 1));
    }
    const int better = heights[1] > heights[0];
    if (heights[better] > s->heights[last] && (better || heights[0] > s->heights[last - 1])) {
        s->corners[last] = tried[better];
        s->heights[last] = heights[better];
        return FG_OK;
    }
    for (int i = 1; i <= last; i++) {
        s->corners[i] = fg_towards(s->corners[0], 0.5, s->corners[i]);
    }
    return heights_at(f, (size_t)last, s->corners + 1, s->heights + 1);
}

static fg_status ascend(const fg_integrand *f, double slack, fg_mode *mode) {
    const int last = f->dimension;
    simplex s = {{mode->peak}, {mode->height}};
    for (int i = 0; i < last; i++) {
        s.corners[i + 1] = fg_along(mode->peak, 1, mode->frame[i]);
    }
    FG_TRY(heights_at(f, (size_t)last, s.corners + 1, s.heights + 1));
    sort_corners(&s, last);
    for (int move = 0; move < MOST_MOVES * last; move++) {
        FG_TRY(move_simplex(f, &s));
        sort_corners(&s, last);
        if (s.heights[0] - s.heights[last] < slack + 1e-15 * fabs(s.heights[0])) {
            break;
        }
    }
    mode->peak = s.corners[0];
    mode->height = s.heights[0];
    return FG_OK;
}

/* The frame */

/* The mean fall from the peak at both ends of a direction, leaving out an end behind a wall. */
static fg_status fall_along(const fg_integrand *f, const fg_mode *mode, fg_grid_point direction,
                            double *fall) {
    const fg_grid_point ends[] = {fg_along(mode->peak, 1, direction),
                                  fg_along(mode->peak, -1, direction)};
    double heights[2];
    FG_TRY(heights_at(f, 2, ends, heights));
    const double sum = heights[0] + heights[1];
    *fall = mode->height - (isfinite(sum) ? sum / 2 : fmax(heights[0], heights[1]));
    return FG_OK;
}

/* Stretches a direction until the fall along it is about a half, as a Gaussian's is at one standard
 * deviation. */
static fg_status fit_length(const fg_integrand *f, fg_mode *mode, int axis, double *fall) {
    const fg_grid_point direction = mode->frame[axis];
    double too_short = 0;
    double too_long = INFINITY;
    double length = 1;
    for (int probe = 0; probe < MOST_PROBES && too_long > 1.2 * too_short; probe++) {
        mode->frame[axis] = fg_along((fg_grid_point){0}, length, direction);
        FG_TRY(fall_along(f, mode, mode->frame[axis], fall));
        if (*fall > 0.4 && *fall < 0.6) {
            break;
        }
        *(*fall < 0.5 ? &too_short : &too_long) = length;
        length *= fmin(fmax(sqrt(0.5 / fmax(*fall, 0)), 1.0 / 16), 16);
        if (probe > 2 && too_short > 0 && isfinite(too_long)) {
            length = sqrt(too_short * too_long);
        }
    }
    return FG_OK;
}

/* The curvature across two directions, by differences; 0 if a wall is in the way. */
static fg_status coupling_of(const fg_integrand *f, const fg_mode *mode, fg_grid_point first,
                             fg_grid_point second, double *coupling) {
    fg_grid_point corners[4];
    double heights[4];
    for (int i = 0; i < 4; i++) {
        corners[i] =
            fg_along(fg_along(mode->peak, i & 1 ? 0.5 : -0.5, first), i & 2 ? 0.5 : -0.5, second);
    }
    FG_TRY(heights_at(f, 4, corners, heights));
    *coupling = (heights[1] - heights[0]) + (heights[2] - heights[3]);
    *coupling = isfinite(*coupling) ? *coupling : 0;
    return FG_OK;
}

/* Gram and Schmidt's method, repeated while the directions are still coupled. */
static fg_status fit_frame(const fg_integrand *f, fg_mode *mode) {
    double falls[FG_MOST_AXES];
    for (int j = 0; j < f->dimension; j++) {
        bool has_moved = true;
        for (int round = 0; has_moved; round++) {
            FG_TRY(fit_length(f, mode, j, &falls[j]));
            has_moved = false;
            for (int i = 0; i < j && round < MOST_REFRAMINGS; i++) {
                double coupling;
                FG_TRY(coupling_of(f, mode, mode->frame[i], mode->frame[j], &coupling));
                if (fabs(coupling) > tolerated_coupling && falls[i] > 0.1) {
                    mode->frame[j] =
                        fg_along(mode->frame[j], -coupling / (2 * falls[i]), mode->frame[i]);
                    has_moved = true;
                }
            }
        }
    }
    return FG_OK;
}

/* A simplex can stall on a ridge, so it starts again from the frame until that gains nothing. */
fg_status fg_climb(const fg_integrand *f, double slack, fg_mode *mode) {
    FG_TRY(ascend(f, slack, mode));
    for (int restart = 0; restart < MOST_RESTARTS; restart++) {
        const double before = mode->height;
        FG_TRY(fit_frame(f, mode));
        FG_TRY(ascend(f, slack, mode));
        if (mode->height - before < 2 * slack + 1e-15 * fabs(before)) {
            break;
        }
    }
    return FG_OK;
}

double fg_log_volume(const fg_mode *mode, int dimension) {
    double sum = 0;
    for (int j = 0; j < dimension; j++) {
        sum += log(fabs(mode->frame[j].at[j]));
    }
    return sum;
}

double fg_distance_squared(const fg_mode *mode, int dimension, fg_grid_point point) {
    fg_grid_point rest = fg_along(point, -1, mode->peak);
    double sum = 0;
    for (int j = dimension; j-- > 0;) {
        const double steps = rest.at[j] / mode->frame[j].at[j];
        rest = fg_along(rest, -steps, mode->frame[j]);
        sum += steps * steps;
    }
    return sum;
}
