/* Bundles: sites that read the same nodes, as the rows of a regression do. Each bundle is one term
 * of the sparse system, and its rows are worked through in dense blocks.
 *
 * A bundle with more equations than unknowns is condensed to as many, from the sum of its sites'
 * precisions. Where that sum would lose digits, as it does on uncentred data, the bundle first
 * changes its basis to one in which it does not. */
#ifndef FG_INFER_EP_BUNDLE_H
#define FG_INFER_EP_BUNDLE_H

#include "infer/gaussian/system.h"

/* What the bundles of one slice share. The arrays are by row, in the lengths of site.h. */
typedef struct {
    size_t size; /* of s */
    double *offsets, *sites, *beliefs;
} fg_site_rows;

/* Row rows[i] has s = (its `size` rows of matrix) basis x + its offset. */
typedef struct {
    const fg_site_rows *shared;
    const uint32_t *rows;
    uint32_t count, width;
    double *matrix;
    double *basis;     /* width x width; NULL for the identity */
    double *condensed; /* width x (width + 1), or NULL: equations in x, and their offsets */
} fg_bundle;

static inline bool fg_is_condensed(const fg_bundle *bundle) {
    return bundle->count > 1 && bundle->count * bundle->shared->size > bundle->width;
}

/* The number of its equations. */
static inline size_t fg_bundle_height(const fg_bundle *bundle) {
    return fg_is_condensed(bundle) ? bundle->width : bundle->count * bundle->shared->size;
}

static inline double *fg_bundle_matrix(const fg_bundle *bundle, size_t i) {
    return bundle->matrix + i * bundle->shared->size * bundle->width;
}

/* Scratch for the functions below, which keep changes of basis in the same arena. */
typedef struct fg_bundler fg_bundler;
fg_status fg_bundler_new(fg_context *context, size_t count, const fg_bundle *bundles,
                         fg_arena *arena, fg_bundler **bundler);

/* After the sites of a condensed bundle have changed. Clears *is_proper if their sum is indefinite.
 */
fg_status fg_condense(fg_bundler *bundler, fg_bundle *bundle, bool *is_proper);

/* As fg_source_of_rows reads them. */
void fg_read_bundle(const fg_bundle *bundle, fg_equations *equations);

/* Sets the rows' beliefs, from the mean and covariance of x. */
fg_status fg_note_beliefs(fg_bundler *bundler, const fg_bundle *bundle, const double *mean,
                          const double *cov);

/* After that: the sum of the squares of the equations' errors at that mean. NaN if rounding swamps
 * it. */
double fg_bundle_misfit(const fg_bundle *bundle, const double *mean);

/* Passes on Cov(s, x), which is size x width, for each row. */
typedef void fg_cross_taker(void *user, const fg_bundle *bundle, size_t row, const double *cross);
fg_status fg_visit_crosses(fg_bundler *bundler, const fg_bundle *bundle, const double *cov,
                           fg_cross_taker *take, void *user);

/* Sums over the rows, for each number of x. They last until the bundler's next use. */
typedef struct {
    const double *slope;            /* of the pulls that the leans are */
    const double *thirds, *squares; /* the third cumulants that rows give it, and their squares */
} fg_lean_sums;

/* `leans` are by row, as in site.h. */
fg_status fg_sum_leans(fg_bundler *bundler, const fg_bundle *bundle, const double *cov,
                       const double *leans, fg_lean_sums *sums);

#endif
