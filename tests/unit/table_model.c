#include "table_model.h"

#include <math.h>

#include "base/memory.h"

static const double widest_log = 700; /* of a weight that a double holds */

table_model *model_new(uint64_t seed) {
    static const double spreads[] = {1, 3, 40, 300, 1500};
    table_model *model = FG_ZEROS(&arena, table_model, 1);
    model->random = fg_random_seeded(seed);
    model->spread = spreads[model_pick(model, FG_LENGTH(spreads))];
    model->zeros = 0.15 * (double)model_pick(model, 3);
    return model;
}

size_t model_pick(table_model *model, size_t bound) {
    return fg_random_below(&model->random, bound);
}

size_t model_add_variable(table_model *model, size_t states, size_t count, double observed) {
    double *data = FG_TAKE(&arena, double, count);
    for (size_t i = 0; i < count; i++) {
        const bool known = fg_random_uniform(&model->random) < observed;
        data[i] = known ? (double)model_pick(model, states) : NAN;
    }
    model->variables[model->variable_count] = (model_variable){states, count, data};
    return model->variable_count++;
}

static double draw_entry(table_model *model, model_entries entries) {
    const double spread = entries == LOG_WEIGHTS ? model->spread : fmin(model->spread, widest_log);
    const double uniform = fg_random_uniform(&model->random);
    const double logarithm = fg_random_uniform(&model->random) < model->zeros ? -INFINITY
                             : entries == PROBABILITIES                       ? -spread * uniform
                                                        : spread * (2 * uniform - 1);
    return entries == LOG_WEIGHTS ? logarithm : exp(logarithm);
}

static void normalise(size_t states, double *probs) {
    double total = 0;
    for (size_t i = 0; i < states; i++) {
        total += probs[i];
    }
    for (size_t i = 0; i < states; i++) {
        probs[i] = total > 0 ? probs[i] / total : 1 / (double)states;
    }
}

void model_add_factor(table_model *model, model_factor factor) {
    size_t states = 1;
    factor.size = 1;
    for (int port = 0; port < factor.port_count; port++) {
        states = model->variables[factor.ports[port].variable].states;
        factor.size *= states;
    }
    const size_t total = factor.size * (factor.each ? factor.rows : 1);
    factor.numbers = FG_TAKE(&arena, double, total);
    for (size_t i = 0; i < total; i++) {
        factor.numbers[i] = draw_entry(model, factor.entries);
    }
    for (size_t i = 0; factor.entries == PROBABILITIES && i < total; i += states) {
        normalise(states, factor.numbers + i);
    }
    ck_assert_uint_lt(model->factor_count, MOST_FACTORS);
    model->factors[model->factor_count++] = factor;
}

static fg_value numbers_of(const table_model *model, const model_factor *factor) {
    size_t *shape = FG_TAKE(&arena, size_t, MOST_PORTS);
    for (int port = 0; port < factor->port_count; port++) {
        shape[port] = model->variables[factor->ports[port].variable].states;
    }
    if (!factor->each) {
        return fg_tensor(factor->numbers, factor->port_count, shape);
    }
    fg_builder each = fg_build(&arena, 1);
    fg_put(&each, "each",
           fg_stack(&arena, factor->numbers, factor->rows, factor->port_count, shape));
    return fg_built_record(&each);
}

fg_value model_declare_factor(const table_model *model, size_t index) {
    const model_factor *factor = &model->factors[index];
    fg_value *ports = FG_TAKE(&arena, fg_value, MOST_PORTS);
    const size_t port_count = (size_t)factor->port_count;
    for (size_t i = 0; i < port_count; i++) {
        const model_port port = factor->ports[i];
        ports[i] = fg_text(fg_arena_printf(&arena, "v%zu[%zu:%zu]", port.variable, port.start,
                                           port.start + factor->rows));
    }
    fg_builder record = fg_build(&arena, 5);
    fg_put(&record, "name", fg_text(fg_arena_printf(&arena, "%zu", index)));
    if (factor->entries == PROBABILITIES) {
        fg_put(&record, "type", fg_text("table"));
        fg_put(&record, "of", ports[port_count - 1]);
        fg_put(&record, "given", fg_list(ports, port_count - 1));
        fg_put(&record, "probs", numbers_of(model, factor));
    } else {
        fg_put(&record, "type", fg_text("potential"));
        fg_put(&record, "over", fg_list(ports, port_count));
        fg_put(&record, factor->entries == WEIGHTS ? "values" : "log_values",
               numbers_of(model, factor));
    }
    return fg_built_record(&record);
}

void model_add_random_factor(table_model *model, size_t most_ports) {
    model_factor factor = {.entries = model_pick(model, 3),
                           .rows = 1,
                           .port_count = 1 + (int)model_pick(model, most_ports)};
    for (int port = 0; port < factor.port_count; port++) {
        factor.ports[port].variable = model_pick(model, model->variable_count);
        /* Only a potential names a variable twice. */
        for (int other = 0; other < port; other++) {
            if (factor.ports[other].variable == factor.ports[port].variable) {
                factor.entries = WEIGHTS;
            }
        }
    }
    model_add_factor(model, factor);
}

const fg_graph *model_graph(const table_model *model) {
    fg_builder variables = fg_build(&arena, model->variable_count);
    fg_builder data = fg_build(&arena, model->variable_count);
    fg_builder factors = fg_build(&arena, model->factor_count);
    for (size_t i = 0; i < model->variable_count; i++) {
        const model_variable *variable = &model->variables[i];
        fg_push(&variables,
                json("{'name': 'v%zu', 'type': 'discrete', 'states': %zu, 'count': %zu}", i,
                     variable->states, variable->count));
        fg_put(&data, fg_arena_printf(&arena, "v%zu", i),
               fg_tensor(variable->data, 1, &variable->count));
    }
    for (size_t i = 0; i < model->factor_count; i++) {
        fg_push(&factors, model_declare_factor(model, i));
    }
    fg_builder edit = fg_build(&arena, 3);
    fg_put(&edit, "variables", fg_built_list(&variables));
    fg_put(&edit, "factors", fg_built_list(&factors));
    fg_put(&edit, "data", fg_built_record(&data));
    return edited(NULL, fg_built_record(&edit));
}

fg_query query_everything(const fg_graph *graph) {
    fg_query query = query_all(graph);
    query.parts = true;
    return query;
}

static double energy_of(const fg_answer *answer, const char *factor) {
    size_t i = 0;
    while (strcmp(answer->shares[i].factor, factor) != 0) {
        i++;
    }
    return answer->shares[i].energy;
}

void assert_same_answer(const fg_query *query, const fg_answer *got, const fg_answer *expected) {
    assert_close(1, &got->free_energy, &expected->free_energy, 1e-10);
    for (size_t i = 0; i < query->belief_count; i++) {
        assert_close(query->beliefs[i].count * got->beliefs[i].variable->states,
                     got->beliefs[i].probs, expected->beliefs[i].probs, 1e-9);
    }
    for (size_t i = 0; query->parts && i < expected->share_count; i++) {
        const double energy = energy_of(got, expected->shares[i].factor);
        assert_close(1, &energy, &expected->shares[i].energy, 1e-7);
    }
}

/* One joint state after another. */
typedef struct {
    const table_model *model;
    size_t *states[MOST_VARIABLES];
    double *logs[MOST_FACTORS];
    double energies[MOST_FACTORS]; /* at this state */
} enumerator;

static enumerator *first_state(const table_model *model) {
    enumerator *e = FG_ZEROS(&arena, enumerator, 1);
    e->model = model;
    for (size_t v = 0; v < model->variable_count; v++) {
        const model_variable *variable = &model->variables[v];
        e->states[v] = FG_TAKE(&arena, size_t, variable->count);
        for (size_t i = 0; i < variable->count; i++) {
            e->states[v][i] = isnan(variable->data[i]) ? 0 : (size_t)variable->data[i];
        }
    }
    for (size_t f = 0; f < model->factor_count; f++) {
        const model_factor *factor = &model->factors[f];
        const size_t total = factor->size * (factor->each ? factor->rows : 1);
        e->logs[f] = FG_TAKE(&arena, double, total);
        for (size_t i = 0; i < total; i++) {
            e->logs[f][i] =
                factor->entries == LOG_WEIGHTS ? factor->numbers[i] : log(factor->numbers[i]);
        }
    }
    return e;
}

/* False when it comes round to the first again. */
static bool next_state(enumerator *e) {
    for (size_t v = 0; v < e->model->variable_count; v++) {
        const model_variable *variable = &e->model->variables[v];
        for (size_t i = 0; i < variable->count; i++) {
            if (isnan(variable->data[i])) {
                if (++e->states[v][i] < variable->states) {
                    return true;
                }
                e->states[v][i] = 0;
            }
        }
    }
    return false;
}

static double total_energy(enumerator *e) {
    double total = 0;
    for (size_t f = 0; f < e->model->factor_count; f++) {
        const model_factor *factor = &e->model->factors[f];
        e->energies[f] = 0;
        for (size_t row = 0; row < factor->rows; row++) {
            size_t at = factor->each ? row : 0;
            for (int i = 0; i < factor->port_count; i++) {
                const model_port port = factor->ports[i];
                at = at * e->model->variables[port.variable].states +
                     e->states[port.variable][port.start + row];
            }
            e->energies[f] -= e->logs[f][at];
        }
        total += e->energies[f];
    }
    return total;
}

/* -log Z, with the least energy so far taken out of the sum. */
static double free_energy_of(enumerator *e) {
    double least = INFINITY;
    double sum = 0;
    do {
        const double energy = total_energy(e);
        if (energy < least) {
            sum = sum * exp(energy - least) + 1;
            least = energy;
        } else if (isfinite(energy)) {
            sum += exp(least - energy);
        }
    } while (next_state(e));
    return least - log(sum);
}

static fg_answer expectations(enumerator *e, const fg_query *query, double free_energy) {
    const table_model *model = e->model;
    fg_belief *beliefs = FG_ZEROS(&arena, fg_belief, query->belief_count);
    fg_share *shares = FG_ZEROS(&arena, fg_share, model->factor_count);
    double *probs[MOST_VARIABLES];
    for (size_t b = 0; b < query->belief_count; b++) {
        const fg_reference *asked = &query->beliefs[b];
        probs[b] =
            FG_ZEROS(&arena, double, asked->count * model->variables[asked->variable].states);
        beliefs[b].probs = probs[b];
    }
    for (size_t f = 0; f < model->factor_count; f++) {
        shares[f].factor = fg_arena_printf(&arena, "%zu", f);
    }
    do {
        const double probability = exp(free_energy - total_energy(e));
        for (size_t b = 0; b < query->belief_count; b++) {
            const fg_reference *asked = &query->beliefs[b];
            for (size_t i = 0; i < asked->count; i++) {
                probs[b][i * model->variables[asked->variable].states +
                         e->states[asked->variable][fg_element(asked, i)]] += probability;
            }
        }
        for (size_t f = 0; probability > 0 && f < model->factor_count; f++) {
            shares[f].energy += probability * e->energies[f];
        }
    } while (next_state(e));
    return (fg_answer){.free_energy = free_energy,
                       .beliefs = beliefs,
                       .shares = shares,
                       .share_count = model->factor_count};
}

const char *assert_as_enumerated(const table_model *model, const fg_graph *graph,
                                 const fg_query *query) {
    enumerator *e = first_state(model);
    const double free_energy = free_energy_of(e);
    fg_answer answer;
    if (isinf(free_energy)) {
        assert_refused(fg_infer(&context, graph, query, &arena, &answer), FG_IMPOSSIBLE_DATA,
                       "factor");
        return NULL;
    }
    assert_ok(fg_infer(&context, graph, query, &arena, &answer));
    ck_assert(answer.report.exact);
    const fg_answer expected = expectations(e, query, free_energy);
    assert_same_answer(query, &answer, &expected);
    return answer.report.method;
}

static double energy_of_draw(enumerator *e, const fg_answer *answer, size_t draw) {
    for (size_t v = 0; v < e->model->variable_count; v++) {
        const size_t count = e->model->variables[v].count;
        for (size_t i = 0; i < count; i++) {
            e->states[v][i] = (size_t)answer->beliefs[v].draws[draw * count + i];
        }
    }
    return total_energy(e);
}

static void assert_frequencies(const fg_belief *drawn, const double *probs, size_t draws) {
    const fg_variable *variable = drawn->variable;
    double *counts = FG_ZEROS(&arena, double, variable->count * variable->states);
    for (size_t i = 0; i < draws * variable->count; i++) {
        counts[i % variable->count * variable->states + (size_t)drawn->draws[i]]++;
    }
    for (size_t i = 0; i < variable->count * variable->states; i++) {
        const double expected = (double)draws * probs[i];
        if (fabs(counts[i] - expected) > 3 + 6 * sqrt(expected * fabs(1 - probs[i]))) {
            ck_abort_msg("%g draws of %s, where %g were expected", counts[i], variable->name,
                         expected);
        }
    }
}

static void assert_draws(enumerator *e, const fg_graph *graph, const fg_answer *marginals,
                         size_t draws, double least) {
    fg_query query = query_all(graph);
    query.goal = FG_FIND_DRAWS;
    query.draws = draws;
    fg_answer answer;
    assert_ok(fg_infer(&context, graph, &query, &arena, &answer));
    double sum = 0;
    double squares = 0;
    for (size_t draw = 0; draw < draws; draw++) {
        const double energy = energy_of_draw(e, &answer, draw);
        if (!(isfinite(energy) && energy >= least - 1e-6)) {
            ck_abort_msg("a draw has the energy %g, and the best %g", energy, least);
        }
        sum += energy - marginals->energy;
        squares += (energy - marginals->energy) * (energy - marginals->energy);
    }
    ck_assert_double_le(fabs(sum), 5 * sqrt(squares) + 50);
    for (size_t v = 0; v < query.belief_count; v++) {
        assert_frequencies(&answer.beliefs[v], marginals->beliefs[v].probs, draws);
    }
}

void assert_joint_states(const table_model *model, const fg_graph *graph, size_t draws,
                         bool enumerate) {
    fg_query query = query_everything(graph);
    fg_answer marginals;
    fg_answer best;
    const fg_status status = fg_infer(&context, graph, &query, &arena, &marginals);
    query.parts = false;
    query.goal = FG_FIND_BEST;
    ck_assert_int_eq(fg_infer(&context, graph, &query, &arena, &best), status);
    if (status != FG_OK) {
        return;
    }
    enumerator *e = first_state(model);
    double least = enumerate ? INFINITY : best.free_energy;
    while (enumerate) {
        least = fmin(least, total_energy(e));
        enumerate = next_state(e);
    }
    assert_close(1, &best.free_energy, &least, 1e-11);
    assert_close(1, &(double){energy_of_draw(e, &best, 0)}, &least, 1e-11);
    assert_draws(e, graph, &marginals, draws, least);
}

void assert_survives_any_budget(const fg_graph *graph, fg_query query) {
    query.method = FG_METHOD_EXACT;
    fg_status status = FG_OVERLOADED;
    for (size_t bytes = 1024; status != FG_OK; bytes += bytes / 64) {
        fg_context tight;
        fg_context_init(&tight);
        tight.budget = fg_budget_new(bytes);
        fg_arena results;
        fg_arena_init(&results, &tight);
        fg_answer answer;
        status = fg_infer(&tight, graph, &query, &results, &answer);
        ck_assert_msg(status == FG_OK || status == FG_OVERLOADED || status == FG_TOO_EXPENSIVE,
                      "%s", tight.error.detail);
        fg_arena_free(&results);
        ck_assert_uint_eq(fg_budget_used(tight.budget), 0);
        fg_budget_free(tight.budget);
    }
}
