#include "infer/mixed/sum/origins.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"
#include "math/mixture.h"

enum { WORK_PER_ORIGIN = 60 };

/* Rounding, as a share of a variance and of the square of a mean. */
static const double variance_rounding = 1e-13;
static const double mean_rounding = 1e-28;

static fg_status make_room(fg_origins *o, fg_arena *scratch) {
    const size_t size = o->merged->size;
    size_t most = 0;
    for (uint32_t merged = 0; merged < o->merged->count; merged++) {
        most = fg_max_size(most, fg_origins_of(o, merged).count);
    }
    o->is_ready = FG_ZEROS(scratch, bool, o->merged->count);
    o->whitenings = FG_TAKE(scratch, double, o->merged->count *size *size);
    o->floors = FG_TAKE(scratch, double, o->merged->count *size);
    o->children = fg_hypotheses_new(o->window->branch_count, size, 0, scratch);
    o->probs = FG_TAKE(scratch, double, most);
    o->shares = FG_TAKE(scratch, double, most *size *(size + 1));
    o->hindsight = fg_hindsight_new(size, scratch);
    o->point_probs = FG_TAKE(scratch, double, most *(2 * size + 1));
    o->point_means = FG_TAKE(scratch, double, most *(2 * size + 1) * size);
    o->belief = (fg_rooted){.size = size,
                            .count = size,
                            .mean = FG_ZEROS(scratch, double, size),
                            .columns = FG_TAKE(scratch, double, size *size),
                            .gain = FG_TAKE(scratch, double, size),
                            .seen = FG_TAKE(scratch, double, size)};
    return scratch->status;
}

fg_status fg_origins_open(fg_trail *trail, uint32_t stage, fg_arena *scratch, fg_origins *origins) {
    fg_window *window = &trail->window;
    const uint32_t step = stage % FG_LEG_LENGTH;
    const fg_walk *walk;
    FG_TRY(fg_trail_recall(trail, stage / FG_LEG_LENGTH, &walk));
    FG_TRY(fg_window_enter(window, stage, &walk->entering[step], scratch));
    *origins = (fg_origins){.window = window, .merged = &walk->entering[step + 1]};
    FG_TRY(fg_buckets_fill(scratch, walk->fates[step], window->branch_count, origins->merged->count,
                           &origins->branches));
    return make_room(origins, scratch);
}

static fg_status get_ready(fg_origins *o, uint32_t merged) {
    const size_t size = o->merged->size;
    double *floors = o->floors + merged * size;
    double *whitening = o->whitenings + merged * size * size;
    double *root = o->belief.columns;
    for (size_t i = 0; i < size; i++) {
        const double mean = fg_mean_of(o->merged, merged)[i];
        const double floor = variance_rounding * fg_cov_of(o->merged, merged)[i * (size + 1)] +
                             mean_rounding * mean * mean;
        floors[i] = floor > 0 ? floor : 1;
    }
    fg_floored_root(o->merged, merged, floors, root);
    fg_identity(size, whitening);
    fg_solve_lower(size, root, FG_AS_IS, size, whitening);
    const fg_branch_list branches = fg_origins_of(o, merged);
    for (uint32_t i = 0; i < branches.count; i++) {
        FG_TRY(fg_window_branch(o->window, branches.items[i], &o->children));
        double *cov = fg_cov_of(&o->children, branches.items[i]);
        fg_fill(size * size, 0, root);
        fg_find_root(size, cov, size, root);
        memcpy(cov, root, size * size * sizeof *root);
    }
    o->is_ready[merged] = true;
    return FG_OK;
}

/* Gives one origin the readings. That leaves its covariance in the belief, and for each point its
 * mean, less the merged one, and the logarithm of its weight. */
static void take_readings(fg_origins *o, uint32_t merged, size_t origin) {
    const fg_hindsight *h = &o->hindsight;
    const size_t size = h->size;
    const uint32_t branch = fg_origins_of(o, merged).items[origin];
    double *logs = o->point_probs + origin * h->point_count;
    double *means = o->point_means + origin * h->point_count * size;
    memcpy(o->belief.columns, fg_cov_of(&o->children, branch), size * size * sizeof(double));
    for (size_t point = 0; point < h->point_count; point++) {
        logs[point] = o->children.items[branch].log_weight;
        for (size_t i = 0; i < size; i++) {
            means[point * size + i] =
                fg_mean_of(&o->children, branch)[i] - fg_mean_of(o->merged, merged)[i];
        }
    }
    for (size_t k = 0; k < size; k++) {
        const double *row = h->rows + k * size;
        const double variance = fg_rooted_absorb(&o->belief, row, 0, h->noises[k]).variance;
        const double log_variance = log(variance);
        for (size_t point = 0; point < h->point_count; point++) {
            double *mean = means + point * size;
            const double error = h->values[point * size + k] - fg_dot(size, row, mean);
            logs[point] -= 0.5 * (log_variance + error * error / variance);
            fg_axpy(size, error, o->belief.gain, mean);
        }
    }
}

/* Turns the logarithms at one point into shares of its weight. */
static void weigh_origins(const fg_origins *o, size_t count, size_t point) {
    const size_t stride = o->hindsight.point_count;
    double *probs = o->point_probs + point;
    double most = -INFINITY;
    for (size_t at = 0; at < count * stride; at += stride) {
        most = probs[at] > most ? probs[at] : most;
    }
    double total = 0;
    for (size_t at = 0; at < count * stride; at += stride) {
        total += probs[at] = exp(probs[at] - most);
    }
    const double scale = o->hindsight.weights[point] / total;
    for (size_t at = 0; at < count * stride; at += stride) {
        probs[at] *= scale;
    }
}

/* An origin's share has the covariance that the readings left. Adds that of its points' means. */
static void gather_points(const fg_origins *o, uint32_t merged, size_t origin) {
    const size_t size = o->merged->size;
    const size_t first = origin * o->hindsight.point_count;
    double *share = fg_share_of(o, origin);
    double *left = memcpy(o->belief.columns, share + size, size * size * sizeof *share);
    fg_fill(size, 0, share);
    double total = 0;
    for (size_t point = first; point < first + o->hindsight.point_count; point++) {
        const double weight = o->point_probs[point];
        if (weight > 0) {
            total += weight;
            fg_mix_moments(size, weight / total, o->point_means + point * size, left, size, share,
                           share + size);
        }
    }
    fg_axpy(size, 1, fg_mean_of(o->merged, merged), share);
    o->probs[origin] = total;
}

fg_status fg_origins_share_out(fg_origins *o, uint32_t merged, const double *posterior) {
    const size_t size = o->merged->size;
    const size_t count = fg_origins_of(o, merged).count;
    if (count == 1) {
        *o->probs = 1;
        memcpy(o->shares, posterior, size * (size + 1) * sizeof *posterior);
        return FG_OK;
    }
    FG_TRY(fg_spend(o->window->model->lowered.context,
                    (double)((count + 4) * (WORK_PER_ORIGIN + 6 * size * size * size))));
    FG_TRY(o->is_ready[merged] ? FG_OK : get_ready(o, merged));
    fg_hindsight_find(&o->hindsight, fg_mean_of(o->merged, merged),
                      o->whitenings + merged * size * size, o->floors + merged * size, posterior);
    for (size_t origin = 0; origin < count; origin++) {
        take_readings(o, merged, origin);
        fg_rooted_cov(&o->belief, NULL, size, fg_share_of(o, origin) + size);
    }
    for (size_t point = 0; point < o->hindsight.point_count; point++) {
        weigh_origins(o, count, point);
    }
    for (size_t origin = 0; origin < count; origin++) {
        gather_points(o, merged, origin);
    }
    return FG_OK;
}
