/* log Z = log of the integral of the system + the sum over sites of log E[f / site].
 *
 * Where a likelihood levels off, as on separable data, each sweep widens the beliefs by some factor
 * and so raises log Z by a steady amount, until a prior stops that. Where walls leave no room, each
 * narrows them and lowers it. */
#include "infer/ep/sweeps.h"

#include <math.h>

#include "base/memory.h"
#include "infer/ep/lookahead.h"
#include "infer/ep/proposals.h"
#include "infer/ep/start.h"
#include "infer/ep/stores.h"
#include "infer/gaussian/verdict.h"

/* Sweeps without a new best, after which the iteration has stalled; sweeps in which log Z moves one
 * way, which make a trend; and the most that follow a pull. */
enum { PATIENCE = 40, TREND = 25, MOST_FOLLOWING = 80 };

static const double least_drift = 1e-3; /* of log Z, in a sweep */

/* Without a prior, a variance of s that is still growing past this has no end. */
static const double endless_variance = 1e14;

/* The method's own error is far above the first of these, and log Z is off by its square; but an
 * optimiser needs a smoother gradient. A stall under the last is put down to the rounding of a
 * density with large terms, as that of a count in the billions is. */
static const double least_tolerance = 1e-5;
static const double least_learning_tolerance = 1e-7;
static const double most_rounding = 1e-3;

/* A last step may go unchecked after a sweep of this pace, from a residual whose square is nothing
 * to log Z. */
static const double sure_pace = 0.1;
static const double most_unchecked = 3e-3;

static const double settling_distance = 0.02;
static const double least_share = 1e-9;

/* A sweep is undone if the sum of its squared distances is this many times the last. */
static const double tolerated_rise = 4;

/* Of the distance at which sites start to follow a pull, the share at which they have. */
static const double followed_share = 0.005;

typedef struct {
    fg_proposals sums;
    fg_solution solution;
} sweep;

typedef struct {
    fg_ep_model *model;
    sweep kept;
    double share; /* of the way to the proposed sites that a sweep goes */
    double best;  /* of the sweeps' squares */
    double pace;  /* the share of the largest distance that was left by the last sweep, if it went
                     all the way; else 1 */
    size_t stalled;
    size_t rises, falls, most_rises, most_falls; /* of log Z, in a row */
    bool has_prior;                              /* that is known */
    bool is_improper, is_rough, owes_step;
    bool is_current; /* the system has the kept sites */
} iteration;

/* Sweeps */

/* s->sums comes in with what is given. */
static fg_status take_sweep(fg_ep_model *model, sweep *s) {
    FG_TRY(fg_ep_solve(model, &s->solution, &s->sums.log_z));
    s->sums.is_broken = isnan(s->sums.log_z);
    for (fg_site_group *g = model->groups; g < model->groups + model->group_count; g++) {
        FG_TRY(fg_is_predictive(g) || s->sums.is_broken ? FG_OK
                                                        : fg_ep_propose(model, g, &s->sums));
    }
    return fg_is_hopeless(&s->sums) ? FG_OK : fg_ep_look_ahead(model);
}

/* From the sites as they stand. It has not begun if its sweep is broken. */
static fg_status begin(fg_ep_model *model, iteration *it) {
    *it =
        (iteration){model, .kept.sums.most_squares = INFINITY, .share = model->boldness, .pace = 1};
    FG_TRY(take_sweep(model, &it->kept));
    it->best = it->kept.sums.squares;
    it->is_current = true;
    if (!it->kept.sums.is_broken) {
        fg_ep_keep_sites(model);
    }
    return FG_OK;
}

static double most_boldness(const fg_ep_model *model) {
    const double damping = model->component.problem->query->sweeps.damping;
    return isnan(damping) ? 1 : 1 - damping;
}

/* After the boldest step allowed, which left this share of the squares. Next to no gain is a sign
 * of swinging to and fro; and if a long step leaves just the rest of the way, a whole step would
 * have done. */
static void adjust_boldness(const iteration *it, double left) {
    fg_ep_model *model = it->model;
    const double rest = (1 - it->share) * (1 - it->share);
    if (it->share == model->boldness && left > 0.8 && it->rises < 3) {
        model->boldness = fmax(0.8 * model->boldness, fmin(model->boldness, 0.4));
    } else if (it->share == model->boldness && rest < 0.2 && fabs(left - rest) < 0.3 * rest) {
        model->boldness = fmin(model->boldness / 0.8, most_boldness(model));
    }
}

static void keep_sweep(iteration *it, const sweep *next) {
    fg_ep_model *model = it->model;
    const fg_proposals *last = &it->kept.sums;
    it->pace = it->share == 1 ? next->sums.largest / last->largest : 1;
    adjust_boldness(it, next->sums.squares / last->squares);
    it->rises = next->sums.log_z > last->log_z + least_drift ? it->rises + 1 : 0;
    it->falls = next->sums.log_z < last->log_z - least_drift ? it->falls + 1 : 0;
    it->most_rises = fg_max_size(it->most_rises, it->rises);
    it->most_falls = fg_max_size(it->most_falls, it->falls);
    it->stalled = it->rises >= TREND ? 0 : it->stalled;
    it->share = fmin(2 * it->share, model->boldness);
    it->best = fmin(it->best, next->sums.squares);
    it->kept = *next;
    fg_ep_keep_sites(model);
}

static fg_status step(iteration *it) {
    const double squares = it->kept.sums.squares;
    sweep next = {.sums = {1e4 * squares, it->kept.sums.largest > settling_distance, .log_z = 0}};
    fg_ep_move_sites(it->model, it->share);
    FG_TRY(take_sweep(it->model, &next));
    const bool is_wild = fg_is_hopeless(&next.sums);
    it->stalled = !is_wild && next.sums.squares < 0.98 * it->best ? 0 : it->stalled + 1;
    it->is_current = !is_wild && next.sums.squares <= tolerated_rise * squares;
    if (!it->is_current) {
        it->share /= is_wild ? 8 : 2;
        it->pace = 1;
    } else {
        keep_sweep(it, &next);
    }
    return FG_OK;
}

static bool may_go_on(const iteration *it) {
    return it->stalled < PATIENCE && it->share > least_share && !it->is_improper &&
           !fg_out_of_time(it->model->context);
}

/* The largest distance; or what one more step would leave of it, where that is sure. */
static double foresee_distance(const iteration *it) {
    return it->kept.sums.largest * (it->share == 1 && it->pace < sure_pace ? sure_pace : 1);
}

fg_status fg_ep_follow(fg_ep_model *model, bool *has) {
    iteration it;
    FG_TRY(begin(model, &it));
    const double first = it.kept.sums.largest;
    for (int i = 0; i < MOST_FOLLOWING && !it.kept.sums.is_broken &&
                    foresee_distance(&it) > followed_share * first && may_go_on(&it);
         i++) {
        FG_TRY(step(&it));
    }
    *has = !it.kept.sums.is_broken && it.kept.sums.largest <= 10 * followed_share * first;
    fg_ep_move_sites(model, *has ? it.share : 0);
    return fg_ep_condense(model, has);
}

/* The whole run */

/* Sites that crowd on an unknown all move it. */
static double residual_of(const iteration *it) {
    return it->kept.sums.largest * fg_crowding(it->model);
}

/* The beliefs are improper if they grow without end, and the linear terms alone leave something
 * undetermined. */
static fg_status watch_growth(iteration *it, bool is_last) {
    const bool has_outgrown =
        it->rises >= TREND && (it->kept.sums.widest > endless_variance || it->share <= least_share);
    const bool has_not_settled =
        it->most_rises >= TREND && it->stalled >= PATIENCE && residual_of(it) > most_rounding;
    if (!(has_outgrown || has_not_settled || (is_last && it->rises >= (size_t)10 * TREND)) ||
        it->has_prior) {
        return FG_OK;
    }
    fg_solution solution;
    bool is_proper = true;
    it->is_current = false;
    fg_ep_empty_sites(it->model);
    FG_TRY(fg_ep_condense(it->model, &is_proper));
    FG_TRY(fg_sparse_solve(it->model->system, &(fg_sink){.only_log_z = true}, &solution));
    it->is_improper = solution.flat_node != FG_NOTHING;
    it->has_prior = !it->is_improper;
    return FG_OK;
}

/* The errors of rounding and of quadrature do not add up over sites, as a drift does. */
static bool is_down_to_noise(const iteration *it) {
    return it->stalled >= PATIENCE && !it->is_improper && it->rises == 0 &&
           it->kept.sums.largest <= most_rounding;
}

/* Whether log Z is so far below the floor that it is known well enough. */
static bool is_outclassed(const iteration *it, double floor) {
    return it->kept.sums.log_z + 10 * it->kept.sums.squares * fg_crowding(it->model) < floor;
}

/* The residual that one more step would leave, where sweeps are closing in so fast that there is no
 * need to check; or else the present one. In the end they gain no more than the crowding. */
static double foresee_residual(const iteration *it) {
    const double residual = residual_of(it);
    const bool is_sure = it->share == 1 && it->pace < sure_pace && residual < most_unchecked;
    return is_sure ? residual * fmax(it->pace, 1 / fg_crowding(it->model)) : residual;
}

static fg_status settle(iteration *it, double floor, fg_outcome *outcome) {
    fg_ep_model *model = it->model;
    const fg_query *query = model->component.problem->query;
    const size_t most = query->sweeps.max_sweeps;
    const double tolerance =
        fmax(query->sweeps.tolerance, query->gradient ? least_learning_tolerance : least_tolerance);
    while (foresee_residual(it) > tolerance && !is_outclassed(it, floor) &&
           outcome->sweeps < most && may_go_on(it)) {
        FG_TRY(step(it));
        FG_TRY(watch_growth(it, ++outcome->sweeps == most));
        fg_report_progress(model->context, &(fg_progress){"sweep", outcome->sweeps, most,
                                                          residual_of(it), -it->kept.sums.log_z});
    }
    it->owes_step = residual_of(it) > tolerance && foresee_residual(it) <= tolerance;
    outcome->residual = it->owes_step ? foresee_residual(it) : residual_of(it);
    outcome->converged =
        outcome->residual <= tolerance || is_outclassed(it, floor) || is_down_to_noise(it);
    outcome->log_z = it->kept.sums.log_z;
    return FG_OK;
}

/* The same, in the component's own nodes and terms. */
static fg_solution translate(const fg_ep_model *model, fg_solution solution) {
    uint32_t *terms[] = {&solution.redundant_term, &solution.impossible_term};
    for (size_t i = 0; i < FG_LENGTH(terms); i++) {
        if (*terms[i] != FG_NOTHING) {
            *terms[i] = model->linear_terms[*terms[i] - model->bundle_count].term;
        }
    }
    if (solution.flat_node != FG_NOTHING) {
        solution.flat_node = model->nodes[solution.flat_node];
    }
    return solution;
}

static fg_status judge(const iteration *it, fg_outcome *outcome) {
    const fg_component *component = &it->model->component;
    const fg_site_group *group = it->kept.sums.furthest;
    const size_t row = it->kept.sums.furthest_row;
    if (it->is_improper) {
        outcome->undefined = fg_arena_printf(
            component->problem->arena,
            "the posterior is improper, as the data lets what factor \"%.80s\" reads grow without "
            "end; give its unknowns a prior",
            group->projection.factor.name);
        return component->problem->arena->status;
    }
    if (!outcome->converged && it->stalled >= PATIENCE && it->most_falls >= TREND && group->walls &&
        !isnan(group->walls[2 * row])) {
        const uint32_t term = group->projection.slice->terms[row];
        return fg_impossible(component->problem, fg_plate_of(component, term),
                             fg_network_term(component->network, term).row);
    }
    const fg_solution solution = translate(it->model, it->kept.solution);
    return fg_judge_solution(component, &solution, outcome);
}

static fg_status resume(fg_ep_model *model, const fg_ep_memory *memory, iteration *it,
                        fg_outcome *outcome) {
    fg_ep_load_sites(model, memory->sites);
    model->boldness = fmin(1.1 * memory->boldness, 1);
    FG_TRY(begin(model, it));
    return it->kept.sums.is_broken ? FG_OK : settle(it, memory->floor, outcome);
}

/* Sets `is_rough`, and does not sweep, where the guess is all that can be had or is needed. */
static fg_status start_afresh(fg_ep_model *model, double floor, iteration *it,
                              fg_outcome *outcome) {
    const fg_query *query = model->component.problem->query;
    const bool guesses_first =
        fg_crowding(model) > 2 || fg_has_robust_noise(model) || fg_has_own_noise(model);
    model->boldness = most_boldness(model);
    outcome->sweeps = 1;
    for (int attempt = 0; attempt < (fg_has_robust_noise(model) ? 1 : 2); attempt++) {
        fg_ep_guess guess = {NAN, false};
        fg_ep_empty_sites(model);
        FG_TRY(guesses_first == (attempt == 0) ? fg_ep_guess_sites(model, &guess) : FG_OK);
        if ((guess.is_scattered && query->method == FG_METHOD_AUTO) ||
            guess.log_z + (double)model->unknown_count < floor) {
            it->is_rough = true;
            outcome->log_z = guess.log_z;
            outcome->residual = 0;
            return FG_OK;
        }
        FG_TRY(begin(model, it));
        if (!it->kept.sums.is_broken) {
            return settle(it, floor, outcome);
        }
    }
    return FG_FAIL(&model->context->error, FG_DECLINED,
                   "expectation propagation found no proper beliefs to start from");
}

static fg_status remember(const fg_ep_model *model, fg_ep_memory *memory) {
    if (!memory->sites) {
        memory->sites = FG_TAKE(memory->arena, double, fg_ep_length(model));
        FG_TRY(memory->arena->status);
    }
    fg_ep_save_sites(model, memory->sites);
    memory->boldness = model->boldness;
    return FG_OK;
}

fg_status fg_ep_iterate(fg_ep_model *model, fg_ep_memory *memory, fg_outcome *outcome) {
    const double floor = memory ? memory->floor : -INFINITY;
    iteration it = {model, .share = 0};
    outcome->converged = false;
    FG_TRY(memory && memory->sites ? resume(model, memory, &it, outcome) : FG_OK);
    FG_TRY(outcome->converged ? FG_OK : start_afresh(model, floor, &it, outcome));
    bool is_proper = true;
    if (it.is_rough) {
        return fg_ep_condense(model, &is_proper);
    }
    fg_ep_move_sites(model, it.owes_step ? 1 : 0);
    FG_TRY(it.is_current && !it.owes_step ? FG_OK : fg_ep_condense(model, &is_proper));
    outcome->exact = model->group_count == 0;
    FG_TRY(judge(&it, outcome));
    /* Robust noise starts afresh each time, or its mode would depend on the order of the runs. */
    const bool is_memorable =
        outcome->converged && outcome->log_z >= floor && !fg_has_robust_noise(model);
    return memory && is_memorable ? remember(model, memory) : FG_OK;
}
