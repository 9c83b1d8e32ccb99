/* Small dense matrices, row-major and packed. Plain loops, for set-up work and general paths; hot
 * loops have kernels of their own. Nothing here allocates. */
#ifndef FG_MATH_DENSE_H
#define FG_MATH_DENSE_H

#include <stdbool.h>
#include <stddef.h>

#define FG_LOG_TWO_PI 1.8378770664093454836

double fg_dot(size_t n, const double *x, const double *y);

/* y += scale x */
void fg_axpy(size_t n, double scale, const double *x, double *y);

void fg_fill(size_t n, double value, double *x);
void fg_scale(size_t n, double scale, double *x);
double fg_sum(size_t n, const double *x);
double fg_largest_magnitude(size_t n, const double *x);
size_t fg_count_nan(size_t n, const double *x);
void fg_identity(size_t n, double *a);
void fg_transpose(size_t n, const double *a, double *transposed);

/* c (m x n) += scale op(a) op(b), where op(a) is m x k and op(b) is k x n. */
typedef enum { FG_AS_IS, FG_TRANSPOSED } fg_orientation;
void fg_multiply(size_t m, size_t n, size_t k, double scale, const double *a, fg_orientation a_is,
                 const double *b, fg_orientation b_is, double *c);

/* c = op(a) op(b) */
void fg_set_product(size_t m, size_t n, size_t k, const double *a, fg_orientation a_is,
                    const double *b, fg_orientation b_is, double *c);

/* Overwrites a with the lower triangular L for which a = L L'. False unless positive definite. */
bool fg_cholesky(size_t n, double *a);

/* Whether mirrored entries differ by at most `slack`, as a correlation. */
bool fg_is_symmetric(size_t n, const double *a, double slack);

/* log det L, which is half of log det(L L'). */
double fg_log_diagonal(size_t n, const double *lower);

/* b (n x columns) becomes inverse(L) b, or inverse(L') b. */
void fg_solve_lower(size_t n, const double *lower, fg_orientation lower_is, size_t columns,
                    double *b);

/* b becomes inverse(L L') b. */
void fg_solve_factored(size_t n, const double *lower, size_t columns, double *b);

/* The inverse of L L'. */
void fg_cholesky_inverse(size_t n, const double *lower, double *inverse);

/* The same, from a matrix that it leaves alone; its factor is left in `lower`. Returns the
 * logarithm of its determinant, or NaN unless it is positive definite. `inverse` may be NULL. */
double fg_invert(size_t n, const double *matrix, double *lower, double *inverse);

/* Noise of covariance S, which may be singular, seen through an invertible n x n transform T:
 * T S T' = diag(1, ..., 1, 0, ..., 0), with `rank` ones. So the first rows of T r are standard
 * normal, the others are exactly zero, and N(r; 0, S) is exp(log_det) times their densities. */
typedef struct {
    size_t rank;
    double log_det; /* log |det T| */
} fg_whitening;

/* Rank is judged on the correlations, so units do not matter. `scratch` holds n x n numbers. False
 * if S is not positive semidefinite. */
bool fg_whiten(size_t n, const double *cov, double *transform, double *scratch,
               fg_whitening *whitening);

#endif
