#include "infer/mixed/ep/propagation.h"

#include <math.h>

#include "base/memory.h"
#include "infer/mixed/ep/site.h"
#include "infer/mixed/subsystem.h"

enum { PATIENCE = 12, USUAL_SWEEPS = 80, WORK_PER_CASE = 150, WORK_PER_RELATION = 400 };

/* The share of the way that sites move. It shrinks whenever PATIENCE sweeps bring no progress. */
static const double first_step = 0.6;
static const double step_shrinkage = 0.6;
static const double least_step = 0.05;

typedef struct {
    const fg_mixed *model;
    fg_context *context;
    fg_outcome *outcome;
    fg_subsystem subsystem;
    fg_switches switches; /* with a table for each site */
    fg_site *sites;
    size_t site_count;
    fg_site **site_of; /* by the subsystem's term, or NULL */
    fg_site_room *room;
    bool is_final, is_degenerate;
} propagator;

static double work_of(const fg_relation *relation) {
    const double size = (double)relation->width;
    return (double)relation->case_count * (WORK_PER_CASE + 4 * size * size * size);
}

static const double *probs_of(const propagator *p, size_t site) {
    return p->switches.counts + p->switches.table_at[site];
}

static fg_status check_sites(const propagator *p) {
    return p->is_degenerate ? FG_FAIL(&p->context->error, FG_DECLINED,
                                      "what a switched factor sees is fixed exactly, or in one of "
                                      "its states not at all; add noise, or a prior")
                            : FG_OK;
}

static fg_status make_sites(propagator *p, fg_arena *arena, fg_node_list *scopes) {
    const fg_mixed *model = p->model;
    for (uint32_t term = 0; term < p->subsystem.count; term++) {
        const fg_relation *relation = p->subsystem.relations[term];
        if (relation->case_count > 1) {
            fg_site *site = p->site_of[term] = &p->sites[p->site_count];
            FG_TRY(fg_spend(p->context, work_of(relation)));
            FG_TRY(fg_site_init(model, relation, p->room, arena, site));
            p->subsystem.rows[term] = &site->rows;
            scopes[p->site_count++] = relation->switches;
        }
    }
    return FG_OK;
}

static fg_status set_up(propagator *p, fg_arena *arena) {
    const uint32_t count = p->model->relation_count;
    fg_node_list *scopes = FG_TAKE(arena, fg_node_list, count);
    p->sites = FG_TAKE(arena, fg_site, count);
    p->site_of = FG_ZEROS(arena, fg_site *, count);
    FG_TRY(fg_site_room_new(p->model, arena, &p->room));
    FG_TRY(fg_subsystem_open(p->model, NULL, count, false, arena, &p->subsystem));
    FG_TRY(make_sites(p, arena, scopes));
    FG_TRY(fg_switches_open(p->model, scopes, p->site_count, arena, &p->switches));
    double log_z;
    FG_TRY(fg_switches_sum(&p->switches, false, &log_z));
    for (size_t i = 0; i < p->site_count; i++) {
        p->is_degenerate |= !fg_site_start(&p->sites[i], probs_of(p, i));
    }
    return check_sites(p);
}

static bool wants_node(void *user, uint32_t node) {
    const propagator *p = user;
    return fg_node_wanted(&p->model->component, p->subsystem.nodes[node]);
}

static void take_node(void *user, uint32_t node, const double *mean, const double *cov,
                      size_t stride) {
    const propagator *p = user;
    fg_give_moments(&p->model->component, p->subsystem.nodes[node], mean, cov, stride);
}

static bool wants_term(void *user, uint32_t term) {
    const propagator *p = user;
    return p->is_final
               ? !p->site_of[term] && fg_wants_credit(p->model, p->subsystem.relations[term])
               : p->site_of[term] != NULL;
}

static void take_term(void *user, uint32_t term, const fg_linear_posterior *posterior,
                      const double *cov) {
    propagator *p = user;
    const fg_relation *relation = p->subsystem.relations[term];
    if (p->is_final) {
        fg_credit_case(p->model, relation, relation->cases, 1, posterior);
    } else {
        p->is_degenerate |= !fg_site_observe(p->site_of[term], posterior->mean, cov, p->room);
    }
}

static fg_status solve_reals(propagator *p, double *log_z) {
    const fg_sink sink = {.wants_node = wants_node,
                          .node = p->is_final ? take_node : NULL,
                          .wants_term = wants_term,
                          .term = take_term,
                          .with_term_cov = !p->is_final,
                          .user = p};
    fg_subsolution solution;
    FG_TRY(fg_subsystem_solve(&p->subsystem, &sink, &solution));
    *log_z = solution.log_z;
    FG_TRY(p->is_final ? fg_subsystem_judge(&p->subsystem, &solution, p->outcome) : FG_OK);
    return solution.log_z > -INFINITY ? check_sites(p)
                                      : fg_subsystem_refuse(&p->subsystem, &solution);
}

/* Brings the tables and their counts up to date with the sites. */
static fg_status weigh_cases(propagator *p, double *log_z) {
    double of_reals;
    FG_TRY(solve_reals(p, &of_reals));
    for (size_t i = 0; i < p->site_count; i++) {
        FG_TRY(fg_spend(p->context, work_of(p->sites[i].relation)));
        p->is_degenerate |=
            !fg_site_weigh(&p->sites[i], p->room, p->switches.logs + p->switches.table_at[i]);
    }
    FG_TRY(check_sites(p));
    FG_TRY(fg_switches_sum(&p->switches, false, log_z));
    *log_z += of_reals;
    return FG_OK;
}

static fg_status move_sites(propagator *p, double step, double *distance) {
    *distance = 0;
    for (size_t i = 0; i < p->site_count; i++) {
        FG_TRY(fg_spend(p->context, 2 * work_of(p->sites[i].relation)));
        p->is_degenerate |= !fg_site_move(&p->sites[i], probs_of(p, i), step, p->room, distance);
    }
    return check_sites(p);
}

static fg_status iterate(propagator *p, fg_outcome *outcome) {
    const fg_sweep_options *options = &p->model->lowered.query->sweeps;
    const bool adapts = isnan(options->damping);
    double step = adapts ? first_step : 1 - options->damping;
    double least = INFINITY;
    size_t idle = 0;
    outcome->exact = outcome->converged = false;
    outcome->sweeps = 0;
    FG_TRY(weigh_cases(p, &outcome->log_z));
    do {
        FG_TRY(move_sites(p, step, &outcome->residual));
        FG_TRY(weigh_cases(p, &outcome->log_z));
        outcome->converged = outcome->residual <= options->tolerance;
        fg_report_progress(p->context,
                           &(fg_progress){"sweep", ++outcome->sweeps, options->max_sweeps,
                                          outcome->residual, -outcome->log_z});
        idle = outcome->residual < 0.9 * least ? 0 : idle + 1;
        least = idle == 0 ? outcome->residual : least;
        if (adapts && idle == PATIENCE) {
            step *= step_shrinkage;
            least = INFINITY;
        }
    } while (!outcome->converged && outcome->sweeps < options->max_sweeps &&
             (!adapts || step >= least_step) && !fg_out_of_time(p->context));
    if (!outcome->converged && adapts && step < least_step) {
        outcome->reason = "Expectation propagation kept circling between rival explanations, such "
                          "as two times for one jump, so it was slowed to a stop among them.";
    }
    return FG_OK;
}

static fg_status give_marginals(propagator *p, fg_arena *arena) {
    double log_z;
    p->is_final = true;
    FG_TRY(solve_reals(p, &log_z));
    FG_TRY(fg_switches_sum(&p->switches, true, &log_z));
    for (size_t i = 0; i < p->site_count; i++) {
        if (fg_wants_credit(p->model, p->sites[i].relation)) {
            FG_TRY(fg_spend(p->context, 2 * work_of(p->sites[i].relation)));
            fg_site_credit(p->model, &p->sites[i], probs_of(p, i), p->room);
        }
    }
    return fg_mixed_pull_back(p->model, arena);
}

/* The switches are chosen by the tables, and the real nodes exactly, given those. For the best, the
 * tables are then swapped for the true density there. */
static fg_status give_joint_states(propagator *p, fg_arena *arena, fg_outcome *outcome) {
    const fg_mixed *model = p->model;
    uint32_t *states = FG_TAKE(arena, uint32_t, model->component.network->node_count);
    double log_peak;
    const fg_query *query = model->lowered.query;
    FG_TRY(fg_switches_choose(&p->switches, query->goal, fg_draw_count(query), outcome->seed, arena,
                              &log_peak));
    fg_switches_give(&p->switches, fg_draw_count(query));
    for (size_t i = 0; i < p->site_count; i++) {
        const fg_relation *relation = p->sites[i].relation;
        fg_switches_recall(&p->switches, 0, relation->switches, states);
        log_peak -=
            p->switches
                .logs[p->switches.table_at[i] + fg_joint_state(model, relation->switches, states)];
    }
    fg_subsystem_close(&p->subsystem);
    FG_TRY(fg_subsystem_open(model, NULL, model->relation_count, true, arena, &p->subsystem));
    FG_TRY(fg_subsystem_realise(&p->subsystem, &p->switches, ~outcome->seed, states, arena,
                                &log_peak));
    outcome->log_z = query->goal == FG_FIND_BEST ? log_peak : outcome->log_z;
    return FG_OK;
}

static fg_status propagate(propagator *p, fg_arena *arena, fg_outcome *outcome) {
    FG_TRY(set_up(p, arena));
    FG_TRY(iterate(p, outcome));
    return fg_draw_count(p->model->lowered.query) == 0 ? give_marginals(p, arena)
                                                       : give_joint_states(p, arena, outcome);
}

static void close_propagator(propagator *p) {
    fg_subsystem_close(&p->subsystem);
    fg_switches_close(&p->switches);
}

static fg_status settle(propagator *p, fg_arena *arena, uint32_t *likeliest, double *log_z) {
    fg_outcome outcome;
    double log_peak;
    FG_TRY(set_up(p, arena));
    FG_TRY(iterate(p, &outcome));
    FG_TRY(fg_switches_choose(&p->switches, FG_FIND_BEST, 1, 0, arena, &log_peak));
    fg_switches_recall(&p->switches, 0, fg_all_switches(&p->switches), likeliest);
    *log_z = outcome.log_z;
    return FG_OK;
}

fg_status fg_propagate_switches(const fg_mixed *model, uint32_t *likeliest, double *log_z) {
    propagator p = {.model = model, .context = model->lowered.context};
    fg_arena scratch;
    fg_arena_init(&scratch, p.context);
    const fg_status status = settle(&p, &scratch, likeliest, log_z);
    close_propagator(&p);
    fg_arena_free(&scratch);
    return status;
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *arena,
                     fg_outcome *outcome) {
    propagator p = {.model = plan, .context = component->problem->context, .outcome = outcome};
    const fg_status status = propagate(&p, arena, outcome);
    close_propagator(&p);
    return status;
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    fg_mixed *model;
    FG_TRY(fg_mixed_new(component, &model));
    analysis->plan = model;
    FG_TRY(fg_read_relations(model));
    analysis->bytes = 2 * (double)model->arena.bytes;
    for (uint32_t i = 0; i < model->relation_count; i++) {
        analysis->work += USUAL_SWEEPS * (WORK_PER_RELATION + 2 * work_of(&model->relations[i]));
    }
    return FG_OK;
}

const fg_solver fg_switching_solver = {
    .name = "switching_ep",
    .reason = "The model is linear and Gaussian given its switches, so expectation propagation "
              "passes between the two sides.",
    .free_energy = "ep",
    .method = FG_METHOD_EP,
    .kind = FG_FORM_NONE,
    .analyse = analyse,
    .run = run,
    .best = run,
    .draw = run,
};
