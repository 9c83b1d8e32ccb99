/* Each kernel takes its range in runs that stay in the first cache while every column passes. */
#include "base/memory.h"
#include "infer/bp/extrapolation.h"

enum { RUN = 512 };

#define EACH(i, count) for (size_t i = 0; (i) < (count); (i)++)

static void measure_run(const fg_history *history, const double *x, size_t at, size_t count,
                        fg_overlaps *overlaps) {
    const double *start = history->start + at;
    float *newest_d = history->d[history->newest] + at;
    float *newest_u = history->u[history->newest] + at;
    double f[RUN];
    double newest[RUN];
    double f_f = 0;
#pragma omp simd reduction(+ : f_f)
    EACH(i, count) {
        f[i] = x[at + i] - start[i];
        f_f += f[i] * f[i];
        newest_u[i] += (float)f[i];
        newest_d[i] += (float)f[i];
        newest[i] = newest_d[i];
    }
    overlaps->f_f += f_f;
    for (int j = 0; j < history->columns; j++) {
        const float *d = history->d[j] + at;
        const float *u = history->u[j] + at;
        double d_f = 0;
        double u_f = 0;
        double d_newest = 0;
#pragma omp simd reduction(+ : d_f, u_f, d_newest)
        EACH(i, count) {
            d_f += d[i] * f[i];
            u_f += u[i] * f[i];
            d_newest += d[i] * newest[i];
        }
        overlaps->d_f[j] += d_f;
        overlaps->u_f[j] += u_f;
        overlaps->d_newest[j] += d_newest;
    }
}

static void measure(const fg_history *history, const double *x, size_t first, size_t end,
                    fg_overlaps *overlaps) {
    for (size_t at = first; at < end; at += RUN) {
        measure_run(history, x, at, fg_min_size(RUN, end - at), overlaps);
    }
}

static void leap_run(const fg_history *history, const double *weights, int next, size_t at,
                     size_t count, double *x) {
    float whole[RUN] = {0};
    for (int j = 0; weights && j < history->columns; j++) {
        const float *u = history->u[j] + at;
        const float weight = (float)weights[j];
#pragma omp simd
        EACH(i, count) {
            whole[i] -= weight * u[i];
        }
    }
    const float *shares = history->shares + at;
    const bool positive = history->positive;
    double *start = history->start + at;
    float *next_d = history->d[next] + at;
    float *next_u = history->u[next] + at;
#pragma omp simd
    EACH(i, count) {
        const double now = x[at + i];
        const double wanted = shares[i] * whole[i];
        const double taken = positive && wanted < -now / 2 ? -now / 2 : wanted;
        next_d[i] = (float)(start[i] - now);
        next_u[i] = (float)taken;
        x[at + i] = start[i] = now + taken;
    }
}

static void leap(const fg_history *history, const double *weights, int next, size_t first,
                 size_t end, double *x) {
    for (size_t at = first; at < end; at += RUN) {
        leap_run(history, weights, next, at, fg_min_size(RUN, end - at), x);
    }
}

const fg_extrapolation_kernels FG_KERNELS(fg_extrapolation) = {measure, leap};
