#include "factors/mixture_kernel.h"

#include "base/memory.h"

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

/* One component, for the SPAN rows from `row` on. */
FG_INLINE void find_span(const fg_residuals *of, size_t i, size_t row, fg_vector *span) {
    const double *coefficients = of->coefficients + i * of->width;
    EACH_IN_GROUP(v) {
        span[v] =
            fg_load(of->children + i * FG_STRIP + row + v * FG_WIDTH) + coefficients[of->width - 1];
    }
    combine(of->width - 1, coefficients, of->regressors + row, span);
}

FG_INLINE void find_strip(const fg_residuals *of, size_t i, double *strip) {
    for (size_t row = 0; row < FG_STRIP; row += SPAN) {
        fg_vector span[GROUP];
        find_span(of, i, row, span);
        EACH_IN_GROUP(v) {
            fg_store(strip + row + v * FG_WIDTH, span[v]);
        }
    }
}

static void residuals(const fg_residuals *of, double *strips) {
    for (size_t i = 0; i < of->height; i++) {
        find_strip(of, i, strips + i * FG_STRIP);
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

static void score_diagonal(const fg_residuals *of, const double *lower, double constant,
                           double *out) {
    for (size_t row = 0; row < FG_STRIP; row += SPAN) {
        fg_vector squares[GROUP] = {0};
        for (size_t i = 0; i < of->height; i++) {
            fg_vector span[GROUP];
            find_span(of, i, row, span);
            EACH_IN_GROUP(v) {
                const fg_vector white = lower[i * of->height + i] * span[v];
                squares[v] += white * white;
            }
        }
        EACH_IN_GROUP(v) {
            fg_store(out + row + v * FG_WIDTH, constant - 0.5 * squares[v]);
        }
    }
}

FG_INLINE void weigh(const double *weights, const double *strip, fg_vector *weighted) {
#pragma GCC unroll 8
    for (size_t v = 0; v < FG_STRIP / FG_WIDTH; v++) {
        weighted[v] = fg_load(weights + v * FG_WIDTH) * fg_load(strip + v * FG_WIDTH);
    }
}

FG_INLINE double dot(const fg_vector *weighted, const double *strip) {
    fg_vector sums[GROUP] = {0};
    for (size_t first = 0; first < FG_STRIP / FG_WIDTH; first += GROUP) {
        EACH_IN_GROUP(v) {
            sums[v] += weighted[first + v] * fg_load(strip + (first + v) * FG_WIDTH);
        }
    }
    return fg_sum_across(((sums[0] + sums[1]) + (sums[2] + sums[3])) +
                         ((sums[4] + sums[5]) + (sums[6] + sums[7])));
}

/* The dot products of two weighted strips with a few others, which share their loads. */
enum { TILE = GROUP / 2 };

FG_INLINE void dot_tile(fg_vector weighted[2][FG_STRIP / FG_WIDTH], const double *strips,
                        const size_t columns[TILE], double dots[GROUP]) {
    fg_vector sums[GROUP] = {0};
#pragma GCC unroll 2
    for (size_t at = 0; at < FG_STRIP / FG_WIDTH; at++) {
        EACH_IN_GROUP(v) {
            sums[v] +=
                weighted[v % 2][at] * fg_load(strips + columns[v / 2] * FG_STRIP + at * FG_WIDTH);
        }
    }
    EACH_IN_GROUP(v) {
        dots[v] = fg_sum_across(sums[v]);
    }
}

/* Rows go in pairs. A tile that runs past the last row or column repeats it. */
static void moments(size_t height, size_t width, const double *weights, const double *strips,
                    double *sums) {
    for (size_t i = 0; i < height; i += 2) {
        const size_t end = fg_min_size(i + 2, height), count = end + width;
        fg_vector weighted[2][FG_STRIP / FG_WIDTH];
        weigh(weights, strips + i * FG_STRIP, weighted[0]);
        weigh(weights, strips + (end - 1) * FG_STRIP, weighted[1]);
        for (size_t first = 0; first < count; first += TILE) {
            size_t columns[TILE];
            for (size_t k = 0; k < TILE; k++) {
                const size_t j = fg_min_size(first + k, count - 1);
                columns[k] = j < end ? j : j - end + height;
            }
            double dots[GROUP];
            dot_tile(weighted, strips, columns, dots);
            for (size_t k = 0; k < fg_min_size(TILE, count - first); k++) {
                for (size_t row = i; row < end; row++) {
                    sums[row * (height + width) + columns[k]] += dots[2 * k + row - i];
                }
            }
        }
    }
}

static void moments_diagonal(const fg_residuals *of, const double *weights, double *sums) {
    for (size_t i = 0; i < of->height; i++, sums += of->height + of->width) {
        _Alignas(fg_vector) double strip[FG_STRIP];
        fg_vector weighted[FG_STRIP / FG_WIDTH];
        find_strip(of, i, strip);
        weigh(weights, strip, weighted);
        sums[i] += dot(weighted, strip);
        for (size_t j = 0; j < of->width; j++) {
            sums[of->height + j] += dot(weighted, of->regressors + j * FG_STRIP);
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

const fg_mixture_kernels FG_KERNELS(fg_mixture) = {residuals,        score, moments, score_diagonal,
                                                   moments_diagonal, sift};
