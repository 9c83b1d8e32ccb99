#include "infer/lowering/states.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "graph/difference.h"
#include "infer/lower.h"
#include "infer/start/start.h"
#include "math/dense.h"

typedef struct fg_flat_data {
    const fg_graph *graph;
    fg_state *states; /* by variable */
} fg_flat_data;

/* Copies a variable's data in parts, and counts each piece's gaps while it is in the cache. */
enum { PARTS = 2, PIECE = 1 << 12, FEWEST_SHARED = 1 << 17 };
typedef struct {
    const fg_graph *graph;
    const fg_variable *variable;
    double *values;
    size_t parts, gaps[PARTS];
} reading;

static void read_part(void *user, size_t part, int lane) {
    reading *r = user;
    const size_t size = r->variable->size;
    const size_t end = r->variable->count * (part + 1) / r->parts;
    size_t gaps = 0;
    (void)lane;
    for (size_t first = r->variable->count * part / r->parts, count; first < end; first += count) {
        count = fg_min_size(1 + PIECE / size, end - first);
        fg_read_data(r->graph, r->variable->id, first, count, r->values + first * size);
        gaps += fg_count_nan(count * size, r->values + first * size);
    }
    r->gaps[part] = gaps;
}

static fg_status load_data(fg_context *context, const fg_graph *graph, size_t id, fg_arena *arena,
                           fg_state *state) {
    const fg_variable *variable = fg_variable_at(graph, id);
    const size_t size = variable->count * variable->size;
    *state = (fg_state){.variable = variable, .known = size == 0};
    if (!fg_has_data(graph, id)) {
        return FG_OK;
    }
    FG_TRY(fg_spend(context, (double)size));
    double *values = FG_TAKE(arena, double, size);
    FG_TRY(arena->status);
    reading r = {graph, variable, values, size >= FEWEST_SHARED ? PARTS : 1, {0}};
    if (r.parts > 1) {
        fg_parallel(context, r.parts, read_part, &r);
    } else {
        read_part(&r, 0, 0);
    }
    const size_t gaps = r.gaps[0] + r.gaps[1];
    state->known = gaps == 0;
    state->values = gaps == size ? NULL : values;
    return FG_OK;
}

fg_status fg_flatten_data(fg_context *context, const fg_graph *graph, fg_arena *arena,
                          const fg_flat_data **flat) {
    const fg_flat_data made = {graph, FG_TAKE(arena, fg_state, fg_variable_slots(graph))};
    *flat = fg_arena_copy(arena, &made, 1, sizeof made);
    FG_TRY(arena->status);
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        FG_TRY(load_data(context, graph, id, arena, &made.states[id]));
    }
    return FG_OK;
}

static bool can_borrow(const fg_flat_data *flat, const fg_graph *graph, size_t id) {
    const fg_variable *variable = fg_variable_at(graph, id);
    return flat && id < fg_variable_slots(flat->graph) && flat->states[id].variable == variable &&
           fg_next_changed_element(flat->graph, graph, id, 0) == variable->count;
}

/* A clamp on a parameter takes the place of the optimiser's value. */
static fg_status add_parameter(fg_problem *problem, fg_survey **survey,
                               const fg_parameter *parameter, fg_state *state) {
    const fg_variable *variable = state->variable;
    const size_t size = variable->count * variable->size;
    const double *clamped = state->values;
    state->known = true;
    if (parameter->seen && !clamped) {
        state->values = parameter->seen;
        return FG_OK;
    }
    double *values = FG_TAKE(problem->arena, double, size);
    FG_TRY(problem->arena->status);
    state->values = values;
    if (parameter->seen) {
        memcpy(values, parameter->seen, size * sizeof(double));
    } else {
        FG_TRY(*survey ? FG_OK
                       : fg_survey_new(problem->context, problem->graph, problem->arena, survey));
        FG_TRY(fg_start(problem->context, *survey, variable, FG_DEFAULT_SEED, false, values));
    }
    for (size_t i = 0; clamped && i < size; i++) {
        values[i] = isnan(clamped[i]) ? values[i] : clamped[i];
    }
    return FG_OK;
}

static fg_status load(fg_problem *problem, fg_survey **survey, size_t id, fg_arena *results) {
    fg_state *state = &problem->states[id];
    if (can_borrow(problem->query->flat, problem->graph, id)) {
        *state = problem->query->flat->states[id];
    } else {
        FG_TRY(load_data(problem->context, problem->graph, id, problem->arena, state));
    }
    const fg_parameter *parameter = fg_parameter_of(problem->graph, id);
    const size_t size = state->variable->count * state->variable->size;
    FG_TRY(parameter ? fg_spend(problem->context, (double)size) : FG_OK);
    if (parameter && problem->query->gradient) {
        state->gradient = FG_ZEROS(results, double, size);
        FG_TRY(results->status);
    }
    return parameter ? add_parameter(problem, survey, parameter, state) : FG_OK;
}

void fg_want(fg_marginals *marginals, size_t first, size_t end) {
    if (marginals->count > 0) {
        end = fg_max_size(end, marginals->first + marginals->count);
        first = fg_min_size(first, marginals->first);
    }
    marginals->first = first;
    marginals->count = end - first;
}

static void want_reference(fg_problem *problem, const fg_reference *reference) {
    if (reference->count > 0) {
        const fg_extent span = fg_extent_of(reference);
        fg_want(&problem->states[reference->variable].marginals, span.first, span.end);
    }
}

/* A long array often has a few static unknowns beside it. With this much slack, its results can be
 * a solver's scratch for them all. */
enum { SLACK_SHARE = 256 };

static void make_room(const fg_query *query, fg_state *state, fg_arena *results) {
    const fg_variable *variable = state->variable;
    fg_marginals *marginals = &state->marginals;
    const size_t numbers = marginals->count * variable->size;
    if (query->goal != FG_FIND_MARGINALS) {
        marginals->draws =
            FG_TAKE(results, double, fg_multiply_sizes(fg_draw_count(query), numbers));
    } else if (variable->domain == FG_DISCRETE) {
        marginals->probs = FG_TAKE(results, double, marginals->count * variable->states);
    } else {
        const size_t side = variable->dimension;
        marginals->slack = marginals->count / SLACK_SHARE;
        marginals->mean = FG_TAKE(results, double, numbers + marginals->slack);
        marginals->cov = FG_TAKE(
            results, double, fg_multiply_sizes(marginals->count * side + marginals->slack, side));
        const size_t quantiles = fg_multiply_sizes(numbers, query->quantile_count);
        if (quantiles > 0 && (marginals->quantiles = FG_TAKE(results, double, quantiles))) {
            fg_fill(quantiles, NAN, marginals->quantiles);
        }
    }
}

fg_status fg_expect_beliefs(fg_problem *problem, fg_arena *results) {
    const fg_query *query = problem->query;
    for (size_t i = 0; i < query->belief_count; i++) {
        want_reference(problem, &query->beliefs[i]);
    }
    fg_want_representatives(problem);
    for (size_t id = 0; id < problem->state_count; id++) {
        if (problem->states[id].marginals.count > 0) {
            make_room(query, &problem->states[id], results);
        }
    }
    return results->status;
}

fg_status fg_load_states(fg_problem *problem, fg_arena *results) {
    const fg_query *query = problem->query;
    problem->state_count = fg_variable_slots(problem->graph);
    FG_TRY(fg_spend(problem->context, 30 * (double)(problem->state_count + query->belief_count)));
    problem->states = FG_TAKE(problem->arena, fg_state, problem->state_count);
    FG_TRY(problem->arena->status);
    fg_survey *survey = NULL; /* made for the first parameter that has no value */
    for (size_t id = 0; id < problem->state_count; id++) {
        FG_TRY(load(problem, &survey, id, results));
    }
    FG_TRY(fg_merge_relays(problem));
    return fg_expect_beliefs(problem, results);
}
