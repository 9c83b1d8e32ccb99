/* Each kernel takes its range in runs that stay in the first cache while every column passes. */
#include <math.h>

#include "base/memory.h"
#include "infer/bp/shaping/extrapolation.h"

enum { RUN = 512 };

/* A smaller number in the last plane stays, as the rounding of the others would swamp it. */
static const double least_implied = 1e-6;

static void measure_run(const fg_history *history, const double *x, size_t at, size_t count,
                        fg_overlaps *overlaps) {
    const double *start = history->start + at;
    float *newest_d = history->d[history->newest] + at;
    float *newest_u = history->u[history->newest] + at;
    double f[RUN];
    double new_d[RUN];
    double new_u[RUN];
    double f_f = 0;
#pragma omp simd reduction(+ : f_f)
    for (size_t i = 0; i < count; i++) {
        f[i] = x[at + i] - start[i];
        f_f += f[i] * f[i];
        newest_u[i] += (float)f[i];
        newest_d[i] += (float)f[i];
        new_d[i] = newest_d[i];
        new_u[i] = newest_u[i];
    }
    overlaps->f_f += f_f;
    for (int j = 0; j < history->columns; j++) {
        const float *d = history->d[j] + at;
        const float *u = history->u[j] + at;
        double d_f = 0;
        double u_f = 0;
        double d_new_d = 0;
        double d_new_u = 0;
        double u_new_d = 0;
#pragma omp simd reduction(+ : d_f, u_f, d_new_d, d_new_u, u_new_d)
        for (size_t i = 0; i < count; i++) {
            d_f += d[i] * f[i];
            u_f += u[i] * f[i];
            d_new_d += d[i] * new_d[i];
            d_new_u += d[i] * new_u[i];
            u_new_d += u[i] * new_d[i];
        }
        overlaps->d_f[j] += d_f;
        overlaps->u_f[j] += u_f;
        overlaps->d_new_d[j] += d_new_d;
        overlaps->d_new_u[j] += d_new_u;
        overlaps->u_new_d[j] += u_new_d;
    }
}

static void measure(const fg_history *history, const double *x, size_t first, size_t end,
                    fg_overlaps *overlaps) {
    for (size_t at = first; at < end; at += RUN) {
        for (size_t plane = 0; plane < history->followed; plane++) {
            measure_run(history, x, plane * history->shape.width + at, fg_min_size(RUN, end - at),
                        overlaps);
        }
    }
}

static void find_leap(const fg_history *history, const double *weights, size_t at, size_t count,
                      float *whole) {
    memset(whole, 0, count * sizeof *whole);
    for (int j = 0; weights && j < history->columns; j++) {
        const float *u = history->u[j] + at;
        const float weight = (float)weights[j];
#pragma omp simd
        for (size_t i = 0; i < count; i++) {
            whole[i] -= weight * u[i];
        }
    }
}

FG_INLINE double allowed(bool positive, double now, double step) {
    const double least = positive ? -now / 2 : -INFINITY;
    return step < least ? least : step;
}

static void leap_run(const fg_history *history, const double *weights, int next, size_t first,
                     size_t count, double *x) {
    const fg_iterate_shape shape = history->shape;
    double others[RUN] = {0}; /* the sum of the steps in the planes so far */
    size_t at = first;
    for (size_t plane = 0; plane < history->followed; plane++, at += shape.width) {
        float whole[RUN];
        find_leap(history, weights, at, count, whole);
        double *start = history->start + at;
        float *next_d = history->d[next] + at;
        float *next_u = history->u[next] + at;
#pragma omp simd
        for (size_t i = 0; i < count; i++) {
            const double now = x[at + i];
            const double step = allowed(shape.positive, now, shape.shares[first + i] * whole[i]);
            next_d[i] = (float)(start[i] - now);
            next_u[i] = (float)step;
            x[at + i] = start[i] = now + step;
            others[i] += step;
        }
    }
    if (weights && shape.planes > 1) {
#pragma omp simd
        for (size_t i = 0; i < count; i++) {
            const double now = x[at + i];
            x[at + i] += now > least_implied ? allowed(shape.positive, now, -others[i]) : 0;
        }
    }
}

static void leap(const fg_history *history, const double *weights, int next, size_t first,
                 size_t end, double *x) {
    for (size_t at = first; at < end; at += RUN) {
        leap_run(history, weights, next, at, fg_min_size(RUN, end - at), x);
    }
}

const fg_extrapolation_kernels FG_KERNELS(fg_extrapolation) = {measure, leap};
