/* The posterior of the open nodes is itself a list of hypotheses, each in the group of the filter's
 * hypothesis that it came through. At each stage they are shared out among the branches that were
 * merged, carried back along those as in Rauch, Tung and Striebel's smoother, and merged in turn.
 */
#include <math.h>

#include "infer/mixed/blend.h"
#include "infer/mixed/sum/origins.h"
#include "infer/mixed/sum/passes.h"
#include "math/dense.h"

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
        mean[i] = w->smoothed[indices[i]];
        for (size_t j = 0; j < width; j++) {
            cov[i * width + j] = w->smoothed[(1 + indices[i]) * w->size + indices[j]];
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
            const double *mean = w->smoothed + w->places[node];
            fg_blend_add(&s->blends[i], weight, mean, mean + (1 + w->places[node]) * w->size,
                         w->size);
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

static fg_status carry_back(smoother *s, uint32_t branch, double weight, const double *share) {
    fg_window *w = s->window;
    FG_TRY(fg_spend(s->model->lowered.context, 3 * w->work_per_branch));
    const uint32_t index = s->earlier.count++;
    s->earlier.items[index] =
        (fg_hypothesis){.log_weight = log(weight), .group = (uint16_t)fg_parent_of(w, branch)};
    fg_window_regress(w, branch);
    fg_window_carry_back(w, share, fg_mean_of(&s->earlier, index));
    credit_branch(s, weight);
    return FG_OK;
}

static fg_status share_out(smoother *s, const fg_hypotheses *later, size_t index, double weight) {
    const uint32_t merged = later->items[index].group;
    const fg_branch_list branches = fg_origins_of(&s->origins, merged);
    FG_TRY(fg_origins_share_out(&s->origins, merged, fg_mean_of(later, index)));
    for (uint32_t i = 0; i < branches.count; i++) {
        const double share = weight * s->origins.probs[i];
        if (share > negligible) {
            FG_TRY(carry_back(s, branches.items[i], share, fg_share_of(&s->origins, i)));
        }
    }
    return FG_OK;
}

static fg_status make_room(smoother *s, const fg_hypotheses *later, fg_arena *scratch) {
    const fg_window *w = s->window;
    size_t shares = 0;
    for (size_t i = 0; i < later->count; i++) {
        shares += fg_origins_of(&s->origins, later->items[i].group).count;
    }
    const size_t side = w->size + s->model->tallest + 1;
    s->earlier = fg_hypotheses_new(shares, w->parents->size, 0, scratch);
    s->blends = FG_ZEROS(scratch, fg_blend, w->nodes.count);
    s->probs = FG_ZEROS(scratch, double *, w->nodes.count);
    s->total = 0;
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
