/* The solver for any component whose unknowns are continuous: it finds a mode, and takes the
 * Gaussian that has the curvature there (Laplace).
 *
 * For marginals and draws that is done in the charts' coordinates, with their volumes counted, and
 * the moments are carried back to first order. The best assignment is the mode of the values. */
#include "infer/laplace/laplace.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/gaussian/verdict.h"
#include "infer/laplace/expectations.h"
#include "infer/laplace/marginal.h"
#include "infer/laplace/memory.h"
#include "infer/laplace/start.h"
#include "math/dense.h"

enum { WORK_PER_EDGE = 3000, BYTES_PER_EDGE = 40 };

typedef struct {
    const fg_component *component;
    const fg_laplace_memory *start; /* or NULL */
    fg_estimate estimate;
    fg_fit fit; /* of all the nodes and terms, so that its places are the component's nodes */
    fg_descent descent;
    fg_loan loan;
    bool allows_for_skew;
    const double *skew; /* by unknown: the steps from the mode to the mean; or NULL */

    double **covs;   /* by run of the estimate: its nodes', if they are kept */
    double *scratch; /* the largest value, and three squares of it */
} laplace;

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    FG_TRY(fg_check_charts(component));
    const double size = fg_network_size(component->network);
    *analysis = (fg_analysis){.work = WORK_PER_EDGE * size, .bytes = BYTES_PER_EDGE * size};

    /* No solver comes after this one, so a want of memory is a failure. */
    fg_context *context = component->problem->context;
    FG_TRY(fg_budget_reserve(context->budget, (size_t)analysis->bytes, &context->error));
    fg_budget_return(context->budget, (size_t)analysis->bytes);
    return FG_OK;
}

static fg_status find_mode(laplace *l, bool in_charts, fg_arena *scratch, fg_outcome *outcome) {
    const fg_sweep_options *options = &l->component->problem->query->sweeps;
    FG_TRY(fg_estimate_init(&l->estimate, l->component, in_charts, scratch));
    l->estimate.loan = l->loan;
    l->descent = (fg_descent){
        .tolerance = options->tolerance, .most_steps = options->max_sweeps, .reports = true};
    FG_TRY(l->start ? fg_find_mode_again(l->start, &l->estimate, scratch, &l->fit, &l->descent)
                    : FG_OK);
    FG_TRY(l->descent.converged ? FG_OK
                                : fg_find_mode(&l->estimate, scratch, &l->fit, &l->descent));
    if (l->descent.fades) {
        outcome->reason = "The density levels off without a mode, so the Laplace approximation "
                          "means little; give the variables priors.";
    }
    outcome->exact = false;
    outcome->converged = l->descent.converged;
    outcome->sweeps = l->descent.steps;
    outcome->residual = l->descent.residual;
    return FG_OK;
}

/* Solves the system at the mode. Its log Z is the logarithm of the Gaussian's volume, less its
 * misfit and normalisers, for which the true energy is put. */
static fg_status solve_for_log_z(fg_fit *fit, fg_sink sink, fg_solution *solution, double *log_z) {
    FG_TRY(fg_fit_solve(fit, sink, solution));
    double rows = 0;
    for (uint32_t i = 0; i < fit->network.term_count; i++) {
        const fg_fit_term term = fg_fit_term_at(fit, i);
        rows += term.is_curvature && !fit->convexified ? 0 : term.height - term.hard;
    }
    *log_z = solution->log_z + (rows * FG_LOG_TWO_PI + solution->misfit) / 2 - fit->score.energy;
    return FG_OK;
}

/* It is a first-order correction, and is dropped if that is over a standard deviation on average.
 */
static fg_status find_skew(laplace *l, fg_arena *scratch, const fg_outcome *outcome) {
    fg_fit *fit = &l->fit;
    if (!l->allows_for_skew || !fit->has_curvatures || fit->convexified || !outcome->converged ||
        !fg_any_node_wanted(l->component)) {
        return FG_OK;
    }
    double *steps = FG_TAKE(scratch, double, fit->unknown_count);
    FG_TRY(scratch->status);
    FG_TRY(fg_find_skew(fit, steps));
    fg_forecast forecast;
    FG_TRY(fg_fit_forecast(fit, steps, &forecast));
    l->skew = forecast.length < (double)fit->unknown_count ? steps : NULL;
    return FG_OK;
}

/* With robust noise, log Z is the mean of two, and the sink gets the tempered one's results. */
static fg_status solve_at_mode(laplace *l, fg_sink sink, fg_arena *scratch, fg_solution *solution,
                               fg_outcome *outcome) {
    fg_fit *fit = &l->fit;
    double untempered = 0, log_z;
    FG_TRY(fg_fit_expand(fit));
    FG_TRY(fit->convexified ? fg_fit_mend_curvatures(fit) : FG_OK);
    FG_TRY(find_skew(l, scratch, outcome));
    if (fit->has_robust_noise) {
        FG_TRY(solve_for_log_z(fit, (fg_sink){0}, solution, &untempered));
        FG_TRY(fg_fit_temper(fit, true));
    }
    FG_TRY(solve_for_log_z(fit, sink, solution, &log_z));
    outcome->log_z = fit->has_robust_noise ? (untempered + log_z) / 2 : log_z;
    return fg_judge_solution(l->component, solution, outcome);
}

/* Marginals */

static bool wants_node(void *user, uint32_t node) {
    return fg_node_wanted(((const laplace *)user)->component, node);
}

static bool is_real_number(const fg_chart *chart) {
    return chart->variable->domain == FG_REAL && chart->variable->size == 1;
}

/* NULL if the node's covariance is not kept. */
static double *cov_of(const laplace *l, uint32_t node) {
    const uint32_t index = l->estimate.run_of[node];
    const fg_node_run *run = &l->estimate.runs[index];
    const size_t n = run->chart.dimension;
    return l->covs[index] ? l->covs[index] + (node - run->first_node) * n * n : NULL;
}

/* This runs on any thread, so a covariance that takes scratch to become a belief is kept. */
static void take_node(void *user, uint32_t node, const double *step, const double *cov,
                      size_t stride) {
    const laplace *l = user;
    const fg_chart *chart = fg_chart_at(&l->estimate, node);
    const size_t n = chart->dimension;
    double *kept = cov_of(l, node);
    (void)step;
    for (size_t i = 0; kept && i < n; i++) {
        memcpy(kept + i * n, cov + i * stride, n * sizeof *cov);
    }
    if (!kept && is_real_number(chart)) {
        const double skew = l->skew ? l->skew[l->fit.first_unknown[node]] : 0;
        const double mean = isnan(*cov) ? NAN : *fg_value_at(&l->estimate, node) + skew;
        fg_give_moments(l->component, node, &mean, cov, stride);
    }
}

static fg_status make_room(laplace *l, fg_arena *scratch) {
    const fg_estimate *estimate = &l->estimate;
    l->covs = FG_ZEROS(scratch, double *, estimate->run_count);
    l->scratch = FG_TAKE(scratch, double, (3 * estimate->largest + 1) * estimate->largest);
    FG_TRY(scratch->status);
    for (uint32_t node = 0; node < l->component->network->node_count; node++) {
        const uint32_t index = estimate->run_of[node];
        const fg_node_run *run = &estimate->runs[index];
        const size_t n = run->chart.dimension;
        if (!l->covs[index] && !is_real_number(&run->chart) && wants_node(l, node)) {
            l->covs[index] = FG_TAKE(scratch, double, run->count *n *n);
        }
    }
    return scratch->status;
}

/* Copies out the node's mode, or its mean if it is real and the skew is known. On a curved chart
 * the skew and the curve all but cancel. */
static void find_centre(const laplace *l, uint32_t node, double *value) {
    const fg_chart *chart = fg_chart_at(&l->estimate, node);
    memcpy(value, fg_value_at(&l->estimate, node), chart->variable->size * sizeof *value);
    if (l->skew && chart->variable->domain == FG_REAL) {
        fg_chart_move(chart, l->skew + l->fit.first_unknown[node], value);
    }
}

static fg_status find_marginals(laplace *l, fg_arena *scratch, fg_outcome *outcome) {
    const fg_query *query = l->component->problem->query;
    const bool expects = query->parts || query->gradient;
    if (!expects) { /* which solves again, once the marginals have been given */
        l->loan = fg_results_as_scratch(l->component);
    }
    FG_TRY(find_mode(l, true, scratch, outcome));
    FG_TRY(make_room(l, scratch));

    const fg_sink sink = {.wants_node = wants_node,
                          .node = fg_any_node_wanted(l->component) ? take_node : NULL,
                          .user = l};
    fg_solution solution;
    FG_TRY(solve_at_mode(l, sink, scratch, &solution, outcome));
    for (uint32_t node = 0; node < l->component->network->node_count; node++) {
        if (cov_of(l, node) && wants_node(l, node)) {
            find_centre(l, node, l->scratch);
            fg_give_marginal(l->component, node, fg_chart_at(&l->estimate, node), l->scratch,
                             cov_of(l, node), l->scratch + l->estimate.largest);
        }
    }
    return expects && !outcome->undefined ? fg_give_expectations(&l->fit) : FG_OK;
}

/* Draws, and the best assignment */

/* The centre, moved by these steps unless they are NULL. */
static void give_draw(void *user, size_t index, const double *steps) {
    const laplace *l = user;
    for (uint32_t node = 0; node < l->component->network->node_count; node++) {
        const fg_chart *chart = fg_chart_at(&l->estimate, node);
        find_centre(l, node, l->scratch);
        if (steps) {
            fg_chart_move(chart, steps + l->fit.first_unknown[node], l->scratch);
        }
        fg_unknown_part(chart, l->scratch, l->scratch);
        fg_give_draw(l->component, node, index, l->scratch);
    }
}

static fg_status find_draws(laplace *l, fg_arena *scratch, fg_outcome *outcome) {
    FG_TRY(find_mode(l, true, scratch, outcome));
    l->scratch = FG_TAKE(scratch, double, l->estimate.largest);
    FG_TRY(scratch->status);
    const fg_sink sink = {.user = l,
                          .draw = give_draw,
                          .draw_count = l->component->problem->query->draws,
                          .seed = outcome->seed};
    fg_solution solution;
    return solve_at_mode(l, sink, scratch, &solution, outcome);
}

static fg_status find_best(laplace *l, fg_arena *scratch, fg_outcome *outcome) {
    FG_TRY(find_mode(l, false, scratch, outcome));
    l->scratch = FG_TAKE(scratch, double, l->estimate.largest);
    double *steps = NULL;
    if (l->descent.met_flat || l->fit.has_hard_rows) {
        /* Steps of zero, but for the NaN of what is not determined. */
        fg_solution solution;
        FG_TRY(solve_at_mode(l, (fg_sink){0}, scratch, &solution, outcome));
        steps = FG_ZEROS(scratch, double, l->fit.unknown_count);
        FG_TRY(scratch->status);
        fg_axpy(l->fit.unknown_count, 0, solution.means, steps);
    }
    FG_TRY(scratch->status);
    give_draw(l, 0, steps);
    outcome->undefined = NULL;
    outcome->log_z = -l->fit.score.energy;
    return FG_OK;
}

static fg_status leave_adrift(const fg_component *component, fg_outcome *outcome) {
    FG_TRY(fg_give_nothing(component));
    const fg_solution flat = {.redundant_term = FG_NOTHING, .impossible_term = FG_NOTHING};
    return fg_judge_solution(component, &flat, outcome);
}

/* `memory` may be NULL. */
static fg_status solve(laplace l, fg_laplace_memory *memory, fg_arena *scratch,
                       fg_outcome *outcome) {
    if (fg_is_adrift(l.component)) {
        return leave_adrift(l.component, outcome);
    }
    const fg_goal goal = l.component->problem->query->goal;
    const fg_status status = (goal == FG_FIND_BEST    ? find_best
                              : goal == FG_FIND_DRAWS ? find_draws
                                                      : find_marginals)(&l, scratch, outcome);
    fg_fit_close(&l.fit);
    if (status != FG_OK || !memory || !outcome->converged || outcome->undefined ||
        !(outcome->log_z > memory->record)) {
        return status;
    }
    memory->record = outcome->log_z;
    return fg_remember_mode(memory, &l.estimate);
}

/* The mode in memory may be a poor local one. So runs that seek a record also start from scratch,
 * ever more seldom, and take the better. */
fg_status fg_laplace_resume(const fg_component *component, fg_laplace_memory *memory,
                            fg_arena *scratch, fg_outcome *outcome) {
    const fg_laplace_memory *start = memory->values ? memory : NULL;
    const bool is_checked =
        start && memory->record < INFINITY && __builtin_popcountll(++memory->runs) == 1;
    fg_outcome afresh = *outcome;
    const bool is_best = component->problem->query->goal == FG_FIND_BEST;
    FG_TRY(solve((laplace){.component = component, .start = start, .allows_for_skew = !is_best},
                 memory, scratch, outcome));
    const fg_status status =
        is_checked ? solve((laplace){.component = component}, memory, scratch, &afresh)
                   : FG_DECLINED;
    if (status == FG_OK && afresh.converged && !afresh.undefined && afresh.log_z > outcome->log_z) {
        *outcome = afresh;
    }
    return status == FG_DECLINED || status == FG_INVALID || status == FG_IMPOSSIBLE_DATA ? FG_OK
                                                                                         : status;
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    (void)plan;
    return solve((laplace){.component = component}, NULL, scratch, outcome);
}

const fg_solver fg_laplace_solver = {
    .name = "laplace",
    .reason = "The model is continuous but not linear and Gaussian, so it is approximated by a "
              "Gaussian at the mode that Levenberg-Marquardt finds.",
    .free_energy = "laplace",
    .method = FG_METHOD_LAPLACE,
    .kind = FG_FORM_NONE,
    .analyse = analyse,
    .run = run,
    .best = run,
    .draw = run,
};
