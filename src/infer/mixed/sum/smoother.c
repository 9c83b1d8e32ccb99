/* The posterior of the open nodes is itself a list of hypotheses, each in the group of the filter's
 * hypothesis that it came through. At each stage they are shared out among the branches that were
 * merged, carried back along those as in Rauch, Tung and Striebel's smoother, and merged in turn.
 *
 * Sharing out is by cubature. So no weight is ever negative, and together the shares have exactly
 * the moments that the whole had. */
#include <math.h>
#include <string.h>

#include "infer/mixed/blend.h"
#include "infer/mixed/sum/passes.h"
#include "math/dense.h"
#include "math/mixture.h"

enum { SHAPING_HYPOTHESES = 24 };

/* A share this improbable is let go. */
static const double negligible = 1e-12;

typedef struct {
    fg_window *window;
    const fg_mixed *model;
    fg_origins origins;
    fg_hypotheses earlier; /* the posterior of the carried nodes, before it is merged */
    fg_blend *blends;      /* by the stage's node, if it is real, wanted and closed */
    double **probs;        /* likewise, if it is a switch */
    double total;
    bool gives; /* the marginals of the stage in hand */

    double *points, *point_probs; /* by point: a value, and the probability of each origin */
    double *share;                /* a mean and a covariance of the kept components */
    double *mean, *cov;           /* of x, along the branch in hand */
    double *spare;
} smoother;

static size_t size_of(const smoother *s, uint32_t node) {
    return s->model->component.network->sizes[node];
}

/* Takes a relation's own components out of x, along the rows of cov as well as its columns. */
static void gather(const smoother *s, const fg_relation *relation, double *mean, double *cov) {
    const fg_window *w = s->window;
    size_t indices[FG_MOST_OPEN_NUMBERS];
    size_t width = 0;
    for (uint32_t i = 0; i < relation->reals.count; i++) {
        for (size_t k = 0; k < size_of(s, relation->reals.nodes[i]); k++) {
            indices[width++] = w->places[relation->reals.nodes[i]] + k;
        }
    }
    for (size_t i = 0; i < width; i++) {
        mean[i] = s->mean[indices[i]];
        for (size_t j = 0; j < width; j++) {
            cov[i * width + j] = s->cov[indices[i] * w->size + indices[j]];
        }
    }
}

/* With A the rows, and W their precisions: u = W (A mean - offset), cross = W A cov, and
 * D = W - cross A' W. A row that is quite hard is given none, since no gradient is wanted of it. */
static void credit_relation(const smoother *s, const fg_relation *relation, double weight) {
    const fg_switch_case *which = fg_case_at(s->model, relation, s->window->states);
    const fg_white_rows *rows = &which->rows;
    const size_t height = rows->height;
    const size_t width = relation->width;
    double *mean = s->spare;
    double *cov = mean + width;
    double *precisions = cov + width * width;
    double *multiplier = precisions + height;
    double *cross = multiplier + height;
    double *complement = cross + height * width;
    gather(s, relation, mean, cov);
    for (size_t i = 0; i < height; i++) {
        const double noise = fg_window_noise(s->window, relation, which, i);
        const double *row = rows->matrix + i * width;
        precisions[i] = noise > 0 ? 1 / (noise * noise) : 0;
        multiplier[i] = precisions[i] * (fg_dot(width, row, mean) - rows->offset[i]);
        for (size_t j = 0; j < width; j++) {
            cross[i * width + j] = precisions[i] * fg_dot(width, row, cov + j * width);
        }
        for (size_t j = 0; j <= i; j++) {
            complement[i * height + j] = complement[j * height + i] =
                precisions[i] * ((i == j) - fg_dot(width, row, cross + j * width));
        }
    }
    fg_credit_case(s->model, relation, which, weight,
                   &(fg_linear_posterior){multiplier, complement, mean, cross});
}

/* Adds the branch in hand to all that the stage owes. */
static void credit_branch(smoother *s, double weight) {
    const fg_window *w = s->window;
    for (uint32_t i = 0; i < w->nodes.count; i++) {
        const uint32_t node = w->nodes.nodes[i];
        if (s->probs[i]) {
            s->probs[i][w->states[node]] += weight;
        } else if (s->blends[i].mean) {
            fg_blend_add(&s->blends[i], weight, s->mean + w->places[node],
                         s->cov + w->places[node] * (w->size + 1), w->size);
        }
    }
    for (const fg_window_table *table = w->tables; table < w->tables + w->table_count; table++) {
        if (table->view.counts) {
            table->view.counts[fg_window_entry(w, table)] += weight;
        }
    }
    for (size_t i = 0; i < w->relation_count; i++) {
        if (fg_wants_credit(s->model, &w->relations[i])) {
            credit_relation(s, &w->relations[i], weight);
        }
    }
    s->total += weight;
}

/* With G the regression, the covariance of x is what is left given the kept components, plus
 * G times theirs times G'. */
static fg_status carry_back(smoother *s, uint32_t branch, double weight, const double *share) {
    fg_window *w = s->window;
    const size_t kept = w->kept_size;
    FG_TRY(fg_spend(s->model->lowered.context, 3 * w->work_per_branch));
    fg_window_regress(w, branch);
    fg_window_predict(w, share, s->mean);
    fg_rooted_cov(&w->belief, NULL, w->size, s->cov);
    fg_set_product(w->size, kept, kept, w->regression, FG_AS_IS, share + kept, FG_AS_IS, s->spare);
    fg_multiply(w->size, w->size, kept, 1, s->spare, FG_AS_IS, w->regression, FG_TRANSPOSED,
                s->cov);
    credit_branch(s, weight);

    fg_hypotheses *earlier = &s->earlier;
    const uint32_t index = earlier->count++;
    earlier->items[index] =
        (fg_hypothesis){.log_weight = log(weight), .group = (uint16_t)fg_parent_of(w, branch)};
    for (size_t i = 0; i < earlier->size; i++) {
        fg_mean_of(earlier, index)[i] = s->mean[i];
        memcpy(fg_cov_of(earlier, index) + i * earlier->size, s->cov + i * w->size,
               earlier->size * sizeof(double));
    }
    return FG_OK;
}

/* The mean, and sqrt(size + 2) columns of a root to either side: in one dimension, Gauss and
 * Hermite's three points. */
static void place_points(size_t size, const double *mean, const double *cov, double *points) {
    double *above = memset(points + size, 0, size * size * sizeof *points);
    double *below = above + size * size;
    fg_find_root(size, cov, size, above);
    memcpy(points, mean, size * sizeof *points);
    const double reach = sqrt((double)size + 2);
    for (size_t c = 0; c < size; c++) {
        for (size_t i = 0; i < size; i++) {
            below[c * size + i] = mean[i] - reach * above[c * size + i];
            above[c * size + i] = mean[i] + reach * above[c * size + i];
        }
    }
}

/* Leaves the moments of one origin's share in s->share, and returns its probability. */
static double find_share(const smoother *s, size_t origin, size_t origin_count) {
    const size_t size = s->window->kept_size;
    fg_fill(size * (size + 1), 0, s->share);
    double total = 0;
    for (size_t point = 0; point <= 2 * size; point++) {
        const double weight =
            s->point_probs[point * origin_count + origin] * (point ? 0.5 : 2) / ((double)size + 2);
        if (weight > 0) {
            total += weight;
            fg_mix_moments(size, weight / total, s->points + point * size, NULL, 0, s->share,
                           s->share + size);
        }
    }
    return total;
}

static fg_status share_out(smoother *s, const fg_hypotheses *later, size_t index, double weight) {
    const uint32_t merged = later->items[index].group;
    const fg_branch_list branches = fg_origins_of(&s->origins, merged);
    if (branches.count == 1) {
        return carry_back(s, *branches.items, weight, fg_mean_of(later, index));
    }
    place_points(later->size, fg_mean_of(later, index), fg_cov_of(later, index), s->points);
    for (size_t point = 0; point <= 2 * (size_t)later->size; point++) {
        FG_TRY(fg_origins_weigh(&s->origins, merged, s->points + point * later->size,
                                s->point_probs + point * branches.count));
    }
    for (uint32_t i = 0; i < branches.count; i++) {
        const double share = weight * find_share(s, i, branches.count);
        FG_TRY(share > negligible ? carry_back(s, branches.items[i], share, s->share) : FG_OK);
    }
    return FG_OK;
}

static fg_status make_room(smoother *s, const fg_hypotheses *later, fg_arena *scratch) {
    const fg_window *w = s->window;
    size_t shares = 0;
    for (size_t i = 0; i < later->count; i++) {
        shares += fg_origins_of(&s->origins, later->items[i].group).count;
    }
    const size_t points = 2 * w->kept_size + 1;
    const size_t side = w->size + s->model->tallest + 1;
    s->earlier = fg_hypotheses_new(shares, w->parents->size, 0, scratch);
    s->blends = FG_ZEROS(scratch, fg_blend, w->nodes.count);
    s->probs = FG_ZEROS(scratch, double *, w->nodes.count);
    s->total = 0;
    s->points = FG_TAKE(scratch, double, points * w->kept_size);
    s->point_probs = FG_TAKE(scratch, double, points * w->branch_count);
    s->share = FG_TAKE(scratch, double, w->kept_size *(w->kept_size + 1));
    s->mean = FG_TAKE(scratch, double, w->size);
    s->cov = FG_TAKE(scratch, double, w->size * w->size);
    s->spare = FG_TAKE(scratch, double, side *side);
    for (uint32_t i = 0; i < w->nodes.count && scratch->status == FG_OK; i++) {
        const uint32_t node = w->nodes.nodes[i];
        if (!s->gives || !fg_window_closes(w, node) ||
            !fg_node_wanted(&s->model->component, node)) {
            continue;
        }
        if (fg_is_switch(s->model, node)) {
            s->probs[i] = FG_ZEROS(scratch, double, size_of(s, node));
        } else {
            s->blends[i] = fg_blend_new(&s->model->component, node, shares, scratch);
        }
    }
    return scratch->status;
}

static fg_status give_closed_nodes(const smoother *s) {
    const fg_node_list nodes = s->window->nodes;
    for (uint32_t i = 0; i < nodes.count; i++) {
        if (s->probs[i]) {
            fg_scale(size_of(s, nodes.nodes[i]), 1 / s->total, s->probs[i]);
            fg_give_probs(&s->model->component, nodes.nodes[i], s->probs[i]);
        }
        FG_TRY(s->blends[i].mean ? fg_blend_give(&s->blends[i]) : FG_OK);
    }
    return FG_OK;
}

/* Moments need only one Gaussian in each group. Quantiles need the shape as well. */
static fg_effort effort_for(const smoother *s) {
    const bool wants_shape = s->model->lowered.query->quantile_count > 0;
    return (fg_effort){wants_shape ? s->window->parents->count + SHAPING_HYPOTHESES : 0, 1e-4,
                       false};
}

/* Turns the posterior of the nodes that a stage keeps into that of the nodes that it was handed.
 * The first is in `scratch`, which is freed at the end; the second is left in `next`. */
static fg_status step_back(smoother *s, fg_arena *scratch, fg_arena *next,
                           fg_hypotheses *posterior) {
    const double last_total = s->total;
    FG_TRY(make_room(s, posterior, scratch));
    for (size_t i = 0; i < posterior->count; i++) {
        FG_TRY(share_out(s, posterior, i, exp(posterior->items[i].log_weight) / last_total));
    }
    FG_TRY(give_closed_nodes(s));
    fg_fate *fates = FG_TAKE(scratch, fg_fate, s->earlier.count);
    uint32_t left;
    FG_TRY(fg_choose_merges(s->model->lowered.context, &s->earlier, s->window->parents->count,
                            effort_for(s), scratch, fates, &left));
    return fg_merge(&s->earlier, fates, left, next, posterior);
}

fg_status fg_sum_smooth(fg_trail *trail, fg_arena scratch[2]) {
    fg_window *window = &trail->window;
    smoother s = {.window = window, .model = window->model, .total = 1};
    fg_hypotheses posterior = trail->legs[trail->leg_count].start;
    for (uint32_t stage = window->plan->count; stage-- > 0;) {
        fg_arena *in_hand = &scratch[stage % 2];
        s.gives = !trail->legs[stage / FG_LEG_LENGTH].is_sampled;
        FG_TRY(fg_origins_open(trail, stage, in_hand, &s.origins));
        FG_TRY(step_back(&s, in_hand, &scratch[1 - stage % 2], &posterior));
        fg_arena_free(in_hand);
    }
    return fg_mixed_pull_back(window->model, scratch);
}
