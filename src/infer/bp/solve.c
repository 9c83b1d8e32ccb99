#include "infer/bp/solve.h"

#include <math.h>

#include "base/memory.h"
#include "infer/bp/pairwise/solve.h"
#include "infer/bp/shaping/general.h"
#include "infer/bp/shaping/pairwise.h"

static const char shaped_reason[] =
    "Belief propagation, as the graph's Inferencer shapes it, is approximate.";
static const char unshaped_reason[] =
    "Belief propagation did not settle under the graph's Inferencer, whose correction follows the "
    "messages, so it was run again without it.";
static const char tree_reason[] =
    "On a tree, belief propagation is one exact sweep, so an exact solver sent it.";

/* `passing` may be NULL. */
static fg_status try_vector_path(const fg_component *component, fg_passing *passing,
                                 fg_outcome *outcome) {
    if (passing && passing->held) {
        return FG_DECLINED;
    }
    if (!fg_is_shaped(component->problem)) {
        return fg_pairwise_solve(component, passing, NULL, outcome);
    }
    FG_TRY(fg_shape_pairwise(component, passing, outcome));
    outcome->reason = shaped_reason;
    return FG_OK;
}

static fg_status sweep_and_weigh(fg_passing *passing, fg_outcome *outcome) {
    FG_TRY(fg_passing_shape(passing, passing->arena));
    if (passing->shaping) {
        outcome->reason = shaped_reason;
    }
    FG_TRY(fg_passing_run(passing, outcome));
    FG_TRY(fg_passing_weigh(passing, outcome));
    return fg_passing_give_marginals(passing);
}

static fg_status solve_messages(fg_passing *passing, fg_outcome *outcome) {
    fg_status status = try_vector_path(passing->component, passing, outcome);
    if (status == FG_OK) {
        status = fg_passing_send_unary(passing);
    } else if (status == FG_DECLINED) {
        status = sweep_and_weigh(passing, outcome);
    }

    /* From a flat start, what the messages rule out is truly ruled out. Messages that date from
     * other data may contradict the present data although that is possible. */
    if (status == FG_IMPOSSIBLE_DATA && passing->resumed) {
        fg_passing_flatten(passing);
        status = sweep_and_weigh(passing, outcome);
    }
    return status;
}

fg_status fg_passing_solve(fg_passing *passing, fg_outcome *outcome) {
    FG_TRY(solve_messages(passing, outcome));
    return outcome->undefined ? FG_OK : fg_passing_give_adjoints(passing);
}

/* On a forest, one sweep sends the very messages that an exact solver does, and that keeps far less
 * of them. FG_DECLINED on a loop, if the query says how to sweep, or if that solver declines. */
static fg_status try_exact_solver(const fg_component *component, fg_arena *scratch,
                                  fg_outcome *outcome) {
    const fg_query *query = component->problem->query;
    const fg_solver *solver =
        component->kind == FG_FORM_TABLE ? &fg_forest_solver : &fg_elimination_solver;
    bool suits = query->sweeps.schedule == FG_SCHEDULE_AUTO && query->sweeps.max_sweeps > 0 &&
                 (isnan(query->sweeps.damping) || query->sweeps.damping == 0);
    FG_TRY(suits ? fg_is_forest(component->problem->context, component->network, &suits) : FG_OK);
    if (!suits) {
        return FG_DECLINED;
    }
    fg_analysis analysis;
    fg_status status = fg_analyse(solver, component, &analysis);
    if (status == FG_OK) {
        status = fg_method_for(solver, query->goal)(component, analysis.plan, scratch, outcome);
    }
    if (status == FG_OK) {
        outcome->reason = tree_reason;
    }
    fg_release(analysis.plan);
    return status;
}

/* Without adjoints, the vector path needs nothing of the general one. */
static fg_status pass_messages(const fg_component *component, fg_arena *scratch,
                               fg_passing *passing, fg_outcome *outcome) {
    if (fg_any_wants_adjoints(component)) {
        FG_TRY(fg_passing_open(component, scratch, passing));
        return solve_messages(passing, outcome);
    }
    const fg_status status = try_vector_path(component, NULL, outcome);
    if (status != FG_DECLINED) {
        return status;
    }
    FG_TRY(fg_passing_open(component, scratch, passing));
    return sweep_and_weigh(passing, outcome);
}

static fg_status find_marginals(const fg_component *component, fg_arena *scratch,
                                fg_outcome *outcome) {
    const fg_outcome fresh = *outcome;
    fg_passing passing;
    FG_TRY(pass_messages(component, scratch, &passing, outcome));
    bool goes_plain = false;
    FG_TRY(outcome->converged ? FG_OK
                              : fg_may_be_chasing(component->problem, scratch, &goes_plain));
    fg_query query = *component->problem->query;
    fg_problem problem = *component->problem;
    fg_component plain = *component;
    if (goes_plain) {
        query.sweeps.shaper = &fg_no_shaper;
        problem.query = &query;
        plain.problem = &problem;
        *outcome = fresh;
        FG_TRY(pass_messages(&plain, scratch, &passing, outcome));
        outcome->reason = unshaped_reason;
    }
    return outcome->undefined || !fg_any_wants_adjoints(component)
               ? FG_OK
               : fg_passing_give_adjoints(&passing);
}

static fg_status find_best(const fg_component *component, fg_arena *scratch, fg_outcome *outcome) {
    fg_passing passing;
    FG_TRY(fg_passing_open(component, scratch, &passing));
    const fg_status status = fg_pairwise_solve(component, &passing, NULL, outcome);
    FG_TRY(status == FG_OK         ? fg_passing_send_unary(&passing)
           : status == FG_DECLINED ? fg_passing_run(&passing, outcome)
                                   : status);
    return fg_passing_decode(&passing, outcome);
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    (void)plan;
    const fg_status status = try_exact_solver(component, scratch, outcome);
    if (status != FG_DECLINED) {
        return status;
    }
    return component->problem->query->goal == FG_FIND_BEST
               ? find_best(component, scratch, outcome)
               : find_marginals(component, scratch, outcome);
}

/* How many sweeps it takes is not known before the numbers are, so this is a usual run's cost. */
static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    enum { USUAL_SWEEPS = 50, WORK_PER_NUMBER = 30, BYTES_PER_EDGE = 40 };
    const fg_network *network = component->network;
    const fg_message_algebra *algebra = fg_algebra_of(component);
    double widths = 0;
    for (uint32_t node = 0; node < network->node_count; node++) {
        widths += (double)algebra->width(network->sizes[node]);
    }
    const double edges = network->first_edge[network->term_count];
    const double numbers = network->node_count ? edges * widths / network->node_count : 0;
    const size_t sweeps = fg_min_size(USUAL_SWEEPS, component->problem->query->sweeps.max_sweeps);
    analysis->work = WORK_PER_NUMBER * numbers * (double)sweeps;
    analysis->bytes = numbers * sizeof(double) + BYTES_PER_EDGE * edges;
    return FG_OK;
}

#define BP_SOLVER                                                                                  \
    .name = "bp", .reason = "Belief propagation is exact on trees and approximate on loops.",      \
    .free_energy = "bethe", .method = FG_METHOD_BP, .analyse = analyse, .run = run

const fg_solver fg_discrete_bp_solver = {BP_SOLVER, .kind = FG_FORM_TABLE, .best = run};
const fg_solver fg_gaussian_bp_solver = {BP_SOLVER, .kind = FG_FORM_LINEAR};
