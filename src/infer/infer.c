/* One inference from end to end, and so the one place where a free energy is put together. */
#include <math.h>
#include <string.h>

#include "graph/private.h"
#include "infer/densities.h"
#include "infer/forms/energy.h"
#include "infer/forms/gradient.h"
#include "infer/forms/operands.h"
#include "infer/incremental/tracker.h"
#include "infer/loss/loss.h"
#include "infer/lower.h"
#include "infer/neural/staged.h"
#include "infer/twin.h"

#define NAME(constant, name) name,
const char *const fg_method_names[] = {FG_METHODS(NAME) NULL};
const char *const fg_schedule_names[] = {FG_SCHEDULES(NAME) NULL};

fg_query fg_query_default(void) {
    return (fg_query){.sweeps = {.damping = NAN, .tolerance = 1e-9, .max_sweeps = 1000}};
}

static fg_status collect_shares(const fg_problem *problem, fg_arena *results, fg_answer *answer) {
    fg_share *shares = FG_TAKE(results, fg_share, problem->plate_count);
    FG_TRY(results->status);
    const bool defined = !answer->report.undefined;
    answer->energy = defined ? 0 : NAN;
    for (size_t i = 0; i < problem->plate_count; i++) {
        const char *name = problem->plates[i].batch.factor->name;
        shares[i] = (fg_share){fg_arena_text(results, name, strlen(name)), NAN,
                               answer->report.free_energy, false};
        if (defined) {
            const fg_plate *plate = &problem->plates[i];
            double energy = 0;
            FG_TRY(plate->form.kind == FG_FORM_NONE ? FG_OK
                                                    : fg_plate_energy(problem, plate, &energy));
            shares[i].energy = energy + plate->energy;
        }
        answer->energy += shares[i].energy;
    }
    answer->shares = shares;
    answer->share_count = problem->plate_count;
    answer->entropy = answer->energy + answer->log_z;
    return results->status;
}

static fg_status collect_gradients(fg_problem *problem, fg_arena *results, fg_answer *answer) {
    if (answer->report.undefined) {
        return FG_FAIL(&problem->context->error, FG_UNDERDETERMINED,
                       "there is no free energy to differentiate: %s", answer->report.undefined);
    }
    for (size_t i = 0; i < problem->plate_count; i++) {
        FG_TRY(fg_pull_back(problem->context, &problem->plates[i], problem->arena));
        fg_scatter_gradients(problem, &problem->plates[i].batch);
    }
    fg_share_gradients(problem);
    fg_gradient *gradients =
        FG_TAKE(results, fg_gradient, fg_count_role(problem->graph, FG_ROLE_OPTIMISER));
    FG_TRY(results->status);
    answer->gradients = gradients;
    for (size_t id = 0; id < problem->state_count; id++) {
        const fg_state *state = &problem->states[id];
        if (fg_parameter_of(problem->graph, id)) {
            gradients[answer->gradient_count++] = (fg_gradient){state->variable, state->gradient};
            FG_TRY(fg_freeze_gradient(problem->graph, state->variable, problem->arena,
                                      state->gradient));
        }
    }
    return FG_OK;
}

static fg_status infer(fg_problem *problem, fg_arena *results, fg_answer *answer) {
    *answer = (fg_answer){.energy = NAN, .entropy = NAN};
    FG_TRY(fg_load_states(problem, results));
    FG_TRY(fg_lower_plates(problem));
    FG_TRY(fg_solve(problem, results, answer));
    answer->free_energy = 0 - answer->log_z;
    if (problem->query->goal == FG_FIND_PLAN) {
        return FG_OK;
    }
    FG_TRY(fg_collect_beliefs(problem, results, answer));
    FG_TRY(problem->query->parts ? collect_shares(problem, results, answer) : FG_OK);
    return problem->query->gradient ? collect_gradients(problem, results, answer) : FG_OK;
}

fg_status fg_infer_visiting(fg_context *context, const fg_graph *graph, const fg_query *query,
                            const fg_visitor *visitor, fg_arena *arena, fg_answer *answer) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_problem problem = {.context = context,
                          .arena = &scratch,
                          .graph = graph,
                          .query = query,
                          .takes_streams = !query->parts && !query->counted,
                          .is_visited = visitor != NULL};
    fg_status status = infer(&problem, arena, answer);
    if (status == FG_OK && visitor) {
        status = visitor->visit(visitor->user, &problem, answer);
    }
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_infer_densities(fg_context *context, const fg_graph *graph, const fg_query *query,
                             fg_arena *arena, fg_answer *answer) {
    fg_status status = fg_infer_incrementally(context, graph, query, arena, answer);
    status =
        status == FG_DECLINED ? fg_infer_on_twin(context, graph, query, arena, answer) : status;
    return status == FG_DECLINED ? fg_infer_visiting(context, graph, query, NULL, arena, answer)
                                 : status;
}

fg_status fg_infer_with(fg_context *context, const fg_graph *graph, const fg_query *query,
                        const fg_chooser *chooser, fg_arena *arena, fg_answer *answer) {
    fg_query chosen = *query;
    chosen.chooser = chooser;
    return fg_infer_densities(context, graph, &chosen, arena, answer);
}

fg_status fg_infer_unstaged(fg_context *context, const fg_graph *graph, const fg_query *query,
                            fg_arena *arena, fg_answer *answer) {
    if (fg_count_role(graph, FG_ROLE_LOSS) == 0 || query->goal != FG_FIND_MARGINALS) {
        return fg_infer_densities(context, graph, query, arena, answer);
    }
    /* Losses may be inferred on a private edit, which can inherit what this finds, but not hand it
     * on. */
    const fg_status status = fg_infer_incrementally(context, graph, query, arena, answer);
    return status == FG_DEFERRED || status == FG_CANCELLED
               ? status
               : fg_infer_losses(context, graph, query, arena, answer);
}

fg_status fg_infer(fg_context *context, const fg_graph *graph, const fg_query *query,
                   fg_arena *arena, fg_answer *answer) {
    return fg_has_stages(graph) ? fg_infer_staged(context, graph, query, arena, answer)
                                : fg_infer_unstaged(context, graph, query, arena, answer);
}
