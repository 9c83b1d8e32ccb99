#include "infer/ep/lookahead.h"

#include <math.h>

#include "infer/ep/bundler.h"
#include "math/dense.h"

static const double least_crowding = 8;

/* Of a precision. A line is no guide to a larger change, nor is the old covariance after one. */
static const double most_change = 0.5;

/* The group's arrays, from a chunk's first row on. One bundle has all its rows, in order. */
typedef struct {
    const double *beliefs, *sites, *leans;
    double *proposed;
} chunk_rows;

static chunk_rows rows_of(const fg_chunk *chunk) {
    const fg_site_group *group = fg_site_group_of(chunk->bundle);
    const size_t at = 2 * chunk->first;
    return (chunk_rows){group->rows.beliefs + at, group->rows.sites + at, group->leans + at,
                        group->proposed + at};
}

/* The new sites' slopes at the means, less the old ones'. The second sum is of the changes in
 * the sites' shares of their beliefs' precisions, which themselves sum to the width or less. */
static void add_pulls(const fg_chunk *chunk, const void *user) {
    const chunk_rows r = rows_of(chunk);
    double pulls[FG_CHUNK_ROWS];
    double changes = 0;
    (void)user;
    for (size_t i = 0, at = 0; i < chunk->count; i++, at += 2) {
        const double change = r.proposed[at + 1] - r.sites[at + 1];
        pulls[i] = r.proposed[at] - r.sites[at] - change * r.beliefs[at];
        changes += fabs(change) * r.beliefs[at + 1];
    }
    chunk->bundler->sums[chunk->part][fg_stride_of(chunk->bundle)] += changes;
    fg_add_chunk_rows(chunk, pulls);
}

/* The third derivative of log f is the lean over the variance. */
static void correct_sites(const fg_chunk *chunk, const void *shift) {
    const fg_bundle *bundle = chunk->bundle;
    const chunk_rows r = rows_of(chunk);
    double moves[FG_CHUNK_ROWS];
    chunk->bundler->tall->dots(chunk->count, bundle->width, fg_chunk_matrix(chunk),
                               (fg_rows){shift, 0}, moves);
    for (size_t i = 0, at = 0; i < chunk->count; i++, at += 2) {
        const double most = most_change * (r.proposed[at + 1] < r.sites[at + 1] ? r.proposed[at + 1]
                                                                                : r.sites[at + 1]);
        const double wanted =
            r.beliefs[at + 1] > 0 ? -r.leans[at] * moves[i] / r.beliefs[at + 1] : 0;
        const double below = wanted < most ? wanted : most;
        const double change = below > -most ? below : -most;
        r.proposed[at] += change * (r.beliefs[at] + moves[i] / 2);
        r.proposed[at + 1] += change;
    }
}

/* The bundle of all the sites that move, if there is one and it suits. */
static const fg_bundle *find_bundle(const fg_ep_model *model) {
    for (const fg_site_group *g = model->groups; g < model->groups + model->group_count; g++) {
        if (!fg_is_predictive(g) && g->bundle_count == 1 &&
            g->bundles->count == model->site_count && g->rows.size == 1 &&
            !fg_has_robust_sites(g) && fg_crowding(model) >= least_crowding) {
            return g->bundles;
        }
    }
    return NULL;
}

/* The bundler still has the H with H + H' = cov, from which the rows had their beliefs. */
fg_status fg_ep_look_ahead(const fg_ep_model *model) {
    const fg_bundle *bundle = find_bundle(model);
    if (!bundle) {
        return FG_OK;
    }
    const fg_bundler *bundler = model->bundler;
    const fg_rows half = {bundler->squares[0], fg_stride_of(bundle)};
    const double *pull = bundler->sums[0];
    double *shift = bundler->diagonal;
    FG_TRY(fg_sum_chunks(bundler, bundle, FG_LINEAR_WORK, add_pulls, NULL));
    if (!(pull[half.stride] < most_change * bundle->width)) {
        return FG_OK;
    }
    bundler->tall->dots(bundle->width, bundle->width, half, (fg_rows){pull, 0}, shift);
    bundler->tall->add_rows(bundle->width, bundle->width, pull, half, shift);
    return fg_for_chunks(bundler, bundle, FG_LINEAR_WORK, correct_sites, shift);
}
