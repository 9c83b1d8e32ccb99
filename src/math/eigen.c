#include "math/eigen.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "math/dense.h"

enum { MOST_SWEEPS = 50 }; /* convergence is quadratic, and ten are seldom needed */

static void rotate(size_t n, size_t stride, double cosine, double sine, double *x, double *y) {
    for (size_t i = 0; i < n * stride; i += stride) {
        const double old = x[i];
        x[i] = cosine * old - sine * y[i];
        y[i] = sine * old + cosine * y[i];
    }
}

/* False if the entry is as good as zero already. */
static bool annul(size_t n, size_t p, size_t q, double *a, double *vectors) {
    const double entry = a[p * n + q];
    if (!(fabs(entry) > DBL_EPSILON * (fabs(a[p * n + p]) + fabs(a[q * n + q])))) {
        return false;
    }
    const double ratio = (a[q * n + q] - a[p * n + p]) / (2 * entry);
    const double tangent = copysign(1, ratio) / (fabs(ratio) + sqrt(1 + ratio * ratio));
    const double cosine = 1 / sqrt(1 + tangent * tangent);
    rotate(n, 1, cosine, tangent * cosine, a + p * n, a + q * n);
    rotate(n, n, cosine, tangent * cosine, a + p, a + q);
    rotate(n, 1, cosine, tangent * cosine, vectors + p * n, vectors + q * n);
    a[p * n + q] = a[q * n + p] = 0;
    return true;
}

void fg_diagonalise(size_t n, double *a, double *vectors) {
    fg_identity(n, vectors);
    bool moved = true;
    for (int sweep = 0; sweep < MOST_SWEEPS && moved; sweep++) {
        moved = false;
        for (size_t p = 0; p < n; p++) {
            for (size_t q = p + 1; q < n; q++) {
                moved |= annul(n, p, q, a, vectors);
            }
        }
    }
}

void fg_raise_eigenvalues(size_t n, double least, double *a, double *values, double *vectors) {
    memcpy(values, a, n * n * sizeof *a);
    for (size_t i = 0; i < n; i++) {
        values[i * n + i] -= least;
    }
    if (fg_cholesky(n, values)) {
        return;
    }
    fg_diagonalise(n, memcpy(values, a, n * n * sizeof *a), vectors);
    for (size_t i = 0; i < n; i++) {
        const double *vector = vectors + i * n;
        fg_multiply(n, n, 1, fmax(least - values[i * n + i], 0), vector, FG_AS_IS, vector, FG_AS_IS,
                    a);
    }
}
