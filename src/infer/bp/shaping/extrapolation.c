#include "infer/bp/shaping/extrapolation.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "math/dense.h"

enum {
    TASK_WIDTH = 1 << 14,
    PATIENCE = 2 * FG_ROUNDS_KEPT, /* rounds */
};

/* Added to the diagonal of D' D, as a share of it: above the rounding of the floats in D. */
static const double ridge = 1e-10;

static size_t tasks_in(const fg_history *history) {
    return (history->shape.width + TASK_WIDTH - 1) / TASK_WIDTH;
}

fg_status fg_extrapolator_open(fg_context *context, fg_iterate_shape shape, fg_arena *arena,
                               fg_extrapolator *extrapolator) {
    const size_t followed = shape.planes > 1 ? shape.planes - 1 : 1;
    const size_t count = followed * shape.width;
    *extrapolator = (fg_extrapolator){
        .context = context,
        .history = {shape, followed, FG_TAKE(arena, double, count)},
        .damping = NAN,
        .rest = PATIENCE,
    };
    for (int j = 0; j < FG_ROUNDS_KEPT; j++) {
        extrapolator->history.d[j] = FG_TAKE(arena, float, count);
        extrapolator->history.u[j] = FG_TAKE(arena, float, count);
    }
    extrapolator->parts = FG_TAKE(arena, fg_overlaps, tasks_in(&extrapolator->history));
    return arena->status;
}

typedef struct {
    const fg_extrapolator *extrapolator;
    double *x;
    const double *weights;
    int next;
} job;

static void measure_part(void *user, size_t task, int lane) {
    (void)lane;
    const job *self = user;
    const fg_history *history = &self->extrapolator->history;
    const size_t first = task * TASK_WIDTH;
    self->extrapolator->parts[task] = (fg_overlaps){0};
    FG_KERNELS_FOR(fg_extrapolation, self->extrapolator->context->isa)
        ->measure(history, self->x, first, fg_min_size(first + TASK_WIDTH, history->shape.width),
                  &self->extrapolator->parts[task]);
}

static void leap_part(void *user, size_t task, int lane) {
    (void)lane;
    const job *self = user;
    const fg_history *history = &self->extrapolator->history;
    const size_t first = task * TASK_WIDTH;
    FG_KERNELS_FOR(fg_extrapolation, self->extrapolator->context->isa)
        ->leap(history, self->weights, self->next, first,
               fg_min_size(first + TASK_WIDTH, history->shape.width), self->x);
}

static fg_overlaps measure(fg_extrapolator *self, double *x) {
    const fg_history *history = &self->history;
    const size_t columns = (size_t)history->columns;
    fg_parallel(self->context, tasks_in(history), measure_part, &(job){self, x, NULL, 0});
    fg_overlaps sum = {0};
    for (const fg_overlaps *part = self->parts; part < self->parts + tasks_in(history); part++) {
        sum.f_f += part->f_f;
        fg_axpy(columns, 1, part->d_f, sum.d_f);
        fg_axpy(columns, 1, part->u_f, sum.u_f);
        fg_axpy(columns, 1, part->d_new_d, sum.d_new_d);
        fg_axpy(columns, 1, part->d_new_u, sum.d_new_u);
        fg_axpy(columns, 1, part->u_new_d, sum.u_new_d);
    }
    for (size_t j = 0; j < columns; j++) {
        self->gram[j][history->newest] = self->gram[history->newest][j] = sum.d_new_d[j];
        self->cross[j][history->newest] = sum.d_new_u[j];
        self->cross[history->newest][j] = sum.u_new_d[j];
    }
    return sum;
}

/* By elimination with row pivoting, which spoils the matrix. */
static bool has_positive_determinant(size_t n, double a[][FG_ROUNDS_KEPT]) {
    bool positive = true;
    for (size_t k = 0; k < n; k++) {
        size_t pivot = k;
        for (size_t i = k + 1; i < n; i++) {
            pivot = fabs(a[i][k]) > fabs(a[pivot][k]) ? i : pivot;
        }
        if (a[pivot][k] == 0) {
            return false;
        }
        positive ^= (a[pivot][k] < 0) ^ (pivot != k);
        for (size_t j = k; j < n; j++) {
            const double entry = a[pivot][j];
            a[pivot][j] = a[k][j];
            a[k][j] = entry;
        }
        for (size_t i = k + 1; i < n; i++) {
            fg_axpy(n - k, -a[i][k] / a[k][k], a[k] + k, a[i] + k);
        }
    }
    return positive;
}

/* With J the Jacobian of G, D - U = inverse(I - J) D. So the determinant of D' (D - U) turns
 * negative when the history spans a direction in which J has an eigenvalue above 1. */
static bool seems_stable(const fg_extrapolator *self) {
    const size_t n = (size_t)self->history.columns;
    double a[FG_ROUNDS_KEPT][FG_ROUNDS_KEPT];
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            a[i][j] = self->gram[i][j] * (i == j ? 1 + ridge : 1) - self->cross[i][j];
        }
    }
    return has_positive_determinant(n, a);
}

/* False if there are none, or if the round and the leap together would point against the round. */
static bool find_weights(const fg_extrapolator *self, const fg_overlaps *overlaps,
                         double *weights) {
    const size_t n = (size_t)self->history.columns;
    double lower[FG_ROUNDS_KEPT * FG_ROUNDS_KEPT];
    for (size_t i = 0; i < n; i++) {
        memcpy(lower + i * n, self->gram[i], n * sizeof *lower);
        lower[i * n + i] *= 1 + ridge;
        weights[i] = overlaps->d_f[i];
    }
    if (!fg_cholesky(n, lower)) {
        return false;
    }
    fg_solve_factored(n, lower, 1, weights);
    return fg_dot(n, weights, overlaps->u_f) < overlaps->f_f;
}

/* Where the iteration slows without stopping, the residual has a minimum that is no fixed point,
 * and leaps keep returning to it. Plain rounds get past, so they are given ever longer to do so. */
static bool must_rest(fg_extrapolator *self, double residual) {
    if (self->resting > 0) {
        self->resting--;
        return true;
    }
    self->stalled = residual < self->least_residual ? 0 : self->stalled + 1;
    self->least_residual = fmin(residual, self->least_residual);
    if (self->stalled > PATIENCE) {
        self->resting = self->rest;
        self->rest *= 2;
        self->least_residual = INFINITY;
    }
    return false;
}

fg_status fg_extrapolate(fg_extrapolator *self, double damping, double *x, bool *moved) {
    fg_history *history = &self->history;
    *moved = false;
    const size_t count = history->followed * history->shape.width;
    FG_TRY(fg_spend(self->context, 500 + 3 * (double)count));
    if (damping != self->damping) { /* G is another function from now on */
        self->damping = damping;
        self->least_residual = INFINITY;
        history->columns = 0;
        memcpy(history->start, x, count * sizeof *x);
        return FG_OK;
    }
    double weights[FG_ROUNDS_KEPT];
    if (history->columns > 0) {
        const fg_overlaps overlaps = measure(self, x);
        *moved = !must_rest(self, overlaps.f_f) && seems_stable(self) &&
                 find_weights(self, &overlaps, weights);
    }
    const bool has_room = history->columns < FG_ROUNDS_KEPT;
    const int next = has_room ? history->columns : (history->newest + 1) % FG_ROUNDS_KEPT;
    fg_parallel(self->context, tasks_in(history), leap_part,
                &(job){self, x, *moved ? weights : NULL, next});
    history->columns += has_room;
    history->newest = next;
    return FG_OK;
}
