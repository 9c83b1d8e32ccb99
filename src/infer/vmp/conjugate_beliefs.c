/* A parameter's belief in its variable's own terms: moments, quantiles and draws. */
#include <math.h>
#include <string.h>

#include "factors/family_laws.h"
#include "infer/terms/given.h"
#include "infer/vmp/conjugate.h"
#include "math/dense.h"
#include "math/gamma.h"

enum { WORK_PER_QUANTILE = 3000 };

/* The least sum of concentrations that a widened proportion is left with. */
static const double least_total = 1;

/* A gamma is a Wishart of side 1, with 2a degrees and the scale inverse(2B); an inverse has 2B. */
static void find_moments(const fg_conjugate *c, const double *natural, double *scratch,
                         double *mean, double *cov, size_t stride) {
    const size_t n = c->side;
    if (c->family == FG_IS_DIRICHLET) {
        fg_laws[FG_FAMILY_DIRICHLET].moments(&(fg_law_point){.n = n, .a = natural}, mean, cov,
                                             stride);
        return;
    }
    if (c->family == FG_IS_BETA) {
        fg_laws[FG_FAMILY_BETA].moments(&(fg_law_point){.a = natural + 1, .b = natural}, mean, cov,
                                        stride);
        return;
    }
    const bool inverted = fg_is_inverted(c->family);
    const double degrees = 2 * natural[0];
    double *scale = memcpy(scratch, natural + 1, n * n * sizeof *scale);
    if (!inverted) {
        fg_invert(n, natural + 1, scratch + n * n, scale);
    }
    fg_scale(n * n, inverted ? 2 : 0.5, scale);
    fg_laws[inverted ? FG_FAMILY_INVERSE_WISHART : FG_FAMILY_WISHART].moments(
        &(fg_law_point){.n = n, .a = &degrees, .b = scale}, mean, cov, stride);
}

/* For a scale, the change of B that does as much to E[P] as this change of a block. */
static void find_stretch(size_t n, const double *natural, const double *change, double *stretch) {
    for (size_t i = 0; i < n * n; i++) {
        stretch[i] = change[1 + i] - natural[1 + i] * change[0] / natural[0];
    }
}

/* What a small change of a block does to its mean; nothing, if that does not exist. */
static void find_shift(const fg_conjugate *c, const double *natural, const double *change,
                       const double *mean, double *scratch, double *shift) {
    const size_t n = c->side;
    if (fg_is_proportions(c->family)) {
        const double total = fg_sum(n, natural);
        const double growth = fg_sum(n, change);
        for (size_t i = 0; i < fg_block_width(c); i++) {
            shift[i] = (change[i + (c->family == FG_IS_BETA)] - mean[i] * growth) / total;
        }
        return;
    }
    find_stretch(n, natural, change, scratch);
    fg_fill(n * n, 0, shift);
    if (fg_is_inverted(c->family)) {
        fg_axpy(n * n, isfinite(*mean) ? *mean / natural[1] : 0, scratch, shift);
        return;
    }
    fg_set_product(n, n, n, mean, FG_AS_IS, scratch, FG_AS_IS, scratch + n * n);
    fg_multiply(n, n, n, -1 / natural[0], scratch + n * n, FG_AS_IS, mean, FG_AS_IS, shift);
}

/* Of a block's i-th component, in the family that has its mean and `widened` times its variance.
 * Those off a matrix's diagonal have no closed form, and are NaN. */
static double find_quantile(const fg_conjugate *c, size_t at, size_t i, double total,
                            double widened, double p) {
    const double *natural = c->natural + at;
    const size_t n = c->side;
    if (fg_is_proportions(c->family)) {
        const double own = natural[i + (c->family == FG_IS_BETA)];
        const double share =
            widened == 1 ? 1 : fmax((total + 1) / widened - 1, fmin(total, least_total)) / total;
        return total > own ? fg_beta_quantile(share * own, share * (total - own), p) : 1;
    }
    if (i % (n + 1) != 0) {
        return NAN;
    }
    if (!fg_is_inverted(c->family)) {
        const double shape = natural[0] / widened;
        return c->expected[at + 1 + i] / shape * fg_gamma_quantile(shape, p, false);
    }
    const double shape = natural[0] - (double)(n - 1) / 2;
    const double wider = widened == 1 ? shape : 2 + (shape - 2) / widened;
    return natural[1 + i] * (widened == 1 ? 1 : (wider - 1) / (shape - 1)) /
           fg_gamma_quantile(wider, p, true);
}

/* `variances` are those of the belief itself. */
static fg_status give_quantiles(const fg_problem *problem, const fg_conjugate *c,
                                const double *variances, const fg_given_marginal *given) {
    const fg_query *query = problem->query;
    const size_t length = fg_block_length(c);
    const size_t width = fg_block_width(c);
    double *out = given->quantiles;
    for (size_t block = 0; block < c->blocks; block++) {
        const double total = fg_sum(length, c->natural + block * length);
        for (size_t i = 0, j = block * width; i < width; i++, j++) {
            const double ratio = given->cov[j * (given->size + 1)] / variances[j];
            FG_TRY(fg_spend(problem->context, WORK_PER_QUANTILE * (double)query->quantile_count));
            for (size_t q = 0; q < query->quantile_count; q++) {
                *out++ = find_quantile(c, block * length, i, total, ratio > 0 ? ratio : 1,
                                       query->quantiles[q]);
            }
        }
    }
    return FG_OK;
}

fg_status fg_conjugate_give(const fg_component *component, const fg_conjugate *c,
                            fg_widening widening, fg_arena *arena) {
    const fg_problem *problem = component->problem;
    fg_given_marginal given;
    if (!fg_find_given(component, c->node, &given)) {
        return FG_OK;
    }
    const size_t length = fg_block_length(c);
    const size_t width = fg_block_width(c);
    const size_t size = given.size;
    double *variances = FG_TAKE(arena, double, 2 * (size + length));
    FG_TRY(arena->status);
    double *shift = variances + size;
    double *scratch = shift + size;
    FG_TRY(fg_spend(problem->context, (double)size * (50 + (double)size)));
    fg_fill(size * size, 0, given.cov);
    for (size_t block = 0; block < c->blocks; block++) {
        find_moments(c, c->natural + block * length, scratch, given.mean + block * width,
                     given.cov + block * width * (size + 1), size);
    }
    for (size_t i = 0; i < size; i++) {
        variances[i] = given.cov[i * (size + 1)];
    }
    for (size_t k = 0; k < widening.count; k++) {
        FG_TRY(fg_spend(problem->context, (double)size * (10 + (double)size)));
        for (size_t block = 0; block < c->blocks; block++) {
            find_shift(c, c->natural + block * length, fg_row(widening.changes, k) + block * length,
                       given.mean + block * width, scratch, shift + block * width);
        }
        fg_widen_given(&given, widening.gains[k], shift);
    }
    return given.quantiles ? give_quantiles(problem, c, variances, &given) : FG_OK;
}

static void draw_proportions(size_t n, const double *natural, fg_random *random, double *values) {
    double largest = -INFINITY;
    for (size_t i = 0; i < n; i++) {
        values[i] = fg_random_log_gamma(random, natural[i]);
        largest = fmax(largest, values[i]);
    }
    double total = 0;
    for (size_t i = 0; i < n; i++) {
        values[i] = exp(values[i] - largest);
        total += values[i];
    }
    fg_scale(n, 1 / total, values);
}

/* Bartlett's decomposition: with B = L L' and a random triangle A, P = R R' for R = inverse(L') A,
 * and inverse(P) = R' R for R = inverse(A) L'. */
static void draw_scale(const fg_conjugate *c, const double *natural, fg_random *random,
                       double *scratch, double *values) {
    const size_t n = c->side;
    double *lower = memcpy(scratch, natural + 1, n * n * sizeof *lower);
    double *triangle = lower + n * n;
    double *root = triangle + n * n;
    fg_cholesky(n, lower);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            triangle[i * n + j] = j < i ? M_SQRT1_2 * fg_random_normal(random) : 0;
            root[i * n + j] = j < i ? 0 : lower[j * n + i];
        }
        triangle[i * n + i] = exp(fg_random_log_gamma(random, natural[0] - (double)i / 2) / 2);
    }
    fg_fill(n * n, 0, values);
    if (fg_is_inverted(c->family)) {
        fg_solve_lower(n, triangle, FG_AS_IS, n, root);
        fg_multiply(n, n, n, 1, root, FG_TRANSPOSED, root, FG_AS_IS, values);
    } else {
        fg_solve_lower(n, lower, FG_TRANSPOSED, n, triangle);
        fg_multiply(n, n, n, 1, triangle, FG_AS_IS, triangle, FG_TRANSPOSED, values);
    }
}

/* Follows a change, however long, along a curve that keeps the block proper and as concentrated:
 * proportions and single numbers move by factors, and B becomes G' inverse(B) G for G = B + half
 * its stretch. */
static const double *follow_change(const fg_conjugate *c, const double *natural,
                                   const double *change, double *scratch, double *moved) {
    const size_t n = c->side;
    if (fg_is_proportions(c->family)) {
        for (size_t i = 0; i < n; i++) {
            moved[i] = natural[i] * exp(change[i] / (1 + natural[i]));
        }
        fg_scale(n, fg_sum(n, natural) / fg_sum(n, moved), moved);
        return moved;
    }
    double *half = scratch + n * n;
    moved[0] = natural[0];
    find_stretch(n, natural, change, half);
    if (n == 1) {
        moved[1] = natural[1] * exp(*half / natural[1]);
        return moved;
    }
    for (size_t i = 0; i < n * n; i++) {
        half[i] = natural[1 + i] + half[i] / 2;
    }
    fg_cholesky(n, memcpy(scratch, natural + 1, n * n * sizeof *scratch));
    fg_solve_lower(n, scratch, FG_AS_IS, n, half);
    fg_set_product(n, n, n, half, FG_TRANSPOSED, half, FG_AS_IS, moved + 1);
    return moved;
}

void fg_conjugate_draw(const fg_conjugate *c, const double *change, fg_random *random,
                       double *scratch, double *values) {
    const size_t length = fg_block_length(c);
    for (size_t block = 0; block < c->blocks; block++) {
        const double *natural = c->natural + block * length;
        if (change) {
            natural =
                follow_change(c, natural, change + block * length, scratch, scratch + 3 * length);
        }
        double *out = values + block * fg_block_width(c);
        if (c->family == FG_IS_BETA) {
            draw_proportions(2, natural, random, scratch);
            *out = scratch[1];
        } else if (c->family == FG_IS_DIRICHLET) {
            draw_proportions(c->side, natural, random, out);
        } else {
            draw_scale(c, natural, random, scratch, out);
        }
    }
}
