#include "infer/discrete/compiled.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/discrete/circuit.h"
#include "infer/discrete/range_flags.h"
#include "infer/lower.h"

enum { MOST_VARIABLES = 1024, MOST_ROWS = 8 * MOST_VARIABLES, WORK_PER_GATE = 2 };
enum { FEW_VARIABLES = 120, VARIABLES_PER_BELIEF = 4 };

/* Kept with the graph's structure. Its nodes are the variables, and it has no wires if the graph
 * has no circuit. */
typedef struct {
    fg_arena arena;
    fg_circuit circuit;
} compilation;

/* Making the circuit */

static bool has_plain_variables(const fg_graph *graph) {
    const size_t count = fg_variable_slots(graph);
    bool plain = count <= MOST_VARIABLES;
    for (size_t id = 0; id < count && plain; id++) {
        const fg_variable *variable = fg_variable_at(graph, id);
        plain = variable->domain == FG_DISCRETE && variable->count == 1 && variable->states > 1;
    }
    return plain;
}

static bool has_plain_factors(const fg_graph *graph) {
    const size_t densities = fg_count_role(graph, FG_ROLE_DENSITY);
    size_t rows = fg_factor_slots(graph);
    for (size_t id = 0; id < fg_factor_slots(graph) && rows <= MOST_ROWS; id++) {
        rows += fg_factor_at(graph, id) ? fg_factor_at(graph, id)->count : 0;
    }
    return rows <= MOST_ROWS &&
           densities + fg_count_role(graph, FG_ROLE_DATA) == fg_factor_count(graph);
}

/* Whether the form is the same whatever is known, and is one term in every row. */
static bool is_plain_table(const fg_plate *plate) {
    const fg_factor *factor = plate->batch.factor;
    bool plain = plate->form.kind == FG_FORM_TABLE && !plate->form.integrated && !plate->parts;
    for (int i = 0; i < factor->argument_count && plain; i++) {
        plain = factor->arguments[i].source != FG_FROM_FORMULA;
    }
    return plain;
}

/* Lowers the graph as if it had no data. */
static fg_status lower_bare(fg_problem *problem, fg_network *network) {
    problem->state_count = fg_variable_slots(problem->graph);
    problem->states = FG_TAKE(problem->arena, fg_state, problem->state_count);
    FG_TRY(problem->arena->status);
    for (size_t id = 0; id < problem->state_count; id++) {
        problem->states[id] = (fg_state){.variable = fg_variable_at(problem->graph, id)};
    }
    FG_TRY(fg_lower_plates(problem));
    for (size_t i = 0; i < problem->plate_count; i++) {
        FG_TRY(is_plain_table(&problem->plates[i]) ? FG_OK : FG_DECLINED);
    }
    fg_outcome of_constants = {0};
    FG_TRY(fg_expand(problem, network, &of_constants));
    return of_constants.log_z == 0 ? FG_OK : FG_DECLINED;
}

static fg_status compile(fg_context *context, const fg_graph *graph, compilation *made) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_query query = fg_query_default();
    fg_problem problem = {.context = context, .arena = &scratch, .graph = graph, .query = &query};
    fg_network network;
    const fg_component whole = {.problem = &problem, .kind = FG_FORM_TABLE, .network = &network};
    fg_status status = has_plain_factors(graph) ? lower_bare(&problem, &network) : FG_DECLINED;
    if (status == FG_OK) {
        status = fg_circuit_build(&whole, &made->arena, &made->circuit);
    }
    fg_arena_free(&scratch);
    if (status != FG_OK) {
        made->circuit.wire_count = 0;
        fg_arena_free(&made->arena);
    }
    /* Any other failure would only come again, and data may be all that the graph lacks. */
    return fg_is_interruption(status) ? status : FG_OK;
}

static void finish_compilation(void *object) {
    fg_arena_free(&((compilation *)object)->arena);
}

static bool has_soft_evidence(const fg_graph *graph) {
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        if (fg_has_likelihood(graph, id)) {
            return true;
        }
    }
    return false;
}

/* Soft evidence would be lowered with the factors, so the job is then left to a later call. */
static fg_status make_compilation(fg_context *context, const fg_graph *graph, void **object) {
    FG_TRY(has_plain_variables(graph) && !has_soft_evidence(graph) ? FG_OK : FG_DECLINED);
    compilation *made = *object = fg_shared_new(context, sizeof *made, finish_compilation);
    if (!made) {
        return context->error.status;
    }
    fg_arena_init(&made->arena, context);
    return compile(context, graph, made);
}

/* Running it */

static void weigh_states(const fg_graph *graph, size_t id, double *weights) {
    if (fg_has_likelihood(graph, id)) {
        fg_read_likelihood(graph, id, 0, 1, weights);
        const size_t states = isnan(*weights) ? fg_variable_at(graph, id)->states : 0;
        for (size_t state = 0; state < states; state++) {
            weights[state] = 1;
        }
    }
    double known = NAN;
    if (fg_has_data(graph, id)) {
        fg_read_data(graph, id, 0, 1, &known);
    }
    const size_t states = isnan(known) ? 0 : fg_variable_at(graph, id)->states;
    for (size_t state = 0; state < states; state++) {
        weights[state] *= state == (size_t)known;
    }
}

/* False if the result cannot be trusted. `slopes` starts as zeros, and ends as dZ/d value. */
__attribute__((noinline)) static bool evaluate(const fg_circuit *circuit, double *restrict values,
                                               double *restrict slopes) {
    const fg_gate *const first = circuit->gates;
    const fg_gate *const end = first + circuit->gate_count;
    for (const fg_gate *gate = first; gate < end; gate++) {
        values[gate->sum] += values[gate->left] * values[gate->right];
    }
    slopes[circuit->z] = 1;
    for (const fg_gate *gate = end; gate-- > first;) {
        const double slope = slopes[gate->sum];
        slopes[gate->left] += slope * values[gate->right];
        slopes[gate->right] += slope * values[gate->left];
    }
    return values[circuit->z] > 0;
}

/* Puts a variable's probabilities in the place of its weights. */
static void find_marginal(size_t states, const double *slopes, double *weights) {
    double total = 0;
    for (size_t state = 0; state < states; state++) {
        total += weights[state] * slopes[state];
    }
    for (size_t state = 0; state < states; state++) {
        weights[state] = weights[state] * slopes[state] / total;
    }
}

static fg_status give_beliefs(const fg_circuit *circuit, const fg_graph *graph,
                              const fg_query *query, const double *values, const double *slopes,
                              fg_arena *arena, fg_answer *answer) {
    fg_belief *beliefs = FG_TAKE(arena, fg_belief, query->belief_count);
    FG_TRY(arena->status);
    for (size_t i = 0; i < query->belief_count; i++) {
        const fg_variable *variable = fg_variable_at(graph, query->beliefs[i].variable);
        const size_t first = circuit->first_weight[variable->id];
        double *probs = fg_arena_copy(arena, values + first, variable->states, sizeof *probs);
        FG_TRY(arena->status);
        find_marginal(variable->states, slopes + first, probs);
        beliefs[i] = (fg_belief){.variable = variable, .probs = probs};
    }
    answer->beliefs = beliefs;
    return FG_OK;
}

static fg_status run(const fg_circuit *circuit, const fg_graph *graph, const fg_query *query,
                     fg_arena *scratch, fg_arena *arena, fg_answer *answer) {
    double *values = FG_ZEROS(scratch, double, 2 * circuit->wire_count);
    FG_TRY(scratch->status);
    double *slopes = mempcpy(values, circuit->start, circuit->wire_count * sizeof *values);
    for (size_t id = 0, count = fg_variable_slots(graph); id < count; id++) {
        weigh_states(graph, id, values + circuit->first_weight[id]);
    }
    fg_clear_range_flags();
    FG_TRY(evaluate(circuit, values, slopes) && !fg_has_left_range() ? FG_OK : FG_DECLINED);
    const double log_z = log(values[circuit->z]);
    *answer = (fg_answer){.report = {.method = fg_junction_tree_solver.name,
                                     .reason = fg_junction_tree_solver.reason,
                                     .exact = true,
                                     .converged = true,
                                     .sweeps = 1,
                                     .free_energy = "exact"},
                          .log_z = log_z,
                          .free_energy = 0 - log_z,
                          .energy = NAN,
                          .entropy = NAN};
    return give_beliefs(circuit, graph, query, values, slopes, arena, answer);
}

/* A question about little of a larger graph is left to the planner, which sets the rest aside, or
 * redoes only what an edit has touched. */
static bool asks_for_marginals(const fg_graph *graph, const fg_query *query) {
    if (fg_variable_slots(graph) > FEW_VARIABLES + VARIABLES_PER_BELIEF * query->belief_count) {
        return false;
    }
    bool has_unknown = false;
    for (size_t i = 0; i < query->belief_count; i++) {
        if (query->beliefs[i].count != 1) {
            return false;
        }
        has_unknown = has_unknown || !fg_has_data(graph, query->beliefs[i].variable);
    }
    return has_unknown && query->goal == FG_FIND_MARGINALS && !query->parts && !query->gradient &&
           (query->method == FG_METHOD_AUTO || query->method == FG_METHOD_EXACT) &&
           !query->chooser && !query->counted;
}

fg_status fg_infer_compiled(fg_context *context, const fg_graph *graph, const fg_query *query,
                            fg_arena *arena, fg_answer *answer) {
    FG_TRY(asks_for_marginals(graph, query) ? FG_OK : FG_DECLINED);
    const void *memo;
    FG_TRY(fg_structure_memo(context, graph, FG_MEMO_CIRCUIT, make_compilation, &memo));
    const fg_circuit *circuit = &((const compilation *)memo)->circuit;
    FG_TRY(circuit->wire_count > 0 ? FG_OK : FG_DECLINED);
    FG_TRY(fg_spend(context, WORK_PER_GATE * (double)circuit->gate_count));
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = run(circuit, graph, query, &scratch, arena, answer);
    fg_arena_free(&scratch);
    return status;
}
