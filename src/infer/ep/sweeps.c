/* log Z = log of the integral of the system + the sum over sites of log E[f / site].
 *
 * Where a likelihood levels off, as on separable data, each sweep widens the beliefs by some factor
 * and so raises log Z by a steady amount, until a prior stops that. Where walls leave no room, each
 * narrows them and lowers it. */
#include "infer/ep/sweeps.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/gaussian/verdict.h"
#include "math/dense.h"

/* Sweeps without a new best, after which the iteration has stalled; and sweeps in which log Z moves
 * one way, which make a trend. */
enum { PATIENCE = 40, TREND = 25 };

static const double least_drift = 1e-3; /* of log Z, in a sweep */

/* Without a prior, a variance of s that is still growing past this has no end. */
static const double endless_variance = 1e14;

/* The quadrature resolves no finer than the first. A stall under the second is put down to the
 * rounding of a density with large terms, as that of a count in the billions is. */
static const double least_tolerance = 1e-7;
static const double most_rounding = 1e-3;

static const double least_share = 1e-9;

/* A sweep is undone if its mismatch is this many times the last. */
static const double tolerated_rise = 2;

typedef struct {
    fg_site_group *group; /* being tilted */
    bool is_broken;       /* these sites give no beliefs, or no tilted distributions */
    double log_z;
    double largest, squares;       /* of the distances from beliefs to tilted distributions */
    double widest;                 /* variance of s */
    const fg_site_group *furthest; /* has the row with the largest distance */
    size_t furthest_row;
    fg_solution solution;
} sweep;

static bool is_site(void *user, uint32_t term) {
    const fg_site_group *group = ((const fg_ep_model *)user)->terms[term].group;
    return group && !fg_is_predictive(group);
}

static void note_belief(void *user, uint32_t term, const fg_linear_posterior *posterior,
                        const double *cov) {
    fg_note_belief(&((const fg_ep_model *)user)->terms[term], posterior->mean, cov);
}

static fg_status propose(void *user, size_t row, const fg_tilt *tilt, const fg_tilted *tilted,
                         const fg_tilt_points *points) {
    sweep *s = user;
    const size_t size = tilt->size;
    const size_t at = row * fg_site_length(size);
    const double *equations = s->group->equations + at;
    const double distance = fg_match_moments(tilt, tilted, s->group->proposed + at);
    (void)points;
    s->is_broken |= !isfinite(distance);
    if (distance > s->largest) {
        s->largest = distance;
        s->furthest = s->group;
        s->furthest_row = row;
    }
    s->widest = s->group->beliefs[at + size] > s->widest ? s->group->beliefs[at + size] : s->widest;
    s->squares += distance * distance;
    s->log_z += tilted->log_z;
    for (size_t i = 0; i < size; i++) {
        const double error = fg_dot(size, equations + size + i * size, tilt->mean) - equations[i];
        s->log_z += 0.5 * error * error;
    }
    return FG_OK;
}

static fg_status take_sweep(fg_ep_model *model, sweep *s) {
    const fg_sink sink = {
        .wants_term = is_site, .term = note_belief, .with_term_cov = true, .user = model};
    *s = (sweep){0};
    FG_TRY(fg_sparse_solve(model->system, &sink, &s->solution));
    s->log_z = s->solution.log_z + model->log_det;
    s->is_broken = s->solution.impossible_term != FG_NOTHING;
    for (s->group = model->groups; s->group < model->groups + model->group_count; s->group++) {
        const fg_tilter tilter = {&s->group->projection, s->group->rule, NULL,
                                  s->group->walls,       propose,        s};
        const size_t rows = fg_site_count(s->group) * s->group->projection.size;
        s->log_z += 0.5 * FG_LOG_TWO_PI * (double)rows;
        FG_TRY(fg_is_predictive(s->group) ? FG_OK
                                          : fg_tilt_group(s->group, &tilter, &s->is_broken));
    }
    return FG_OK;
}

static void move_sites(const fg_ep_model *model, double share) {
    for (const fg_site_group *group = model->groups; group < model->groups + model->group_count;
         group++) {
        const size_t length = fg_site_length(group->projection.size);
        for (size_t at = 0; at < fg_site_count(group) * length; at += length) {
            for (size_t i = at; i < at + length; i++) {
                group->sites[i] = group->kept[i] + share * (group->aims[i] - group->kept[i]);
            }
            fg_site_equations(group->projection.size, group->sites + at, group->equations + at);
        }
    }
}

static void keep_sites(const fg_ep_model *model) {
    for (fg_site_group *group = model->groups; group < model->groups + model->group_count;
         group++) {
        double *spare = group->aims;
        group->aims = group->proposed;
        group->proposed = spare;
        memcpy(group->kept, group->sites,
               fg_site_count(group) * fg_site_length(group->projection.size) * sizeof(double));
    }
}

/* Sets every site to a Gaussian about s = 0. */
static void reset_sites(const fg_ep_model *model, double precision) {
    for (const fg_site_group *group = model->groups; group < model->groups + model->group_count;
         group++) {
        const size_t size = group->projection.size;
        for (size_t row = 0; row < fg_site_count(group) && !fg_is_predictive(group); row++) {
            for (size_t i = 0; i < size; i++) {
                group->kept[row * fg_site_length(size) + size + i * (size + 1)] = precision;
            }
        }
    }
    move_sites(model, 0);
}

/* Empty sites leave the prior, which may be flat. And where there are many sites to an unknown,
 * they would all overshoot from there at once; it is better to start where the links are gentle. */
static fg_status start(fg_ep_model *model, sweep *first) {
    size_t unknowns = 0;
    for (uint32_t node = 0; node < model->network.node_count; node++) {
        unknowns += model->network.sizes[node];
    }
    const bool is_crowded = model->site_count > 2 * unknowns;
    for (int attempt = 0; attempt < 2; attempt++) {
        reset_sites(model, is_crowded == (attempt == 0) ? 0.25 : 0);
        FG_TRY(take_sweep(model, first));
        if (!first->is_broken) {
            return FG_OK;
        }
    }
    return FG_FAIL(&model->context->error, FG_DECLINED,
                   "expectation propagation found no proper beliefs to start from");
}

/* Whether the linear terms alone leave something undetermined. */
static fg_status lacks_prior(fg_ep_model *model, bool *lacks) {
    for (const fg_site_group *group = model->groups; group < model->groups + model->group_count;
         group++) {
        fg_fill(fg_site_count(group) * fg_site_length(group->projection.size), 0, group->equations);
    }
    fg_solution solution;
    FG_TRY(fg_sparse_solve(model->system, &(fg_sink){.only_log_z = true}, &solution));
    *lacks = solution.flat_node != FG_NOTHING;
    return FG_OK;
}

typedef struct {
    sweep kept;
    double share, ceiling; /* of the way to the proposed sites that a sweep goes, and the most */
    double best;           /* of the sweeps' squares */
    size_t stalled;
    size_t rises, falls, most_falls; /* of log Z, in a row */
    bool has_prior;                  /* that is known */
    bool is_improper;
} iteration;

static void keep_sweep(fg_ep_model *model, const sweep *next, iteration *it) {
    /* A full step that gains next to nothing is a sign of swinging to and fro. */
    if (it->share == it->ceiling && next->squares > 0.8 * it->kept.squares && it->rises < 3) {
        it->ceiling = fmax(0.8 * it->ceiling, fmin(it->ceiling, 0.4));
    }
    it->rises = next->log_z > it->kept.log_z + least_drift ? it->rises + 1 : 0;
    it->falls = next->log_z < it->kept.log_z - least_drift ? it->falls + 1 : 0;
    it->most_falls = fg_max_size(it->most_falls, it->falls);
    it->stalled = it->rises >= TREND ? 0 : it->stalled;
    it->share = fmin(2 * it->share, it->ceiling);
    it->best = fmin(it->best, next->squares);
    it->kept = *next;
    keep_sites(model);
}

static fg_status iterate_once(fg_ep_model *model, bool is_last, iteration *it) {
    sweep next;
    move_sites(model, it->share);
    FG_TRY(take_sweep(model, &next));
    it->stalled = !next.is_broken && next.squares < 0.98 * it->best ? 0 : it->stalled + 1;
    if (next.is_broken || next.squares > tolerated_rise * tolerated_rise * it->kept.squares) {
        it->share /= next.is_broken || next.squares > 1e4 * it->kept.squares ? 8 : 2;
    } else {
        keep_sweep(model, &next, it);
    }
    const bool is_endless = it->kept.widest > endless_variance || it->share <= least_share ||
                            (is_last && it->rises >= (size_t)10 * TREND);
    if (it->rises >= TREND && is_endless && !it->has_prior) {
        FG_TRY(lacks_prior(model, &it->is_improper));
        it->has_prior = !it->is_improper;
    }
    return FG_OK;
}

static fg_status judge(const fg_ep_model *model, const iteration *it, fg_outcome *outcome) {
    const fg_component *component = model->component;
    const fg_site_group *group = it->kept.furthest;
    if (it->is_improper) {
        outcome->undefined = fg_arena_printf(
            component->problem->arena,
            "the posterior is improper, as the data lets what factor \"%.80s\" reads grow without "
            "end; give its unknowns a prior",
            group->projection.factor.name);
        return component->problem->arena->status;
    }
    if (!outcome->converged && it->stalled >= PATIENCE && it->most_falls >= TREND &&
        !isnan(group->walls[2 * it->kept.furthest_row])) {
        const uint32_t term = group->projection.slice->terms[it->kept.furthest_row];
        return fg_impossible(component->problem, fg_plate_of(component, term),
                             component->network->terms[term].row);
    }
    return fg_judge_solution(component, &it->kept.solution, outcome);
}

fg_status fg_ep_iterate(fg_ep_model *model, fg_outcome *outcome) {
    const fg_sweep_options *options = &model->component->problem->query->sweeps;
    const double tolerance = fmax(options->tolerance, least_tolerance);
    iteration it = {.ceiling = isnan(options->damping) ? 1 : 1 - options->damping};
    FG_TRY(start(model, &it.kept));
    keep_sites(model);
    it.share = it.ceiling;
    it.best = it.kept.squares;
    while (it.kept.largest > tolerance && outcome->sweeps < options->max_sweeps &&
           it.stalled < PATIENCE && it.share > least_share && !it.is_improper &&
           !fg_out_of_time(model->context)) {
        FG_TRY(iterate_once(model, ++outcome->sweeps == options->max_sweeps, &it));
        fg_report_progress(model->context,
                           &(fg_progress){"sweep", outcome->sweeps, options->max_sweeps,
                                          it.kept.largest, -it.kept.log_z});
    }
    move_sites(model, 0);
    outcome->exact = model->group_count == 0;
    outcome->converged =
        it.kept.largest <= (it.stalled >= PATIENCE ? fmax(tolerance, most_rounding) : tolerance);
    outcome->residual = it.kept.largest;
    outcome->log_z = it.kept.log_z;
    return judge(model, &it, outcome);
}
