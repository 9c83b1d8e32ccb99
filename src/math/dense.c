#include "math/dense.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* A correlation matrix's pivot, per row of the matrix, at or below which it is rounding error. */
static const double null_pivot = 4 * DBL_EPSILON;

/* How far from zero what is left at that point may be, before the matrix counts as indefinite. */
static const double null_remainder = 1e-11;

/* Long ones keep several sums, so that no addition waits for the last. */
double fg_dot(size_t n, const double *x, const double *y) {
    enum { LANES = 8 };
    double sum = 0;
    size_t i = 0;
    if (n >= (size_t)2 * LANES) {
        double sums[LANES] = {0};
        for (; i + LANES <= n; i += LANES) {
#pragma GCC unroll 8
            for (size_t lane = 0; lane < LANES; lane++) {
                sums[lane] += x[i + lane] * y[i + lane];
            }
        }
        sum = fg_sum(LANES, sums);
    }
    for (; i < n; i++) {
        sum += x[i] * y[i];
    }
    return sum;
}

void fg_axpy(size_t n, double scale, const double *x, double *y) {
#pragma omp simd
    for (size_t i = 0; i < n; i++) {
        y[i] += scale * x[i];
    }
}

void fg_fill(size_t n, double value, double *x) {
#pragma omp simd
    for (size_t i = 0; i < n; i++) {
        x[i] = value;
    }
}

void fg_scale(size_t n, double scale, double *x) {
#pragma omp simd
    for (size_t i = 0; i < n; i++) {
        x[i] *= scale;
    }
}

double fg_sum(size_t n, const double *x) {
    enum { LANES = 16 };
    double sum = 0;
    size_t i = 0;
    if (n >= LANES) {
        double sums[LANES] = {0};
        for (; i + LANES <= n; i += LANES) {
#pragma GCC unroll 16
            for (size_t lane = 0; lane < LANES; lane++) {
                sums[lane] += x[i + lane];
            }
        }
#pragma GCC unroll 16
        for (size_t lane = 0; lane < LANES; lane++) {
            sum += sums[lane];
        }
    }
    for (; i < n; i++) {
        sum += x[i];
    }
    return sum;
}

double fg_largest_magnitude(size_t n, const double *x) {
    double largest = 0;
    for (size_t i = 0; i < n; i++) {
        largest = fabs(x[i]) > largest ? fabs(x[i]) : largest;
    }
    return largest;
}

/* Most arrays have none, which their sum shows several times sooner than a count. */
size_t fg_count_nan(size_t n, const double *x) {
    if (n == 0 || !(isnan(x[0]) || isnan(fg_sum(n, x)))) {
        return 0;
    }
    double count = 0;
#pragma omp simd reduction(+ : count) simdlen(16)
    for (size_t i = 0; i < n; i++) {
        count += x[i] != x[i] ? 1.0 : 0.0;
    }
    return (size_t)count;
}

void fg_identity(size_t n, double *a) {
    fg_fill(n * n, 0, a);
    for (size_t i = 0; i < n; i++) {
        a[i * n + i] = 1;
    }
}

void fg_transpose(size_t n, const double *a, double *transposed) {
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            transposed[j * n + i] = a[i * n + j];
        }
    }
}

void fg_multiply(size_t m, size_t n, size_t k, double scale, const double *a, fg_orientation a_is,
                 const double *b, fg_orientation b_is, double *c) {
    const size_t a_row = a_is == FG_AS_IS ? k : 1;
    const size_t a_column = a_is == FG_AS_IS ? 1 : m;
    const size_t b_row = b_is == FG_AS_IS ? n : 1;
    const size_t b_column = b_is == FG_AS_IS ? 1 : k;
    enum { LONG_ROW = 16 }; /* is quicker to add up from whole rows of b */
    for (size_t i = 0; i < m; i++) {
        if (b_is == FG_AS_IS && n >= LONG_ROW) {
            for (size_t l = 0; l < k; l++) {
                fg_axpy(n, scale * a[i * a_row + l * a_column], b + l * n, c + i * n);
            }
            continue;
        }
        for (size_t j = 0; j < n; j++) {
            double sum = 0;
            for (size_t l = 0; l < k; l++) {
                sum += a[i * a_row + l * a_column] * b[l * b_row + j * b_column];
            }
            c[i * n + j] += scale * sum;
        }
    }
}

void fg_set_product(size_t m, size_t n, size_t k, const double *a, fg_orientation a_is,
                    const double *b, fg_orientation b_is, double *c) {
    fg_fill(m * n, 0, c);
    fg_multiply(m, n, k, 1, a, a_is, b, b_is, c);
}

bool fg_cholesky(size_t n, double *a) {
    for (size_t i = 0; i < n; i++) {
        double *row = a + i * n;
        for (size_t j = 0; j < i; j++) {
            row[j] = (row[j] - fg_dot(j, row, a + j * n)) / a[j * n + j];
        }
        const double pivot = row[i] - fg_dot(i, row, row);
        if (!(pivot > 0)) {
            return false;
        }
        row[i] = sqrt(pivot);
        fg_fill(n - i - 1, 0, row + i + 1);
    }
    return true;
}

bool fg_is_symmetric(size_t n, const double *a, double slack) {
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            const double scale = sqrt(fabs(a[i * n + i])) * sqrt(fabs(a[j * n + j]));
            if (!(fabs(a[i * n + j] - a[j * n + i]) <= slack * scale)) {
                return false;
            }
        }
    }
    return true;
}

double fg_log_diagonal(size_t n, const double *lower) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) {
        sum += log(lower[i * (n + 1)]);
    }
    return sum;
}

void fg_solve_lower(size_t n, const double *lower, fg_orientation lower_is, size_t columns,
                    double *b) {
    const bool forward = lower_is == FG_AS_IS;
    for (size_t done = 0; done < n; done++) {
        const size_t i = forward ? done : n - 1 - done;
        for (size_t step = 0; step < done; step++) {
            const size_t j = forward ? step : n - 1 - step;
            const double entry = forward ? lower[i * n + j] : lower[j * n + i];
            fg_axpy(columns, -entry, b + j * columns, b + i * columns);
        }
        fg_scale(columns, 1 / lower[i * n + i], b + i * columns);
    }
}

void fg_solve_factored(size_t n, const double *lower, size_t columns, double *b) {
    fg_solve_lower(n, lower, FG_AS_IS, columns, b);
    fg_solve_lower(n, lower, FG_TRANSPOSED, columns, b);
}

void fg_cholesky_inverse(size_t n, const double *lower, double *inverse) {
    fg_identity(n, inverse);
    fg_solve_factored(n, lower, n, inverse);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            inverse[j * n + i] = inverse[i * n + j];
        }
    }
}

double fg_invert(size_t n, const double *matrix, double *lower, double *inverse) {
    if (!fg_cholesky(n, memcpy(lower, matrix, n * n * sizeof *lower))) {
        return NAN;
    }
    if (inverse) {
        fg_cholesky_inverse(n, lower, inverse);
    }
    return 2 * fg_log_diagonal(n, lower);
}

static void swap(size_t count, size_t stride, double *x, double *y) {
    for (size_t i = 0; i < count * stride; i += stride) {
        const double kept = x[i];
        x[i] = y[i];
        y[i] = kept;
    }
}

/* Starts T as the scaling that turns S into correlations, C = T S T'. */
static bool correlate(size_t n, const double *cov, double *transform, double *correlation,
                      double *log_det) {
    fg_identity(n, transform);
    for (size_t i = 0; i < n; i++) {
        const double variance = cov[i * n + i];
        if (!(variance >= 0 && isfinite(variance))) {
            return false;
        }
        if (variance > 0) {
            transform[i * n + i] = 1 / sqrt(variance);
            *log_det -= 0.5 * log(variance);
        }
    }
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            if (cov[i * n + i] == 0 && cov[i * n + j] != 0) {
                return false;
            }
            correlation[i * n + j] = cov[i * n + j] * transform[i * n + i] * transform[j * n + j];
        }
    }
    return true;
}

/* Symmetric elimination with diagonal pivoting, each row operation applied to T as well. */
bool fg_whiten(size_t n, const double *cov, double *transform, double *scratch,
               fg_whitening *whitening) {
    double *c = scratch;
    *whitening = (fg_whitening){0};
    if (!correlate(n, cov, transform, c, &whitening->log_det)) {
        return false;
    }
    size_t k = 0;
    for (; k < n; k++) {
        size_t best = k;
        for (size_t i = k + 1; i < n; i++) {
            best = c[i * n + i] > c[best * n + best] + null_pivot ? i : best;
        }
        const double pivot = c[best * n + best];
        if (!(pivot > null_pivot * (double)n)) {
            break;
        }
        swap(n, 1, c + k * n, c + best * n);
        swap(n, n, c + k, c + best);
        swap(n, 1, transform + k * n, transform + best * n);
        for (size_t i = k + 1; i < n; i++) {
            const double share = c[i * n + k] / pivot;
            if (share != 0) {
                fg_axpy(n - k, -share, c + k * n + k, c + i * n + k);
                fg_axpy(n, -share, transform + k * n, transform + i * n);
            }
        }
        fg_scale(n, 1 / sqrt(pivot), transform + k * n);
        whitening->log_det -= 0.5 * log(pivot);
    }
    whitening->rank = k;
    for (size_t i = k; i < n; i++) {
        for (size_t j = k; j < n; j++) {
            if (!(fabs(c[i * n + j]) <= null_remainder)) {
                return false;
            }
        }
    }
    return true;
}
