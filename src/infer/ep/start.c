#include "infer/ep/start.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factors/robust.h"
#include "infer/ep/plain.h"
#include "infer/ep/proposals.h"
#include "infer/laplace/rough_mode.h"
#include "math/dense.h"

enum { SAMPLED_ROWS = 24, MOST_STEPS = 60, BLOCK = 512, MOST_REWEIGHTINGS = 40 };

/* That of a logistic link at zero. */
static const double usual_precision = 0.25;

/* Of the difference that gives a row's slope; and how far its site's peak may be from the level. */
static const double slope_span = 0.125;
static const double farthest_peak = 2;

/* Reweighting ends when it lowers the energy by less than this for each unknown. */
static const double least_gain = 0.05;

/* Rows are scattered if they have on average less than this share of their full weight. */
static const double scattered_weight = 0.15;

/* One Gaussian for all rows */

/* The mean of log f over a few rows, at s - 1, s and s + 1. */
static fg_status score_around(const fg_site_group *group, double s, double heights[3]) {
    const size_t count = fg_min_size(SAMPLED_ROWS, fg_site_count(group));
    uint32_t rows[SAMPLED_ROWS];
    double points[3 * SAMPLED_ROWS];
    double logs[3 * SAMPLED_ROWS];
    for (size_t i = 0; i < 3 * count; i++) {
        rows[i / 3] = (uint32_t)(i / 3 * fg_site_count(group) / count);
        points[i] = s + (double)(i % 3) - 1;
    }
    FG_TRY(fg_score_projected(&group->projection, (fg_projected_rows){rows, count, 3, points, NULL},
                              logs));
    fg_fill(3, 0, heights);
    for (size_t i = 0; i < 3 * count; i++) {
        heights[i % 3] += logs[i] / (double)count;
    }
    return FG_OK;
}

/* What suits a group's rows. */
typedef struct {
    double level, precision;
    bool is_linked; /* s is a logit or a log rate, so any value will do, and 1 is a fair step */
} common_guess;

/* Counts have their own level, which a climb in whole steps finds. It stays at zero for a link that
 * levels off. */
static fg_status find_level(const fg_site_group *group, common_guess *guess) {
    for (int step = 0; step < MOST_STEPS; step++) {
        double heights[3];
        FG_TRY(score_around(group, guess->level, heights));
        const double bend = 2 * heights[1] - heights[0] - heights[2];
        guess->is_linked = isfinite(bend);
        if (!isfinite(bend) || (bend < usual_precision && step == 0)) {
            break;
        }
        guess->precision = fmax(bend, usual_precision);
        if (heights[1] >= fmax(heights[0], heights[2]) || bend < usual_precision) {
            break;
        }
        guess->level += heights[2] > heights[0] ? 1 : -1;
    }
    return FG_OK;
}

/* Gives each site its own row's slope at the level, which saves a sweep. */
static fg_status add_slopes(const fg_site_group *group, common_guess guess) {
    const double most = farthest_peak * guess.precision;
    uint32_t rows[BLOCK];
    double s[2 * BLOCK];
    double logs[2 * BLOCK];
    for (size_t i = 0; i < FG_LENGTH(s); i++) {
        s[i] = guess.level + (i % 2 ? slope_span : -slope_span) / 2;
    }
    for (size_t first = 0; first < fg_site_count(group); first += BLOCK) {
        const size_t count = fg_min_size(BLOCK, fg_site_count(group) - first);
        for (size_t i = 0; i < count; i++) {
            rows[i] = (uint32_t)(first + i);
        }
        FG_TRY(fg_score_projected(&group->projection, (fg_projected_rows){rows, count, 2, s, NULL},
                                  logs));
        for (size_t i = 0; i < count; i++) {
            const double slope = (logs[2 * i + 1] - logs[2 * i]) / slope_span;
            const double below = slope < most ? slope : most;
            group->rows.sites[2 * (first + i)] += below > -most ? below : -most;
        }
    }
    return FG_OK;
}

static fg_status guess_alike(const fg_site_group *group) {
    const fg_factor *factor = &group->projection.factor;
    const size_t size = group->rows.size;
    common_guess guess = {0, usual_precision, false};
    FG_TRY(size == 1 && (fg_counts_outcomes(factor) || factor->type == &fg_bernoulli_type)
               ? find_level(group, &guess)
               : FG_OK);
    for (size_t row = 0; row < fg_site_count(group); row++) {
        double *site = group->rows.sites + row * fg_site_length(size);
        for (size_t i = 0; i < size; i++) {
            site[i] = guess.precision * guess.level;
            site[size + i * (size + 1)] = guess.precision;
        }
    }
    return guess.is_linked ? add_slopes(group, guess) : FG_OK;
}

/* Robust noise. Until the sweeps begin, a row's `proposed` holds the peak and the precision that it
 * would have with plain noise. */

/* Sums over the rows of robust noise. */
typedef struct {
    double energy, weight, rows;
} weighing;

/* Weighs each row by its residual, or else in full. */
static void reweigh(const fg_site_group *group, bool has_beliefs, weighing *sums) {
    const fg_robustness robustness = fg_robustness_of(&group->projection.factor, 1);
    double full;
    fg_robust_energy(&robustness, 0, &full);
    for (size_t at = 0; at < fg_moving_length(group); at += 2) {
        const double *plain = group->proposed + at;
        const double gap = has_beliefs ? group->rows.beliefs[at] - plain[0] : 0;
        double weight;
        sums->energy += fg_robust_energy(&robustness, plain[1] * gap * gap, &weight);
        sums->weight += weight / full;
        group->rows.sites[at + 1] = weight * plain[1];
        group->rows.sites[at] = weight * plain[1] * plain[0];
    }
    sums->rows += (double)fg_site_count(group);
}

/* Adds log f of each site, at its belief's mean. */
static fg_status score_means(const fg_site_group *group, double *log_z) {
    const size_t size = group->rows.size;
    for (size_t first = 0; first < fg_site_count(group); first += BLOCK) {
        const size_t count = fg_min_size(BLOCK, fg_site_count(group) - first);
        uint32_t rows[BLOCK];
        double s[BLOCK * FG_MOST_PROJECTED];
        double logs[BLOCK];
        for (size_t i = 0; i < count; i++) {
            rows[i] = (uint32_t)(first + i);
            memcpy(s + i * size, group->rows.beliefs + rows[i] * fg_site_length(size),
                   size * sizeof *s);
        }
        FG_TRY(fg_score_projected(&group->projection, (fg_projected_rows){rows, count, 1, s, NULL},
                                  logs));
        *log_z += fg_sum(count, logs);
    }
    return FG_OK;
}

static fg_status reweigh_to_mode(fg_ep_model *model, fg_ep_guess *guess) {
    const fg_site_group *end = model->groups + model->group_count;
    double gain = INFINITY;
    weighing sums = {INFINITY, 0, 0};
    for (int round = 0;
         round < MOST_REWEIGHTINGS && gain > least_gain * (double)model->unknown_count; round++) {
        const double last = sums.energy;
        fg_solution solution;
        FG_TRY(fg_ep_solve(model, &solution, &guess->log_z));
        if (isnan(guess->log_z)) {
            return FG_OK;
        }
        FG_TRY(fg_spend(model->context, 30 * (double)model->site_count));
        sums = (weighing){0};
        for (const fg_site_group *group = model->groups; group < end; group++) {
            if (fg_has_robust_sites(group)) {
                reweigh(group, true, &sums);
            }
        }
        gain = fabs(last - sums.energy);
    }
    guess->is_scattered = sums.weight < scattered_weight * sums.rows;
    for (const fg_site_group *group = model->groups; group < end; group++) {
        FG_TRY(fg_is_predictive(group) ? FG_OK : score_means(group, &guess->log_z));
    }
    return FG_OK;
}

/* Noise that is unknown. It may be of any size, and its density falls off as exp(-exp(-s)), which
 * no quadrature over a vague prior survives. So the first sites are proposed from beliefs that are
 * held at the mode. */

static fg_status propose_near(fg_ep_model *model, const fg_rough_mode *mode, fg_arena *scratch) {
    model->damping = FG_TAKE(scratch, double, model->unknown_count);
    model->pull = FG_TAKE(scratch, double, model->unknown_count);
    FG_TRY(scratch->status);
    for (uint32_t node = 0; node < model->network.node_count; node++) {
        size_t from = mode->first_unknown[model->nodes[node]];
        for (size_t to = model->first_unknowns[node]; to < model->first_unknowns[node + 1];
             to++, from++) {
            model->damping[to] = mode->stiffness[from];
            model->pull[to] = mode->stiffness[from] * mode->values[from];
        }
    }
    fg_solution solution;
    fg_proposals sums = {.most_squares = INFINITY};
    FG_TRY(fg_ep_solve(model, &solution, &sums.log_z));
    FG_TRY(isnan(sums.log_z) ? FG_DECLINED : FG_OK);
    for (fg_site_group *g = model->groups; g < model->groups + model->group_count; g++) {
        if (!fg_is_predictive(g)) {
            FG_TRY(fg_ep_propose(model, g, &sums));
            FG_TRY(sums.is_broken ? FG_DECLINED : FG_OK);
            memcpy(g->rows.sites, g->proposed, fg_moving_length(g) * sizeof *g->proposed);
        }
    }
    return FG_OK;
}

static fg_status start_at_mode(fg_ep_model *model) {
    fg_arena scratch;
    fg_arena_init(&scratch, model->context);
    fg_rough_mode mode;
    fg_status status = fg_find_rough_mode(&model->component, &scratch, &mode);
    status = status == FG_OK ? propose_near(model, &mode, &scratch) : status;
    model->damping = model->pull = NULL;
    fg_arena_free(&scratch);
    return status == FG_INVALID ? FG_DECLINED : status;
}

fg_status fg_ep_guess_sites(fg_ep_model *model, fg_ep_guess *guess) {
    *guess = (fg_ep_guess){NAN, false};
    const fg_status status = fg_has_own_noise(model) ? start_at_mode(model) : FG_DECLINED;
    if (status != FG_DECLINED) {
        return status;
    }
    for (const fg_site_group *group = model->groups; group < model->groups + model->group_count;
         group++) {
        if (!fg_has_robust_sites(group)) {
            FG_TRY(fg_is_predictive(group) ? FG_OK : guess_alike(group));
            continue;
        }
        FG_TRY(fg_find_plain_sites(model, group, group->proposed));
        reweigh(group, false, &(weighing){0});
    }
    return fg_has_robust_noise(model) ? reweigh_to_mode(model, guess) : FG_OK;
}
