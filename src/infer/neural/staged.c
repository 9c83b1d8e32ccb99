#include "infer/neural/staged.h"

#include <math.h>
#include <string.h>

#include "factors/types.h"
#include "graph/private.h"
#include "infer/lower.h"
#include "infer/neural/pooled.h"
#include "infer/neural/reweight.h"
#include "infer/neural/stages.h"
#include "math/dense.h"

typedef struct {
    fg_stages stages;
    const fg_query *query;
    fg_arena *results;
    const fg_graph *rest; /* without the stages */
    size_t passes;
    /* By variable, where a parameter's gradient from the rest is added. That is its state's unless
     * it is relayed, as the rest has shared its own gradients already. */
    double **gradients;

    /* With inverses */
    fg_pooled *pooled;
    fg_share *shares;
    double *pair_energies;
} staging;

bool fg_has_stages(const fg_graph *graph) {
    if (fg_count_role(graph, FG_ROLE_INVERSE) > 0 || fg_count_type(graph, &fg_ratio_type) > 0) {
        return true;
    }
    const size_t slots = fg_count_type(graph, &fg_network_type) > 0 ? fg_factor_slots(graph) : 0;
    for (size_t id = 0; id < slots; id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        if (factor && fg_is_function(factor)) {
            return true;
        }
    }
    return false;
}

static fg_value value_of(fg_arena *arena, const fg_state *state) {
    const fg_reference whole = fg_reference_whole(state->variable);
    return fg_elements_value(arena, state->variable, &whole, state->values);
}

/* An optimiser takes each stage's place. Default starts are pinned, as they depend on the stages.
 */
static fg_status make_rest(staging *s) {
    const fg_problem *problem = &s->stages.problem;
    fg_arena *arena = problem->arena;
    fg_builder factors = fg_build(arena, s->stages.count);
    for (const fg_stage *stage = s->stages.all; stage < s->stages.all + s->stages.count; stage++) {
        fg_builder optimiser = fg_build(arena, 3);
        fg_put(&optimiser, "name", fg_text(stage->factor->name));
        fg_put(&optimiser, "type", fg_text("optimiser"));
        fg_put(&optimiser, "of", fg_text(stage->output->variable->name));
        fg_push(&factors, fg_built_record(&optimiser));
    }
    fg_builder starts = fg_build(arena, 0);
    s->gradients = FG_ZEROS(arena, double *, problem->state_count);
    for (size_t id = 0; s->gradients && id < problem->state_count; id++) {
        const fg_parameter *parameter = fg_parameter_of(problem->graph, id);
        const fg_variable *variable = problem->states[id].variable;
        if (parameter && !parameter->value) {
            fg_put(&starts, variable->name, value_of(arena, &problem->states[id]));
        }
        if (parameter && s->query->gradient) {
            s->gradients[id] = fg_is_relayed(problem, id)
                                   ? FG_ZEROS(arena, double, variable->count * variable->size)
                                   : problem->states[id].gradient;
        }
    }
    fg_builder edit = fg_build(arena, 2);
    fg_put(&edit, "factors", fg_built_list(&factors));
    fg_put(&edit, "parameters", fg_built_record(&starts));
    return fg_edit_built(problem->context, problem->graph, &edit, &s->rest);
}

/* The answer goes to `results`. */
static fg_status infer_rest(const staging *s, fg_arena *arena, fg_arena *results,
                            fg_answer *answer) {
    fg_context *context = s->stages.problem.context;
    fg_builder outputs = fg_build(arena, s->stages.count);
    for (const fg_stage *stage = s->stages.all; stage < s->stages.all + s->stages.count; stage++) {
        fg_put(&outputs, stage->output->variable->name, value_of(arena, stage->output));
    }
    const fg_graph *placed;
    FG_TRY(
        fg_edit_field(context, s->rest, "parameters", fg_built_record(&outputs), arena, &placed));
    const fg_status status = fg_infer_reweighted(context, placed, s->query, results, answer);
    fg_graph_release(placed);
    return status;
}

static fg_status pull_back(staging *s, const fg_answer *answer, fg_arena *arena) {
    const double weight = 1 / (double)s->passes;
    for (const fg_gradient *g = answer->gradients; g < answer->gradients + answer->gradient_count;
         g++) {
        const size_t id = g->variable->id;
        fg_axpy(g->variable->count * g->variable->size, weight, g->values,
                s->gradients[id] ? s->gradients[id] : s->stages.problem.states[id].gradient);
    }
    return fg_pull_back_stages(&s->stages, weight, arena);
}

static fg_status collect_gradients(const staging *s, fg_answer *answer) {
    const fg_problem *problem = &s->stages.problem;
    fg_gradient *gradients = FG_TAKE(s->results, fg_gradient, answer->gradient_count);
    FG_TRY(s->results->status);
    fg_share_gradients(problem);
    answer->gradients = gradients;
    answer->gradient_count = 0;
    for (size_t id = 0; id < problem->state_count; id++) {
        const fg_variable *variable = problem->states[id].variable;
        double *gradient = problem->states[id].gradient;
        if (!s->gradients[id]) {
            continue;
        }
        if (s->gradients[id] != gradient) {
            fg_axpy(variable->count * variable->size, 1, s->gradients[id], gradient);
        }
        FG_TRY(fg_freeze_gradient(problem->graph, variable, problem->arena, gradient));
        gradients[answer->gradient_count++] = (fg_gradient){variable, gradient};
    }
    return FG_OK;
}

/* Averaging over draws */

static fg_status pool_beliefs(const staging *s, const fg_answer *drawn, fg_arena *arena) {
    for (size_t i = 0; i < s->query->belief_count; i++) {
        fg_belief belief = drawn->beliefs[i];
        for (const fg_stage *stage = s->stages.all; stage < s->stages.all + s->stages.count;
             stage++) {
            if (stage->noise && stage->output->variable == belief.variable) {
                FG_TRY(fg_posterior_of(stage, &s->query->beliefs[i], arena, &belief));
            }
        }
        fg_pool_belief(&s->pooled[i], 1, &belief);
    }
    return FG_OK;
}

/* Makes the answer, which began as the first draw's, the mean over all so far. */
static fg_status average(staging *s, size_t pass, const fg_answer *drawn, double entropy,
                         fg_answer *answer) {
    const double share = 1 / (double)(pass + 1);
    if (pass == 0) {
        s->pooled = fg_pooled_new(s->rest, s->query, s->results);
        s->shares = FG_TAKE(s->results, fg_share, drawn->share_count);
        s->pair_energies = FG_ZEROS(s->results, double, s->stages.pairs);
        FG_TRY(s->results->status);
        answer->shares = s->shares;
    }
    s->pair_energies[pass / 2] += (drawn->free_energy - entropy) / 2;
    answer->log_z += share * (drawn->log_z + entropy - answer->log_z);
    answer->loss += share * (drawn->loss - answer->loss);
    answer->energy += share * (drawn->energy - answer->energy);
    for (size_t i = 0; i < drawn->share_count; i++) {
        s->shares[i] = pass == 0 ? drawn->shares[i] : s->shares[i];
        s->shares[i].energy += share * (drawn->shares[i].energy - s->shares[i].energy);
        s->shares[i].kind = "monte_carlo";
    }
    return FG_OK;
}

static fg_status finish_average(const staging *s, fg_answer *answer) {
    const size_t pairs = s->stages.pairs;
    answer->beliefs = fg_pooled_beliefs(s->pooled, s->query->belief_count, s->results);
    answer->free_energy = answer->loss - answer->log_z;
    answer->entropy = answer->energy + answer->log_z;
    double squares = 0;
    for (size_t i = 0; i < pairs; i++) {
        squares += pow(s->pair_energies[i] - answer->free_energy, 2);
    }
    fg_report *report = &answer->report;
    report->method = "amortised";
    report->exact = false;
    report->free_energy = report->undefined ? report->free_energy : "monte_carlo";
    report->reason = "An inverse gives the posterior, so the free energy is an upper bound, "
                     "estimated by sampling.";
    if (pairs > 1 && !report->undefined) {
        report->standard_error = sqrt(squares / (double)(pairs * (pairs - 1)));
    }
    return s->results->status;
}

static fg_status run_pass(staging *s, size_t pass, fg_arena *arena, fg_answer *answer) {
    double entropy;
    fg_answer drawn;
    FG_TRY(fg_run_stages(&s->stages, pass, arena, &entropy));
    FG_TRY(infer_rest(s, arena, pass == 0 ? s->results : arena, &drawn));
    if (pass == 0) {
        *answer = drawn;
    }
    if (s->stages.pairs > 0) {
        FG_TRY(average(s, pass, &drawn, entropy, answer));
        FG_TRY(pool_beliefs(s, &drawn, arena));
    }
    return s->query->gradient ? pull_back(s, &drawn, arena) : FG_OK;
}

static fg_status infer(staging *s, fg_answer *answer) {
    const fg_problem *problem = &s->stages.problem;
    FG_TRY(fg_find_stages(&s->stages, fg_can_pool(problem->graph, s->query), s->results));
    FG_TRY(make_rest(s));
    s->passes = s->stages.pairs > 0 ? 2 * s->stages.pairs : 1;
    for (size_t pass = 0; pass < s->passes; pass++) {
        fg_arena arena;
        fg_arena_init(&arena, problem->context);
        const fg_status status = run_pass(s, pass, &arena, answer);
        fg_arena_free(&arena);
        FG_TRY(status);
    }
    FG_TRY(s->stages.pairs > 0 ? finish_average(s, answer) : FG_OK);
    return s->query->gradient ? collect_gradients(s, answer) : FG_OK;
}

fg_status fg_infer_staged(fg_context *context, const fg_graph *graph, const fg_query *query,
                          fg_arena *arena, fg_answer *answer) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_query values_only = {.gradient = query->gradient, .flat = query->flat};
    staging s = {.stages = {.problem = {.context = context,
                                        .arena = &scratch,
                                        .graph = graph,
                                        .query = &values_only},
                            .random = fg_random_seeded(query->seed)},
                 .query = query,
                 .results = arena};
    const fg_status status = infer(&s, answer);
    fg_graph_release(s.rest);
    fg_arena_free(&scratch);
    return status;
}
