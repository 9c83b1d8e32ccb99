/* Which branch a merged hypothesis came from, given a value: its weight times its density there. */
#include <math.h>
#include <string.h>

#include "infer/mixed/sum/passes.h"
#include "math/dense.h"

/* Of a branch, as a share of the merged hypothesis's: so even a point has a density. */
static const double least_variance = 1e-8;

fg_status fg_origins_open(fg_trail *trail, uint32_t stage, fg_arena *scratch, fg_origins *origins) {
    fg_window *window = &trail->window;
    const uint32_t step = stage % FG_LEG_LENGTH;
    const fg_walk *walk;
    FG_TRY(fg_trail_recall(trail, stage / FG_LEG_LENGTH, &walk));
    FG_TRY(fg_window_enter(window, stage, &walk->entering[step], scratch));
    const fg_hypotheses *merged = &walk->entering[step + 1];
    const size_t size = merged->size;
    *origins = (fg_origins){.window = window,
                            .merged = merged,
                            .children = fg_hypotheses_new(window->branch_count, size, 0, scratch),
                            .is_weighed = FG_ZEROS(scratch, bool, merged->count),
                            .spare = FG_TAKE(scratch, double, size *(size + 1))};
    return fg_buckets_fill(scratch, walk->fates[step], window->branch_count, merged->count,
                           &origins->branches);
}

static fg_status find_densities(fg_origins *o, uint32_t merged) {
    const size_t size = o->merged->size;
    double *floors = o->spare;
    double *lower = floors + size;
    for (size_t i = 0; i < size; i++) {
        floors[i] = least_variance * fg_cov_of(o->merged, merged)[i * (size + 1)];
    }
    const fg_branch_list branches = fg_origins_of(o, merged);
    for (const uint32_t *branch = branches.items; branch < branches.items + branches.count;
         branch++) {
        FG_TRY(fg_window_branch(o->window, *branch, &o->children));
        fg_floored_root(&o->children, *branch, floors, lower);
        memcpy(fg_cov_of(&o->children, *branch), lower, size * size * sizeof *lower);
        o->children.items[*branch].log_weight -= fg_log_diagonal(size, lower);
    }
    o->is_weighed[merged] = true;
    return FG_OK;
}

static double log_density(const fg_origins *o, uint32_t branch, const double *kept) {
    const size_t size = o->merged->size;
    const double *lower = fg_cov_of(&o->children, branch);
    double *white = o->spare;
    double misfit = 0;
    for (size_t i = 0; i < size; i++) {
        double rest = kept[i] - fg_mean_of(&o->children, branch)[i];
        for (size_t j = 0; j < i; j++) {
            rest -= lower[i * size + j] * white[j];
        }
        white[i] = rest / lower[i * (size + 1)];
        misfit += white[i] * white[i];
    }
    return o->children.items[branch].log_weight - 0.5 * misfit;
}

fg_status fg_origins_weigh(fg_origins *o, uint32_t merged, const double *kept, double *probs) {
    const fg_branch_list branches = fg_origins_of(o, merged);
    if (branches.count == 1) {
        *probs = 1;
        return FG_OK;
    }
    FG_TRY(o->is_weighed[merged] ? FG_OK : find_densities(o, merged));
    double most = -INFINITY;
    for (uint32_t i = 0; i < branches.count; i++) {
        probs[i] = log_density(o, branches.items[i], kept);
        most = probs[i] > most ? probs[i] : most;
    }
    double total = 0;
    for (uint32_t i = 0; i < branches.count; i++) {
        total += probs[i] = exp(probs[i] - most);
    }
    fg_scale(branches.count, 1 / total, probs);
    return FG_OK;
}
