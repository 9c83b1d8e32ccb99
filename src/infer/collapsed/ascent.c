/* BFGS in product form. The frame's rows are conjugate directions, each about one standard
 * deviation long, so in the frame the Hessian is taken as the identity and the gradient is the
 * step. Central differences along each direction give both its slope and its true length. */
#include "infer/collapsed/ascent.h"

#include <math.h>
#include <string.h>

#include "math/dense.h"

enum { MOST_STEPS = 300, MOST_HALVINGS = 30, MOST_DOUBLINGS = 10 };

/* Of a direction's length, at one probe. */
static const double least_scaling = 1. / 32;
static const double most_scaling = 4;

/* In a logarithm or a logit. Longer steps land on the plateaus where a variance is nearly zero. */
static const double longest_curved_step = 2;

typedef struct {
    fg_posterior *posterior;
    fg_hill *hill;
    size_t n, free;           /* the first `free` directions are climbed */
    double spacing;           /* of the differences, in the frame */
    double *frame;            /* n x n */
    double *probes, *heights; /* 2 n of each */
    double slopes[FG_MOST_SAMPLED];

    /* The last step, in the frame, and the slopes before it. All zeros at first. */
    double step[FG_MOST_SAMPLED], old_slopes[FG_MOST_SAMPLED];
} climber;

static void scale_direction(climber *c, size_t i, double scale) {
    fg_scale(c->n, scale, c->frame + i * c->n);
    c->slopes[i] *= scale;
    c->old_slopes[i] *= scale;
    c->step[i] /= scale;
}

/* Measures the slopes, and rescales the frame. They are unsound if it was far too long. */
static fg_status probe(climber *c, bool *is_sound, bool *is_flat) {
    const size_t n = c->n;
    for (size_t i = 0; i < 2 * c->free; i++) {
        memcpy(c->probes + i * n, c->hill->shape.centre, n * sizeof(double));
        fg_axpy(n, i % 2 ? -c->spacing : c->spacing, c->frame + i / 2 * n, c->probes + i * n);
    }
    FG_TRY(fg_log_densities(c->posterior, 2 * c->free, (fg_rows){c->probes, n}, c->heights));
    *is_sound = true;
    *is_flat = false;
    for (size_t i = 0; i < c->free; i++) {
        const double ahead = c->heights[2 * i] - c->hill->height;
        const double behind = c->heights[2 * i + 1] - c->hill->height;
        const double fitting = c->spacing / sqrt(fabs(ahead + behind));
        const bool is_too_long = !(fitting > least_scaling);
        c->slopes[i] = is_too_long ? 0 : (ahead - behind) / (2 * c->spacing);
        scale_direction(c, i, is_too_long ? least_scaling : fmin(fitting, most_scaling));
        *is_sound &= !is_too_long;
        *is_flat |= fitting > most_scaling;
    }
    return FG_OK;
}

/* With the step s and the fall y in the slopes, direction i gains v_i times the step, where
 * v = s / sqrt(s'y s's) - y / s'y. */
static void learn_from_step(climber *c) {
    const size_t n = c->n;
    double *fall = c->old_slopes;
    fg_axpy(n, -1, c->slopes, fall);
    const double square = fg_dot(n, c->step, c->step);
    const double bend = fg_dot(n, c->step, fall);
    if (!(bend > 1e-3 * square)) {
        return;
    }
    double move[FG_MOST_SAMPLED];
    fg_set_product(1, n, n, c->step, FG_AS_IS, c->frame, FG_AS_IS, move);
    const double slope = fg_dot(n, c->step, c->slopes);
    for (size_t i = 0; i < n; i++) {
        const double v = c->step[i] / sqrt(bend * square) - fall[i] / bend;
        fg_axpy(n, v, move, c->frame + i * n);
        c->slopes[i] += v * slope;
    }
}

static fg_status height_along(const climber *c, const double *move, double length, double *height) {
    memcpy(c->probes, c->hill->shape.centre, c->n * sizeof(double));
    fg_axpy(c->n, length, move, c->probes);
    return fg_log_densities(c->posterior, 1, (fg_rows){c->probes, c->n}, height);
}

/* Halves the step until it gains, or else doubles it while it does. */
static fg_status take_step(climber *c, double *gain) {
    const size_t n = c->n;
    double move[FG_MOST_SAMPLED];
    fg_set_product(1, n, n, c->slopes, FG_AS_IS, c->frame, FG_AS_IS, move);
    double longest = INFINITY;
    for (size_t i = 0; i < n; i++) {
        if (c->posterior->space.axes[i].growth != FG_GROWS_LINEARLY) {
            longest = fmin(longest, longest_curved_step / fabs(move[i]));
        }
    }
    double length = fmin(1, longest);
    double height;
    FG_TRY(height_along(c, move, length, &height));
    for (int i = 0; i < MOST_HALVINGS && !(height > c->hill->height); i++) {
        FG_TRY(height_along(c, move, length /= 2, &height));
    }
    for (int i = 0; i < MOST_DOUBLINGS && length >= 1 && 2 * length <= longest; i++) {
        double further;
        FG_TRY(height_along(c, move, 2 * length, &further));
        if (!(further > height)) {
            break;
        }
        height = further;
        length *= 2;
    }
    *gain = height > c->hill->height ? height - c->hill->height : 0;
    length = *gain > 0 ? length : 0;
    fg_axpy(n, length, move, c->hill->shape.centre);
    c->hill->height += *gain;
    for (size_t i = 0; i < n; i++) {
        c->step[i] = length * c->slopes[i];
        c->old_slopes[i] = c->slopes[i];
    }
    return FG_OK;
}

static fg_status climb(climber *c, double slack) {
    for (int i = 0; i < MOST_STEPS && !c->hill->is_peak; i++) {
        bool is_sound;
        bool is_flat;
        double gain;
        FG_TRY(probe(c, &is_sound, &is_flat));
        if (is_sound) {
            learn_from_step(c);
            FG_TRY(take_step(c, &gain));
            c->hill->is_peak = gain < slack && !is_flat;
        }
    }
    return FG_OK;
}

/* Takes the axis out of all directions with the one that moves it most, which the ridge replaces.
 */
static void hold_axis(climber *c, size_t axis, const double *ridge) {
    const size_t n = c->n;
    double *pivot = c->frame;
    for (double *row = c->frame; row < c->frame + n * n; row += n) {
        pivot = fabs(row[axis]) > fabs(pivot[axis]) ? row : pivot;
    }
    for (double *row = c->frame; row < c->frame + n * n; row += n) {
        fg_axpy(row == pivot ? 0 : n, -row[axis] / pivot[axis], pivot, row);
    }
    c->free = n - 1;
    memmove(pivot, c->frame + c->free * n, n * sizeof *pivot);
    memcpy(c->frame + c->free * n, ridge, n * sizeof *ridge);
}

fg_status fg_ascend(fg_posterior *posterior, double slack, fg_arena *scratch, fg_hill *hill) {
    return fg_ascend_across(posterior, 0, NULL, slack, scratch, hill);
}

fg_status fg_ascend_across(fg_posterior *posterior, size_t axis, const double *ridge, double slack,
                           fg_arena *scratch, fg_hill *hill) {
    const size_t n = hill->shape.dimension;
    double *lower = hill->shape.lower;
    climber c = {.posterior = posterior,
                 .hill = hill,
                 .n = n,
                 .free = n,
                 .spacing = fmax(sqrt(slack), 1e-3),
                 .frame = FG_TAKE(scratch, double, n *n),
                 .probes = FG_TAKE(scratch, double, 2 * n * n),
                 .heights = FG_TAKE(scratch, double, 2 * n)};
    FG_TRY(scratch->status);
    fg_transpose(n, lower, c.frame);
    if (ridge) {
        hold_axis(&c, axis, ridge);
    }
    hill->is_peak = false;
    FG_TRY(climb(&c, slack));
    fg_set_product(n, n, n, c.frame, FG_TRANSPOSED, c.frame, FG_AS_IS, lower);
    for (size_t i = 0; i < n; i++) {
        lower[i * (n + 1)] *= 1 + 1e-13; /* so that rounding leaves it positive definite */
    }
    hill->is_peak &= fg_cholesky(n, lower);
    return FG_OK;
}
