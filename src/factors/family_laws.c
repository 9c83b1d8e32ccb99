#include "factors/family_laws.h"

#include <string.h>

#include "math/tails.h"

const char *const fg_family_names[FG_FAMILY_COUNT + 1] = {
    [FG_FAMILY_GAMMA] = "gamma",
    [FG_FAMILY_INVERSE_GAMMA] = "inverse_gamma",
    [FG_FAMILY_LOG_NORMAL] = "log_normal",
    [FG_FAMILY_HALF_NORMAL] = "half_normal",
    [FG_FAMILY_HALF_CAUCHY] = "half_cauchy",
    [FG_FAMILY_BETA] = "beta",
    [FG_FAMILY_UNIFORM] = "uniform",
    [FG_FAMILY_DIRICHLET] = "dirichlet",
    [FG_FAMILY_WISHART] = "wishart",
    [FG_FAMILY_INVERSE_WISHART] = "inverse_wishart",
};

/* Of one number */

static void set_slopes(double *const *slopes, double d_x, double d_a, double d_b) {
    *slopes[0] = d_x;
    *slopes[1] = d_a;
    *slopes[2] = d_b;
}

/* The derivative of fg_x_log_y with respect to y. */
static double ratio(double x, double y) {
    return x == 0 ? 0 : x / y;
}

static double gamma_density(const fg_law_point *at, double *const *slopes) {
    const double x = *at->x;
    const double shape = *at->a;
    const double rate = *at->b;
    if (slopes) {
        set_slopes(slopes, ratio(shape - 1, x) - rate, log(rate * x) - fg_digamma(shape),
                   shape / rate - x);
    }
    return x < 0 ? NAN
                 : shape * log(rate) + fg_x_log_y(shape - 1, x) - rate * x - fg_log_gamma(shape);
}

static void gamma_moments(const fg_law_point *at, double *mean, double *cov, size_t stride) {
    (void)stride;
    *mean = *at->a / *at->b;
    *cov = *mean / *at->b;
}

static double inverse_gamma_density(const fg_law_point *at, double *const *slopes) {
    const double x = *at->x;
    const double shape = *at->a;
    const double scale = *at->b;
    if (slopes) {
        set_slopes(slopes, (scale / x - shape - 1) / x, log(scale / x) - fg_digamma(shape),
                   shape / scale - 1 / x);
    }
    return shape * log(scale) - (shape + 1) * log(x) - scale / x - fg_log_gamma(shape);
}

static void inverse_gamma_moments(const fg_law_point *at, double *mean, double *cov,
                                  size_t stride) {
    (void)stride;
    const double shape = *at->a;
    *mean = shape > 1 ? *at->b / (shape - 1) : INFINITY;
    *cov = shape > 2 ? *mean * *mean / (shape - 2) : INFINITY;
}

static double log_normal_density(const fg_law_point *at, double *const *slopes) {
    const double x = *at->x;
    const double scale = *at->b;
    const double z = (log(x) - *at->a) / scale;
    if (slopes) {
        set_slopes(slopes, -(z / scale + 1) / x, z / scale, (z * z - 1) / scale);
    }
    return -0.5 * (z * z + FG_LOG_TWO_PI) - log(scale) - log(x);
}

static void log_normal_moments(const fg_law_point *at, double *mean, double *cov, size_t stride) {
    (void)stride;
    const double variance = *at->b * *at->b;
    *mean = exp(*at->a + variance / 2);
    *cov = *mean * *mean * expm1(variance);
}

static double half_normal_density(const fg_law_point *at, double *const *slopes) {
    const double scale = *at->a;
    const double z = *at->x / scale;
    if (slopes) {
        set_slopes(slopes, -z / scale, (z * z - 1) / scale, 0);
    }
    return z < 0 ? NAN : M_LN2 - 0.5 * (z * z + FG_LOG_TWO_PI) - log(scale);
}

static void half_normal_moments(const fg_law_point *at, double *mean, double *cov, size_t stride) {
    (void)stride;
    *mean = *at->a * sqrt(M_2_PI);
    *cov = *at->a * *at->a * (1 - M_2_PI);
}

static double half_cauchy_density(const fg_law_point *at, double *const *slopes) {
    const double scale = *at->a;
    const double z = *at->x / scale;
    if (slopes) {
        const double pull = 2 * z / (1 + z * z);
        set_slopes(slopes, -pull / scale, (z * pull - 1) / scale, 0);
    }
    return z < 0 ? NAN : log(M_2_PI / scale) - log1p(z * z);
}

static void half_cauchy_moments(const fg_law_point *at, double *mean, double *cov, size_t stride) {
    (void)at;
    (void)stride;
    *mean = *cov = INFINITY;
}

static double beta_density(const fg_law_point *at, double *const *slopes) {
    const double x = *at->x;
    const double alpha = *at->a;
    const double beta = *at->b;
    if (slopes) {
        const double both = fg_digamma(alpha + beta);
        set_slopes(slopes, ratio(alpha - 1, x) - ratio(beta - 1, 1 - x),
                   log(x) + both - fg_digamma(alpha), log1p(-x) + both - fg_digamma(beta));
    }
    return x < 0 || x > 1
               ? NAN
               : fg_x_log_y(alpha - 1, x) + fg_x_log_y(beta - 1, 1 - x) +
                     fg_log_gamma(alpha + beta) - fg_log_gamma(alpha) - fg_log_gamma(beta);
}

static void beta_moments(const fg_law_point *at, double *mean, double *cov, size_t stride) {
    (void)stride;
    const double total = *at->a + *at->b;
    *mean = *at->a / total;
    *cov = *mean * (*at->b / total) / (total + 1);
}

static double uniform_density(const fg_law_point *at, double *const *slopes) {
    const double width = *at->b - *at->a;
    if (slopes) {
        set_slopes(slopes, 0, 1 / width, -1 / width);
    }
    return *at->x < *at->a || *at->x > *at->b ? NAN : -log(width);
}

static void uniform_moments(const fg_law_point *at, double *mean, double *cov, size_t stride) {
    (void)stride;
    const double width = *at->b - *at->a;
    *mean = *at->a + width / 2;
    *cov = width * width / 12;
}

static const char *uniform_fault(const fg_law_point *at) {
    return *at->a < *at->b ? NULL : "must be above `low`";
}

/* Of a simplex: the density of all its components but one */

static double dirichlet_density(const fg_law_point *at, double *const *slopes) {
    const double total = fg_sum(at->n, at->a);
    double sum = fg_log_gamma(total);
    for (size_t i = 0; i < at->n; i++) {
        sum += at->x[i] < 0 ? NAN : fg_x_log_y(at->a[i] - 1, at->x[i]) - fg_log_gamma(at->a[i]);
        if (slopes) {
            slopes[0][i] = ratio(at->a[i] - 1, at->x[i]);
            slopes[1][i] = log(at->x[i]) + fg_digamma(total) - fg_digamma(at->a[i]);
        }
    }
    return sum;
}

static void dirichlet_moments(const fg_law_point *at, double *mean, double *cov, size_t stride) {
    const double total = fg_sum(at->n, at->a);
    for (size_t i = 0; i < at->n; i++) {
        mean[i] = at->a[i] / total;
        for (size_t j = 0; j < at->n; j++) {
            cov[i * stride + j] = mean[i] * ((i == j) - at->a[j] / total) / (total + 1);
        }
    }
}

/* Of a matrix: the density of its lower triangle */

/* With v degrees, (P, Q) = (x, scale) for the Wishart, and (scale, x) for its inverse, log f is
 *     v/2 log(|P| / |2 Q|) - tr(inverse(Q) P) / 2 - (n + 1)/2 log|x| - log Gamma_n(v / 2). */
static double matrix_density(const fg_law_point *at, bool inverted, double *const *slopes) {
    const size_t n = at->n;
    const double side = (double)n;
    const double half = *at->a / 2;
    const double *p = inverted ? at->b : at->x;
    double *p_inverse = at->scratch + n * n;
    double *q_inverse = p_inverse + n * n;
    const double log_p = fg_invert(n, p, at->scratch, p_inverse);
    const double log_q = fg_invert(n, inverted ? at->x : at->b, at->scratch, q_inverse);
    const double log_ratio = log_p - log_q - side * M_LN2;
    if (isnan(log_ratio)) {
        return NAN;
    }
    if (slopes) {
        double *d_p = slopes[inverted ? 2 : 0];
        double *d_q = slopes[inverted ? 0 : 2];
        for (size_t i = 0; i < n * n; i++) {
            d_p[i] = half * p_inverse[i] - q_inverse[i] / 2;
            d_q[i] = -half * q_inverse[i];
            at->scratch[i] = 0;
        }
        fg_multiply(n, n, n, 1, q_inverse, FG_AS_IS, p, FG_AS_IS, at->scratch);
        fg_multiply(n, n, n, 0.5, at->scratch, FG_AS_IS, q_inverse, FG_AS_IS, d_q);
        fg_axpy(n * n, -(side + 1) / 2, inverted ? q_inverse : p_inverse, slopes[0]);
        *slopes[1] = (log_ratio - fg_multidigamma(n, half)) / 2;
    }
    return half * log_ratio - fg_dot(n * n, q_inverse, p) / 2 -
           (side + 1) / 2 * (inverted ? log_q : log_p) - fg_log_multigamma(n, half);
}

static double wishart_density(const fg_law_point *at, double *const *slopes) {
    return matrix_density(at, false, slopes);
}

static double inverse_wishart_density(const fg_law_point *at, double *const *slopes) {
    return matrix_density(at, true, slopes);
}

/* With S the scale, Cov(x_ij, x_kl) = straight S_ij S_kl + crossed (S_ik S_jl + S_il S_jk). */
static void matrix_cov(const fg_law_point *at, double straight, double crossed, double *cov,
                       size_t stride) {
    const size_t n = at->n;
    const double *s = at->b;
    for (size_t ij = 0; ij < n * n; ij++) {
        const double *row_i = s + ij / n * n;
        const double *row_j = s + ij % n * n;
        for (size_t kl = 0; kl < n * n; kl++) {
            const double cross = row_i[kl / n] * row_j[kl % n] + row_i[kl % n] * row_j[kl / n];
            cov[ij * stride + kl] =
                isinf(crossed) ? INFINITY : straight * s[ij] * s[kl] + crossed * cross;
        }
    }
}

static void wishart_moments(const fg_law_point *at, double *mean, double *cov, size_t stride) {
    for (size_t i = 0; i < at->n * at->n; i++) {
        mean[i] = *at->a * at->b[i];
    }
    matrix_cov(at, 0, *at->a, cov, stride);
}

static void inverse_wishart_moments(const fg_law_point *at, double *mean, double *cov,
                                    size_t stride) {
    const double spare = *at->a - (double)at->n - 1;
    for (size_t i = 0; i < at->n * at->n; i++) {
        mean[i] = spare > 0 ? at->b[i] / spare : INFINITY;
    }
    const double crossed = spare > 2 ? 1 / ((spare + 1) * spare * (spare - 2)) : INFINITY;
    matrix_cov(at, 2 * crossed / spare, crossed, cov, stride);
}

static const char *matrix_fault(const fg_law_point *at) {
    const size_t n = at->n;
    if (!fg_is_symmetric(n, at->b, 1e-5)) {
        return "must be symmetric";
    }
    memcpy(at->scratch, at->b, n * n * sizeof *at->b);
    if (!fg_cholesky(n, at->scratch)) {
        return "must be positive definite";
    }
    return *at->a > (double)n - 1 ? NULL : "needs `degrees` above its number of rows less 1";
}

#define NUMBER(channel, range)                                                                     \
    { channel, FG_EXTENT_NUMBER, range }
#define POSITIVE(channel) NUMBER(channel, FG_ABOVE_ZERO)
#define MATRIX(channel)                                                                            \
    { channel, FG_EXTENT_MATRIX, FG_ANY_NUMBER }
#define SCALAR NUMBER(0, FG_ANY_NUMBER)

const fg_law fg_laws[FG_FAMILY_COUNT] = {
    [FG_FAMILY_GAMMA] = {{SCALAR, POSITIVE(FG_PRIOR_SHAPE), POSITIVE(FG_PRIOR_RATE)},
                         gamma_density,
                         gamma_moments,
                         NULL},
    [FG_FAMILY_INVERSE_GAMMA] = {{SCALAR, POSITIVE(FG_PRIOR_SHAPE), POSITIVE(FG_PRIOR_SCALE)},
                                 inverse_gamma_density,
                                 inverse_gamma_moments,
                                 NULL},
    [FG_FAMILY_LOG_NORMAL] = {{SCALAR, NUMBER(FG_PRIOR_LOCATION, FG_ANY_NUMBER),
                               POSITIVE(FG_PRIOR_SCALE)},
                              log_normal_density,
                              log_normal_moments,
                              NULL},
    [FG_FAMILY_HALF_NORMAL] = {{SCALAR, POSITIVE(FG_PRIOR_SCALE)},
                               half_normal_density,
                               half_normal_moments,
                               NULL},
    [FG_FAMILY_HALF_CAUCHY] = {{SCALAR, POSITIVE(FG_PRIOR_SCALE)},
                               half_cauchy_density,
                               half_cauchy_moments,
                               NULL},
    [FG_FAMILY_BETA] = {{SCALAR, POSITIVE(FG_PRIOR_ALPHA), POSITIVE(FG_PRIOR_BETA)},
                        beta_density,
                        beta_moments,
                        NULL},
    [FG_FAMILY_UNIFORM] = {{SCALAR, NUMBER(FG_PRIOR_LOW, FG_ANY_NUMBER),
                            NUMBER(FG_PRIOR_HIGH, FG_ANY_NUMBER)},
                           uniform_density,
                           uniform_moments,
                           uniform_fault},
    [FG_FAMILY_DIRICHLET] = {{{0, FG_EXTENT_VECTOR, FG_ANY_NUMBER},
                              {FG_PRIOR_CONCENTRATION, FG_EXTENT_VECTOR, FG_ABOVE_ZERO}},
                             dirichlet_density,
                             dirichlet_moments,
                             NULL},
    [FG_FAMILY_WISHART] = {{MATRIX(0), POSITIVE(FG_PRIOR_DEGREES), MATRIX(FG_PRIOR_SCALE)},
                           wishart_density,
                           wishart_moments,
                           matrix_fault},
    [FG_FAMILY_INVERSE_WISHART] = {{MATRIX(0), POSITIVE(FG_PRIOR_DEGREES), MATRIX(FG_PRIOR_SCALE)},
                                   inverse_wishart_density,
                                   inverse_wishart_moments,
                                   matrix_fault},
};
