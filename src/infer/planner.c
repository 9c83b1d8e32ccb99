/* The planner: hands each part of a problem to the first solver that takes it at a bearable cost.
 *
 * Chains go first, while they are still slices. The rest is expanded and tried whole, since most
 * graphs are of one kind and affordable; it is cut into parts only when that fails, so that one
 * part's need for an approximation never costs the others their exact answer. */
#include <math.h>

#include "base/memory.h"
#include "infer/lower.h"
#include "math/dense.h"

/* Unasked, exact inference gives way to an approximation past this work (about 20 s), or past this
 * share of the memory budget. */
static const double bearable_work = 2e10;
static const double bearable_share = 0.5;
static const double bearable_bytes = 16e9;

enum { MANY_PARTS = 16 };

#define ADDRESS(name) &(name),
static const fg_solver *const solvers[] = {FG_SOLVERS(ADDRESS) NULL};

/* By strain: where a solver is under it, and those that do nearly as well there in far less time.
 */
static const struct {
    const char *where;
    const fg_solver *rivals[4]; /* ending with NULL */
} reliefs[] = {
    [FG_MANY_PARTS] = {"on so many separate parts", {&fg_vmp_solver}},
    [FG_FEW_SITES] = {"on so many parts that are nearly Gaussian", {&fg_ep_solver}},
    [FG_AMPLE_DATA] = {"on so much data", {&fg_vmp_solver}},
    [FG_MUCH_DATA] = {"on so much data", {&fg_ep_solver, &fg_laplace_solver}},
    [FG_JUMPS] = {"where the density jumps", {&fg_ep_solver}},
    [FG_FUNNEL] = {"on a hierarchy", {&fg_nested_solver}},
    [FG_MANY_CHOICES] = {"on so many discrete unknowns",
                         {&fg_vmp_solver, &fg_gaussian_sum_solver, &fg_switching_solver}},
    [FG_INNER_MODE] = {"than a mode at each point", {&fg_vmp_solver}},
    [FG_NEARLY_GAUSSIAN] = {"on a model that is nearly Gaussian", {&fg_ep_solver}},
    [FG_BRANCHES_OUT] = {"on a tree", {&fg_switching_gibbs_solver}},
};

typedef struct {
    fg_problem *problem;
    const fg_chooser *chooser;
    fg_outcome total;
    const fg_solver *leader; /* the solver that the report names */
    double leader_rank;
    const char *obstacle; /* why the solver before passed the current component on, or NULL */
    const fg_solver *decliner;
    const char *exact_obstacle; /* the same, of the last exact solver */
    const char *leader_reason, *leader_obstacle;
    size_t parts; /* that have been handed to a solver */
    fg_arena *results;
    fg_plan_step *steps;
    size_t step_capacity;
} planner;

static const fg_outcome fresh = {.exact = true, .converged = true, .sweeps = 1};

static size_t unknowns_in(const fg_component *component) {
    return component->chain ? component->chain->state->variable->count
                            : component->network->node_count;
}

static void add_outcome(planner *plan, const fg_solver *solver, const fg_component *component,
                        const fg_outcome *outcome) {
    fg_outcome *total = &plan->total;
    total->log_z += outcome->log_z;
    total->undefined = total->undefined ? total->undefined : outcome->undefined;
    total->exact &= outcome->exact;
    total->converged &= outcome->converged;
    total->sweeps = plan->leader ? fg_max_size(total->sweeps, outcome->sweeps) : outcome->sweeps;
    total->residual = fmax(total->residual, outcome->residual);
    total->standard_error = hypot(total->standard_error, outcome->standard_error);

    const double rank = (double)unknowns_in(component) + (outcome->exact ? 0 : 0x1p32) +
                        (solver->method == FG_METHOD_EXACT ? 0 : 0x1p32);
    if (rank > plan->leader_rank) {
        plan->leader = solver;
        plan->leader_rank = rank;
        plan->leader_reason = outcome->reason ? outcome->reason : solver->reason;
        plan->leader_obstacle =
            solver->method == FG_METHOD_EXACT || outcome->exact ? NULL : plan->exact_obstacle;
    }
}

static fg_status note_step(planner *plan, const fg_solver *solver, const fg_component *component,
                           const fg_analysis *analysis) {
    fg_plan_step *steps = fg_arena_grow(plan->results, plan->steps, &plan->step_capacity,
                                        plan->parts + 1, sizeof *steps);
    FG_TRY(plan->results->status);
    const fg_state *first =
        component->chain ? component->chain->state
                         : &plan->problem->states[fg_network_node(component->network, 0).variable];
    fg_outcome outcome = fresh;
    outcome.exact = solver->method == FG_METHOD_EXACT;
    add_outcome(plan, solver, component, &outcome);
    plan->steps = steps;
    steps[plan->parts++] = (fg_plan_step){
        solver->name,           solver->reason,       first->variable->name, outcome.exact,
        unknowns_in(component), analysis->work / 1e9, analysis->bytes};
    return FG_OK;
}

static fg_status run(planner *plan, const fg_solver *solver, const fg_component *component,
                     const void *analysed) {
    fg_arena scratch;
    fg_arena_init(&scratch, plan->problem->context);
    fg_outcome outcome = fresh;
    const fg_query *query = plan->problem->query;
    outcome.seed = query->seed ^ plan->parts++ << 40;
    const fg_status status =
        fg_method_for(solver, query->goal)(component, analysed, &scratch, &outcome);
    fg_arena_free(&scratch);
    if (status == FG_OK) {
        add_outcome(plan, solver, component, &outcome);
    }
    return status;
}

/* Only discrete components have an approximation that is worth having in place of a slow answer. */
static fg_status check_cost(const fg_component *component, const fg_solver *solver,
                            const fg_analysis *analysis) {
    fg_context *context = component->problem->context;
    const double limit = (double)fg_budget_limit(context->budget);
    const bool has_choice = solver->method == FG_METHOD_EXACT && component->kind == FG_FORM_TABLE &&
                            !component->chain &&
                            component->problem->query->method == FG_METHOD_AUTO;
    const double bytes = has_choice ? fmin(bearable_share * limit, bearable_bytes) : limit;
    double work = has_choice ? bearable_work : INFINITY;
    if (has_choice && isfinite(context->deadline)) {
        work = fmax(fmin(work, 1e9 * (context->deadline - fg_clock())), 1e6);
    }
    if (analysis->bytes > bytes || analysis->work > work) {
        return FG_FAIL(&context->error, FG_DECLINED, "%s would take about %.3g MB and %.3g s",
                       solver->name, analysis->bytes / 1e6, analysis->work / 1e9);
    }
    const bool runs = component->problem->query->goal != FG_FIND_PLAN;
    return runs && analysis->work > context->allowance ? fg_spend(context, analysis->work) : FG_OK;
}

fg_status fg_analyse(const fg_solver *solver, const fg_component *component,
                     fg_analysis *analysis) {
    fg_arena scratch;
    fg_arena_init(&scratch, component->problem->context);
    *analysis = (fg_analysis){.scratch = &scratch};
    const fg_status status = solver->analyse ? solver->analyse(component, analysis) : FG_OK;
    analysis->scratch = NULL;
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_would_take(const fg_solver *solver, const fg_component *component) {
    fg_analysis analysis = {0};
    const fg_status status = fg_method_for(solver, component->problem->query->goal)
                                 ? fg_analyse(solver, component, &analysis)
                                 : FG_DECLINED;
    fg_release(analysis.plan);
    return status;
}

fg_status fg_give_way(const fg_component *component, fg_strain strain) {
    for (const fg_solver *const *rival = reliefs[strain].rivals;
         *rival && component->problem->query->method == FG_METHOD_AUTO; rival++) {
        const fg_status status = fg_would_take(*rival, component);
        if (status == FG_OK) {
            return FG_FAIL(&component->problem->context->error, FG_DECLINED,
                           "the method \"%s\" is better %s", (*rival)->name, reliefs[strain].where);
        }
        FG_TRY(status == FG_DECLINED ? FG_OK : status);
    }
    return FG_OK;
}

static fg_status attempt(planner *plan, const fg_solver *solver, const fg_component *component) {
    fg_analysis analysis;
    fg_status status = fg_analyse(solver, component, &analysis);
    if (status == FG_OK) {
        status = check_cost(component, solver, &analysis);
    }
    if (status == FG_OK) {
        status = plan->problem->query->goal == FG_FIND_PLAN
                     ? note_step(plan, solver, component, &analysis)
                     : run(plan, solver, component, analysis.plan);
    }
    fg_release(analysis.plan);
    if (status == FG_DECLINED) {
        plan->decliner = solver;
        plan->obstacle =
            fg_arena_printf(plan->problem->arena, "%s", plan->problem->context->error.detail);
        FG_TRY(plan->problem->arena->status);
    }
    return status;
}

/* Tries the exact solvers that the query allows, or else the others. FG_DECLINED if none will. */
static fg_status try_solvers(planner *plan, const fg_component *component, bool exact) {
    const fg_method asked = plan->problem->query->method;
    fg_status status = FG_DECLINED;
    for (const fg_solver *const *next = solvers; *next && status == FG_DECLINED; next++) {
        const fg_solver *solver = *next;
        if ((solver->method == FG_METHOD_EXACT) == exact &&
            (solver->kind == component->kind ||
             (solver->kind == FG_FORM_NONE && asked == solver->method && !exact)) &&
            solver->on_chains == (component->chain != NULL) &&
            fg_method_for(solver, plan->problem->query->goal) &&
            ((asked == FG_METHOD_AUTO && solver->method != FG_METHOD_LINEAR_RESPONSE) ||
             asked == solver->method)) {
            status = attempt(plan, solver, component);
        }
    }
    return status;
}

static fg_status solve_chains(planner *plan) {
    fg_problem *problem = plan->problem;
    fg_uses uses = {0};
    for (size_t id = 0; id < problem->state_count; id++) {
        const fg_state *state = &problem->states[id];
        if (state->known || state->variable->count < 2) {
            continue;
        }
        fg_chain chain;
        FG_TRY(uses.first ? FG_OK : fg_find_uses(problem, &uses));
        FG_TRY(fg_find_chain(problem, &uses, id, &chain));
        const fg_form_kind kind =
            state->variable->domain == FG_DISCRETE ? FG_FORM_TABLE : FG_FORM_LINEAR;
        const fg_component component = {.problem = problem, .kind = kind, .chain = &chain};
        const fg_status status = chain.state ? try_solvers(plan, &component, true) : FG_DECLINED;
        if (status == FG_OK) {
            fg_settle_chain(problem, &uses, id);
        } else if (status != FG_DECLINED) {
            return status;
        }
    }
    return FG_OK;
}

fg_status fg_give_nothing(const fg_component *component) {
    fg_problem *problem = component->problem;
    const fg_network *network = component->network;
    size_t largest = 0;
    for (uint32_t node = 0; node < network->node_count; node++) {
        largest = fg_max_size(
            largest, problem->states[fg_network_node(network, node).variable].variable->size);
        largest = fg_max_size(largest, network->sizes[node]);
    }
    double *nothing = FG_TAKE(problem->arena, double, largest);
    FG_TRY(problem->arena->status);
    fg_fill(largest, NAN, nothing);
    for (uint32_t node = 0; node < network->node_count; node++) {
        for (size_t draw = 0; draw < fg_draw_count(problem->query); draw++) {
            fg_give_draw(component, node, draw, nothing);
        }
        if (problem->states[fg_network_node(network, node).variable].marginals.probs) {
            fg_give_probs(component, node, nothing);
        } else if (problem->query->goal == FG_FIND_MARGINALS) {
            fg_give_moments(component, node, nothing, nothing, 0);
        }
    }
    return FG_OK;
}

/* Unknowns outside the reals that no factor touches: nothing determines them. */
static fg_status leave_undetermined(planner *plan, const fg_component *component) {
    if (!plan->total.undefined) {
        plan->total.undefined = fg_arena_printf(plan->problem->arena, "no factor determines %s",
                                                fg_name_node(component, 0).text);
    }
    return fg_give_nothing(component);
}

static fg_status give_up(planner *plan, const fg_component *component) {
    const fg_query *query = plan->problem->query;
    fg_error *error = &plan->problem->context->error;
    /* A solver that was made for the component's kind declines it only for its cost. */
    const bool is_unfit = !plan->obstacle || component->kind == FG_FORM_NONE ||
                          plan->decliner->kind != component->kind;
    if (is_unfit && query->method != FG_METHOD_AUTO) {
        return FG_FAIL(error, FG_POLARITY,
                       "the method \"%s\" cannot do this for %s%s%s; leave out `method`",
                       fg_method_names[query->method], fg_name_node(component, 0).text,
                       plan->obstacle ? ": " : "", plan->obstacle ? plan->obstacle : "");
    }
    if (is_unfit) {
        return fg_refuse_polarity(component, plan->obstacle);
    }
    const bool insisted = query->method == FG_METHOD_EXACT;
    return FG_FAIL(error, FG_TOO_EXPENSIVE, "%s; %s", plan->obstacle,
                   insisted ? "leave out `method` to allow an approximation"
                            : "clamp more variables, or ask for fewer");
}

/* How finely a network has been cut. */
typedef enum { WHOLE, BY_KIND, CONNECTED } grain;

static fg_status solve_network(planner *plan, const fg_network *network, grain cut);

static fg_status solve_parts(planner *plan, const fg_network *parts, size_t count, grain cut) {
    for (size_t i = 0; i < count; i++) {
        FG_TRY(solve_network(plan, &parts[i], cut));
    }
    return FG_OK;
}

/* Parts without a form go to the solvers one by one. But if they are many, they may well all have a
 * closed form, which is far quicker for all at once. */
static fg_status solve_by_kind(planner *plan, const fg_component *whole) {
    const fg_query *query = plan->problem->query;
    fg_network *parts;
    size_t count;
    FG_TRY(fg_split_network(plan->problem, whole->network, true, &parts, &count));
    const bool may_be_closed =
        count >= MANY_PARTS && !plan->chooser && query->goal != FG_FIND_BEST &&
        (query->method == FG_METHOD_AUTO || query->method == FG_METHOD_EXACT);
    const fg_status status =
        may_be_closed ? attempt(plan, &fg_conjugate_solver, whole) : FG_DECLINED;
    return status == FG_DECLINED ? solve_parts(plan, parts, count, BY_KIND) : status;
}

static fg_status solve_network(planner *plan, const fg_network *network, grain cut) {
    fg_problem *problem = plan->problem;
    const fg_component component = {problem, fg_kind_of(problem, network), NULL, network};
    const bool mixed = component.kind == FG_FORM_NONE;
    fg_network *parts;
    size_t count;
    if (mixed && cut == WHOLE) {
        return solve_by_kind(plan, &component);
    }
    if (mixed && network->term_count == 0) {
        return leave_undetermined(plan, &component);
    }
    plan->obstacle = NULL;
    if (plan->chooser) {
        const fg_solver *chosen = plan->chooser->choose(&component);
        return chosen ? run(plan, chosen, &component, plan->chooser->plan)
                      : fg_refuse_polarity(&component, NULL);
    }
    fg_status status = try_solvers(plan, &component, true);
    if (status == FG_DECLINED && plan->obstacle && !mixed && cut != CONNECTED) {
        FG_TRY(fg_split_network(problem, network, false, &parts, &count));
        if (count > 1) {
            return solve_parts(plan, parts, count, CONNECTED);
        }
    }
    if (status == FG_DECLINED) {
        plan->exact_obstacle = plan->obstacle;
        status = try_solvers(plan, &component, false);
    }
    return status == FG_DECLINED ? give_up(plan, &component) : status;
}

static fg_status write_report(const planner *plan, fg_arena *results, fg_answer *answer) {
    const fg_outcome *total = &plan->total;
    const fg_solver *leader = plan->leader;
    fg_report *report = &answer->report;
    *report = (fg_report){.method = leader ? leader->name : "evaluation",
                          .reason = leader ? fg_arena_printf(results, "%s", plan->leader_reason)
                                           : "Nothing that is unknown bears on the answer.",
                          .exact = total->exact,
                          .converged = total->converged,
                          .sweeps = total->sweeps,
                          .residual = total->residual,
                          .standard_error = total->standard_error,
                          .free_energy = total->exact || !leader ? "exact" : leader->free_energy};
    if (plan->leader_obstacle) {
        report->reason = fg_arena_printf(results, "Exact inference is out of reach: %s. %s",
                                         plan->leader_obstacle, report->reason);
    }
    answer->plan = plan->steps;
    answer->step_count = plan->steps ? plan->parts : 0;
    answer->log_z = total->log_z;
    if (total->undefined || !isfinite(total->log_z)) {
        report->undefined = fg_arena_printf(results, "%s",
                                            total->undefined ? total->undefined
                                                             : "it is past the range of a double");
        report->free_energy = "undefined";
        answer->log_z = NAN;
    }
    return results->status;
}

fg_status fg_solve(fg_problem *problem, fg_arena *results, fg_answer *answer) {
    const fg_chooser *chooser = problem->query->chooser;
    planner plan = {.problem = problem, .chooser = chooser, .total = fresh, .results = results};
    fg_network network;
    FG_TRY(fg_settle_integrated(problem));
    FG_TRY(chooser ? FG_OK : solve_chains(&plan));
    FG_TRY(fg_replace_streams(problem));
    FG_TRY(chooser ? FG_OK : fg_prune_plates(problem));
    FG_TRY(fg_expand(problem, &network, &plan.total));
    FG_TRY(chooser ? FG_OK : fg_prune(problem, &network));
    FG_TRY(network.node_count > 0 ? solve_network(&plan, &network, WHOLE) : FG_OK);
    return write_report(&plan, results, answer);
}
