#include "factors/mixture_kernel.h"

/* Weights below this add nothing to any sum, and their products would be slow subnormal numbers. */
static const double negligible = 1e-150;

/* Vectors that are worked on together, to hide the latency of their sums. */
enum { GROUP = 8, SPAN = GROUP * FG_WIDTH };

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name */
#define EACH_IN_GROUP(v) _Pragma("GCC unroll 8") for (size_t v = 0; v < GROUP; v++)

/* sums += the combination of `count` strips, from their row `strips` on */
FG_INLINE void combine(size_t count, const double *coefficients, const double *strips,
                       fg_vector *sums) {
    for (size_t j = 0; j < count; j++) {
        const fg_vector coefficient = fg_splat(coefficients[j]);
        EACH_IN_GROUP(v) {
            sums[v] += coefficient * fg_load(strips + j * FG_STRIP + v * FG_WIDTH);
        }
    }
}

static void residuals(size_t height, size_t width, const double *coefficients,
                      const double *children, const double *regressors, double *out) {
    for (size_t i = 0; i < height; i++) {
        const double constant = coefficients[i * width + width - 1];
        for (size_t row = 0; row < FG_STRIP; row += SPAN) {
            fg_vector sums[GROUP];
            EACH_IN_GROUP(v) {
                sums[v] = fg_load(children + i * FG_STRIP + row + v * FG_WIDTH) + constant;
            }
            combine(width - 1, coefficients + i * width, regressors + row, sums);
            EACH_IN_GROUP(v) {
                fg_store(out + i * FG_STRIP + row + v * FG_WIDTH, sums[v]);
            }
        }
    }
}

static void score(size_t height, const double *lower, double constant, const double *strips,
                  double *out) {
    for (size_t row = 0; row < FG_STRIP; row += SPAN) {
        fg_vector squares[GROUP] = {0};
        for (size_t i = 0; i < height; i++) {
            fg_vector white[GROUP] = {0};
            combine(i + 1, lower + i * height, strips + row, white);
            EACH_IN_GROUP(v) {
                squares[v] += white[v] * white[v];
            }
        }
        EACH_IN_GROUP(v) {
            fg_store(out + row + v * FG_WIDTH, constant - 0.5 * squares[v]);
        }
    }
}

FG_INLINE double dot(const fg_vector *weighted, const double *strip) {
    fg_vector sums[4] = {0};
#pragma GCC unroll 16
    for (size_t v = 0; v < FG_STRIP / FG_WIDTH; v++) {
        sums[v % 4] += weighted[v] * fg_load(strip + v * FG_WIDTH);
    }
    return fg_sum_across((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static void moments(size_t height, size_t width, const double *weights, const double *strips,
                    double *sums) {
    for (size_t i = 0; i < height; i++, sums += height + width) {
        fg_vector weighted[FG_STRIP / FG_WIDTH];
#pragma GCC unroll 16
        for (size_t v = 0; v < FG_STRIP / FG_WIDTH; v++) {
            weighted[v] =
                fg_load(weights + v * FG_WIDTH) * fg_load(strips + i * FG_STRIP + v * FG_WIDTH);
        }
        for (size_t j = 0; j < height + width; j = j == i ? height : j + 1) {
            sums[j] += dot(weighted, strips + j * FG_STRIP);
        }
    }
}

static double sift(const double *complete, double *weights) {
    fg_vector total = fg_splat(0);
    for (size_t row = 0; row < FG_STRIP; row += FG_WIDTH) {
        const fg_vector given = fg_load(weights + row);
        const fg_vector kept =
            fg_select(given > negligible, given, fg_splat(0)) * fg_load(complete + row);
        fg_store(weights + row, kept);
        total += kept;
    }
    return fg_sum_across(total);
}

const fg_mixture_kernels FG_KERNELS(fg_mixture) = {residuals, score, moments, sift};
