/* The M-step of linear relations.
 *
 * Means and coefficients minimise a quadratic whose Hessian, a sum of Kronecker products over the
 * groups, is applied and never formed. Conjugate gradients solve it however the parameters are
 * tied, broadcast or frozen, and every iterate lowers it. The noise is then the mean square of the
 * new residuals. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "learn/em/group.h"
#include "math/dense.h"

enum { MOST_ITERATIONS = 2000 };

/* A state with less weight than this is left as it is. */
static const double NO_ROWS = 1e-100;

typedef struct {
    const fg_em_step *step;
    double *change;  /* B */
    double *half;    /* as large */
    double *product; /* as large, or as the noise */
    double *squares; /* as the noise */
    double work;     /* of one pass over the groups */
} solver;

static double rows_in(const fg_em_group *group) {
    return group->moments[group->width * group->width - 1];
}

static void expand(const fg_em_group *group, const double *changes, double *matrix) {
    fg_fill(group->height * group->width, 0, matrix);
    for (const fg_em_entry *e = group->entries; e < group->entries + group->entry_count; e++) {
        matrix[e->place] += e->coefficient * changes[e->at];
    }
}

static void fold(const fg_em_group *group, const double *matrix, double *sums) {
    for (const fg_em_entry *e = group->entries; e < group->entries + group->entry_count; e++) {
        sums[e->at] += e->coefficient * matrix[e->place];
    }
}

/* change = B and half = B moments */
static void expand_with_moments(const solver *s, const fg_em_group *group, const double *changes) {
    const size_t m = group->width;
    expand(group, changes, s->change);
    fg_set_product(group->height, m, m, s->change, FG_AS_IS, group->moments, FG_AS_IS, s->half);
}

static void apply_hessian(const solver *s, const double *direction, double *result) {
    fg_fill(s->step->space->size, 0, result);
    for (const fg_em_group *group = s->step->groups; group; group = group->next) {
        const size_t n = group->height;
        if (group->entry_count > 0) {
            expand_with_moments(s, group, direction);
            fg_set_product(n, group->width, n, group->precision, FG_AS_IS, s->half, FG_AS_IS,
                           s->product);
            fold(group, s->product, result);
        }
    }
}

/* The right-hand side, and the inverse of (nearly) the Hessian's diagonal. Returns how many numbers
 * are free to change. */
static size_t set_up(const solver *s, double *residual, double *scales) {
    for (const fg_em_group *group = s->step->groups; group; group = group->next) {
        fold(group, group->pull, residual);
        for (const fg_em_entry *e = group->entries; e < group->entries + group->entry_count; e++) {
            scales[e->at] += e->coefficient * e->coefficient *
                             group->precision[e->place / group->width * (group->height + 1)] *
                             group->moments[e->place % group->width * (group->width + 1)];
        }
    }
    size_t unknowns = 0;
    for (size_t i = 0; i < s->step->space->size; i++) {
        scales[i] = scales[i] > NO_ROWS ? 1 / scales[i] : 0;
        unknowns += scales[i] > 0;
    }
    return unknowns;
}

static double scaled_square(size_t n, const double *scales, const double *x) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) {
        sum += scales[i] * x[i] * x[i];
    }
    return sum;
}

/* `work` is four vectors of zeros. */
static fg_status solve_changes(const solver *s, double *work, double *changes) {
    const size_t n = s->step->space->size;
    double *residual = work;
    double *scales = work + n;
    double *direction = work + 2 * n;
    double *response = work + 3 * n;
    const size_t most = fg_min_size(3 * set_up(s, residual, scales), MOST_ITERATIONS);
    const double first = scaled_square(n, scales, residual);
    double left = first;
    double before = INFINITY;
    for (size_t iteration = 0; iteration < most && left > 1e-26 * first; iteration++) {
        FG_TRY(fg_spend(s->step->context, s->work));
        for (size_t i = 0; i < n; i++) {
            direction[i] = scales[i] * residual[i] + left / before * direction[i];
        }
        apply_hessian(s, direction, response);
        const double curvature = fg_dot(n, direction, response);
        double level = 0; /* what the curvature would be along the axes */
        for (size_t i = 0; i < n; i++) {
            level += scales[i] > 0 ? direction[i] * direction[i] / scales[i] : 0;
        }
        if (!(curvature > 1e-14 * level)) {
            break; /* the regressors are collinear, and what is left is rounding */
        }
        fg_axpy(n, left / curvature, direction, changes);
        fg_axpy(n, -left / curvature, response, residual);
        before = left;
        left = scaled_square(n, scales, residual);
    }
    return FG_OK;
}

/* The sum of E[r r'] was rows cov - 2 cov d_cov cov. With C = cov pull, the changes add
 * B moments B' - C B' - B C' to it. This gives it but for symmetry. */
static void find_squares(const solver *s, const fg_em_group *group, const double *changes) {
    const size_t n = group->height;
    const size_t m = group->width;
    fg_fill(n * n, 0, s->squares);
    fg_fill(n * n, 0, s->product);
    fg_axpy(n * n, rows_in(group), group->cov, s->squares);
    fg_multiply(n, n, n, 1, group->cov, FG_AS_IS, group->d_cov, FG_AS_IS, s->product);
    fg_multiply(n, n, n, -2, s->product, FG_AS_IS, group->cov, FG_AS_IS, s->squares);

    expand_with_moments(s, group, changes);
    fg_multiply(n, m, n, -2, group->cov, FG_AS_IS, group->pull, FG_AS_IS, s->half);
    fg_multiply(n, n, m, 1, s->half, FG_AS_IS, s->change, FG_TRANSPOSED, s->squares);
}

static void sum_squares(const solver *s, const double *changes, double *squares, double *rows) {
    for (const fg_em_group *group = s->step->groups; group; group = group->next) {
        if (group->noise_at == SIZE_MAX) {
            continue;
        }
        const size_t n = group->height;
        find_squares(s, group, changes);
        for (size_t i = 0; i < fg_placement_count(group->noise); i++) {
            const fg_placement at = fg_placement_at(group->noise, i);
            const size_t mirror = at.place % n * n + at.place / n;
            squares[group->noise_at + at.source] += (s->squares[at.place] + s->squares[mirror]) / 2;
            rows[group->noise_at + at.source] += rows_in(group);
        }
    }
}

/* Sets one variance or matrix, of side n, from its estimate. That stays if it clears the floors. */
static void settle_noise(const fg_space *space, const fg_parameter_block *block, size_t first,
                         const double *estimate, double *floors, double *values) {
    const size_t n = block->side;
    double *lower = space->scratch;
    for (size_t i = 0; i < n; i++) {
        floors[i] = fg_variance_floor(space, block, first + i * (n + 1));
    }
    memcpy(lower, estimate, n * n * sizeof *lower);
    const bool raised = fg_floored_cholesky(n, floors, lower);
    if (block->meaning == FG_AS_PRECISION) {
        fg_cholesky_inverse(n, lower, values + first);
    } else if (raised) {
        fg_set_product(n, n, n, lower, FG_AS_IS, lower, FG_TRANSPOSED, values + first);
    } else {
        memcpy(values + first, estimate, n * n * sizeof *values);
    }
}

static fg_status solve_noise(const solver *s, const double *changes, double *squares, double *rows,
                             double *values) {
    const fg_space *space = s->step->space;
    FG_TRY(fg_spend(s->step->context, 3 * s->work));
    sum_squares(s, changes, squares, rows);
    FG_EACH_BLOCK(block, space) {
        const size_t unit = fg_unit_of(block);
        for (size_t first = block->first; first < block->first + block->size; first += unit) {
            if (rows[first] > NO_ROWS && !space->frozen[first]) {
                fg_scale(unit, 1 / rows[first], squares + first);
                settle_noise(space, block, first, squares + first, s->squares, values);
            }
        }
    }
    return FG_OK;
}

fg_status fg_em_solve_groups(const fg_em_step *step, double *values) {
    const size_t n = step->space->size;
    size_t largest = 0;
    double work = 5 * (double)n;
    for (const fg_em_group *group = step->groups; group; group = group->next) {
        const size_t size = group->height * (group->height + group->width);
        largest = fg_max_size(largest, size);
        work += 30 + (double)(size * group->width);
    }
    double *matrices = FG_TAKE(step->arena, double, 4 * largest);
    double *vectors = FG_ZEROS(step->arena, double, fg_multiply_sizes(7, n));
    FG_TRY(step->arena->status);
    const solver s = {
        step, matrices, matrices + largest, matrices + 2 * largest, matrices + 3 * largest, work};
    double *changes = vectors;
    FG_TRY(solve_changes(&s, vectors + 3 * n, changes));
    fg_axpy(n, 1, changes, values);
    return solve_noise(&s, changes, vectors + n, vectors + 2 * n, values);
}
