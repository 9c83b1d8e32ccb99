/* Whether numbers lie in a variable's domain. */
#include <math.h>
#include <string.h>

#include "graph/variable.h"
#include "math/dense.h"

/* How far the sum of a simplex may be from 1, and a covariance from its transpose. */
static const double rounding = 1e-6;

static bool is_simplex(size_t n, const double *x) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) {
        sum += x[i] >= 0 ? x[i] : NAN;
    }
    return fabs(sum - 1) <= rounding;
}

static bool is_covariance(size_t n, const double *a, double *scratch) {
    memcpy(scratch, a, n * n * sizeof *a);
    return fg_is_symmetric(n, a, rounding) && fg_cholesky(n, scratch);
}

/* Above 0 unless the number is NaN, or a whole one below `states`. Adding 2^52 rounds it. */
static double faults_as_state(double number, double states) {
    const double rounded = (number + 0x1p52) - 0x1p52;
    return (number < 0 ? 1.0 : 0.0) + (number >= states ? 1.0 : 0.0) +
           (fabs(number - rounded) > 0 ? 1.0 : 0.0);
}

size_t fg_first_bad_state(const double *values, size_t count, size_t states) {
    const double limit = (double)states;
    double faults = 0;
#pragma omp simd reduction(+ : faults) simdlen(8)
    for (size_t i = 0; i < count; i++) {
        faults += faults_as_state(values[i], limit);
    }
    size_t i = faults > 0 ? 0 : count;
    while (i < count && faults_as_state(values[i], limit) == 0) {
        i++;
    }
    return i;
}

/* The place of the first number that is infinite or at most `floor`, or `count`. */
static size_t first_out_of_range(const double *values, size_t count, double floor) {
    if (floor == -INFINITY && isfinite(fg_sum(count, values))) { /* which is quicker to tell */
        return count;
    }
    double outside = 0;
#pragma omp simd reduction(+ : outside) simdlen(16)
    for (size_t i = 0; i < count; i++) {
        outside += (values[i] <= floor ? 1.0 : 0.0) + (values[i] == INFINITY ? 1.0 : 0.0);
    }
    size_t i = outside > 0 ? 0 : count;
    while (i < count && !(values[i] <= floor || values[i] == INFINITY)) {
        i++;
    }
    return i;
}

/* A row of a simplex, or a covariance matrix, is either given whole or wholly missing. */
static fg_status check_blocks(fg_context *context, const fg_variable *variable,
                              const double *values, size_t numbers) {
    const bool simplex = variable->domain == FG_SIMPLEX;
    const size_t side = variable->shape[variable->rank - 1];
    const size_t block = simplex ? side : side * side;
    FG_TRY(fg_spend(context, (double)numbers * (simplex ? 1 : (double)side)));
    fg_arena arena;
    fg_arena_init(&arena, context);
    double *scratch = simplex ? NULL : FG_TAKE(&arena, double, block);
    fg_status status = arena.status;
    for (size_t at = 0; at < numbers && status == FG_OK; at += block) {
        if (fg_count_nan(block, values + at) < block &&
            !(simplex ? is_simplex(side, values + at)
                      : is_covariance(side, values + at, scratch))) {
            status = FG_FAIL(&context->error, FG_INVALID, "\"%s\" must %s, unlike %s %zu",
                             variable->name,
                             simplex ? "have rows that sum to 1 and are not negative"
                                     : "be symmetric and positive definite",
                             simplex ? "row" : "matrix", at / block);
        }
    }
    fg_arena_free(&arena);
    return status;
}

/* Files print quaternions to a few digits, so whoever uses one normalises it. */
static fg_status check_poses(fg_error *error, const fg_variable *variable, const double *values,
                             size_t count) {
    const size_t size = variable->size;
    for (size_t i = 0; i < count; i++) {
        const double *pose = values + i * size;
        const size_t gaps = fg_count_nan(size, pose);
        if (gaps > 0 && gaps < size) {
            return FG_FAIL(error, FG_INVALID,
                           "pose %zu of \"%s\" must be given whole, or not at all", i,
                           variable->name);
        }
        if (variable->domain == FG_POSE3 && fabs(fg_dot(4, pose + 3, pose + 3) - 1) > 1e-2) {
            return FG_FAIL(
                error, FG_INVALID,
                "pose %zu of \"%s\" must end in a quaternion [qx, qy, qz, qw] of length 1", i,
                variable->name);
        }
    }
    return FG_OK;
}

fg_status fg_check_domain(fg_context *context, const fg_variable *variable, const double *values,
                          size_t count, bool gaps) {
    fg_error *error = &context->error;
    const size_t numbers = count * variable->size;
    FG_TRY(fg_spend(context, (double)numbers));
    if (!gaps && fg_count_nan(numbers, values) > 0) {
        return FG_FAIL(error, FG_INVALID, "no value of \"%s\" may be missing here", variable->name);
    }
    if (variable->domain == FG_DISCRETE) {
        const size_t bad = fg_first_bad_state(values, numbers, variable->states);
        return bad == numbers
                   ? FG_OK
                   : FG_FAIL(error, FG_INVALID,
                             "%g (value %zu) is no state of \"%s\", which has states 0 to %zu",
                             values[bad], bad, variable->name, variable->states - 1);
    }
    const bool positive = variable->domain == FG_POSITIVE;
    const size_t bad = first_out_of_range(values, numbers, positive ? 0 : -INFINITY);
    if (bad < numbers) {
        return FG_FAIL(error, FG_INVALID, "\"%s\" must be finite%s, and number %zu is %g",
                       variable->name, positive ? " and above zero" : "", bad, values[bad]);
    }
    if (variable->domain == FG_POSE2 || variable->domain == FG_POSE3) {
        return check_poses(error, variable, values, count);
    }
    const bool in_blocks = variable->domain == FG_SIMPLEX || variable->domain == FG_COVARIANCE;
    return in_blocks ? check_blocks(context, variable, values, numbers) : FG_OK;
}
