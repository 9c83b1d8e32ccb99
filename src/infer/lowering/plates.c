/* The second stage of lowering: each density in its form, with room for the adjoints that the query
 * needs of it. */
#include <math.h>
#include <string.h>

#include "infer/forms/enumerated.h"
#include "infer/forms/gradient.h"
#include "infer/forms/operands.h"
#include "infer/forms/plate.h"
#include "infer/forms/stretches.h"
#include "infer/forms/tallied.h"
#include "infer/lower.h"
#include "math/dense.h"

enum { FEWEST_STREAMED = 512 }; /* rows; a shorter table stays in the cache */

/* Whether a belief is wanted of what the type has integrated out. It is a mixture, weighted by the
 * counts of its own row. */
static bool is_predicted(const fg_problem *problem, const fg_plate *plate) {
    return plate->form.integrated &&
           problem->states[fg_integrated_of(plate)->variable].marginals.count > 0;
}

static bool needs_adjoints(const fg_problem *problem, const fg_plate *plate) {
    const fg_factor *factor = plate->batch.factor;
    bool needed =
        problem->query->parts || (problem->query->gradient && fg_wants_gradient(&plate->batch));
    needed |= problem->query->counted && strcmp(factor->name, problem->query->counted) == 0;
    return needed || is_predicted(problem, plate);
}

static fg_status add_adjoints(fg_problem *problem, fg_plate *plate) {
    return needs_adjoints(problem, plate) ? fg_make_adjoints(problem->arena, plate) : FG_OK;
}

static fg_status lower_whole(fg_problem *problem, fg_batch batch, fg_plate *plate) {
    FG_TRY(fg_lower_batch(problem->context, &batch, problem->arena, plate));
    const fg_status status = fg_enumerate(problem->context, problem->arena, plate);
    FG_TRY(status == FG_DECLINED ? FG_OK : status);
    return add_adjoints(problem, plate);
}

static fg_status lower_as_stream(fg_problem *problem, fg_plate *plate) {
    const fg_factor *factor = plate->batch.factor;
    if (!problem->takes_streams || factor->count < FEWEST_STREAMED) {
        return FG_DECLINED;
    }
    for (int i = 0; i < factor->argument_count; i++) {
        if (factor->arguments[i].source == FG_FROM_FORMULA) {
            return fg_stream_tallies(problem->context, problem->query->goal == FG_FIND_MARGINALS,
                                     problem->arena, plate);
        }
    }
    return factor->type->stream
               ? factor->type->stream(problem->context, &plate->batch, problem->arena, &plate->form)
               : FG_DECLINED;
}

/* A regression at given coefficients is quicker to score with no form of the whole (known_rows.c).
 */
static bool may_go_without_form(const fg_problem *problem, const fg_batch *batch) {
    bool has_formula = false;
    bool known = problem->takes_streams && !problem->is_visited;
    for (int i = 0; i < batch->factor->argument_count && known; i++) {
        const bool is_formula = batch->factor->arguments[i].source == FG_FROM_FORMULA;
        has_formula |= is_formula;
        known = is_formula || batch->operands[i].known;
    }
    return known && has_formula && fg_is_long(batch);
}

fg_status fg_lower_density(fg_problem *problem, const fg_factor *factor) {
    fg_plate *plate = &problem->plates[problem->plate_count++];
    *plate = (fg_plate){0};
    FG_TRY(fg_spend(problem->context, 100));
    FG_TRY(fg_load_batch(problem, factor, &plate->batch));
    if (may_go_without_form(problem, &plate->batch)) {
        return fg_drop_form(problem->arena, plate);
    }
    const fg_status status = lower_as_stream(problem, plate);
    /* What is invalid is refused by `lower`, so that the error is always the same. */
    if (status == FG_DECLINED || status == FG_INVALID ||
        (status == FG_OK && is_predicted(problem, plate))) {
        return lower_whole(problem, plate->batch, plate);
    }
    FG_TRY(status);
    return add_adjoints(problem, plate);
}

/* What the stream has integrated out is settled by now, so it has to stay so. */
static fg_status replace_stream(fg_problem *problem, fg_plate *plate) {
    const bool was_integrated = plate->form.integrated;
    FG_TRY(lower_whole(problem, plate->batch, plate));
    return was_integrated && fg_misses_outcomes(plate) ? fg_integrate_outcomes(problem, plate)
                                                       : FG_OK;
}

fg_status fg_replace_streams(fg_problem *problem) {
    for (fg_plate *plate = problem->plates; plate < problem->plates + problem->plate_count;
         plate++) {
        FG_TRY(!plate->settled && fg_is_for_chains(&plate->form) ? replace_stream(problem, plate)
                                                                 : FG_OK);
    }
    return FG_OK;
}

fg_status fg_lower_likelihood(fg_problem *problem, const fg_variable *variable, double *table) {
    static const fg_channel channels[] = {{.name = "of", .takes = FG_TAKES_VARIABLE}, {0}};
    static const fg_factor_type soft_evidence = {.name = "likelihood", .channels = channels};
    const size_t states = variable->states;
    fg_arena *arena = problem->arena;
    fg_factor *factor = FG_TAKE(arena, fg_factor, 1);
    fg_argument *of = FG_TAKE(arena, fg_argument, 1);
    fg_port *port = FG_TAKE(arena, fg_port, 1);
    const char *name = fg_arena_printf(arena, "likelihood of %s", variable->name);
    FG_TRY(arena->status);

    fg_marginals span = {0};
    for (size_t element = 0; element < variable->count; element++) {
        if (isnan(table[element * states])) {
            fg_fill(states, 1, table + element * states);
        } else {
            fg_want(&span, element, element + 1);
        }
    }
    if (span.count == 0) {
        return FG_OK;
    }
    *of = (fg_argument){.source = FG_FROM_VARIABLE,
                        .size = 1,
                        .domain = FG_DISCRETE,
                        .states = states,
                        .reference = {.variable = variable->id,
                                      .count = span.count,
                                      .start = (int32_t)span.first,
                                      .step = 1}};
    *factor = (fg_factor){.type = &soft_evidence,
                          .name = name,
                          .count = span.count,
                          .arguments = of,
                          .argument_count = 1};
    *port = (fg_port){.size = states};
    fg_plate *plate = &problem->plates[problem->plate_count++];
    *plate = (fg_plate){.form = {.kind = FG_FORM_TABLE,
                                 .ports = port,
                                 .port_count = 1,
                                 .child = -1,
                                 .size = states,
                                 .table = {table + span.first * states, states}}};
    FG_TRY(fg_load_batch(problem, factor, &plate->batch));
    return add_adjoints(problem, plate);
}

static fg_status lower_likelihood(fg_problem *problem, const fg_variable *variable) {
    FG_TRY(fg_spend(problem->context, 2 * (double)variable->count * (double)variable->states));
    double *table = FG_TAKE(problem->arena, double, variable->count * variable->states);
    FG_TRY(problem->arena->status);
    fg_read_likelihood(problem->graph, variable->id, 0, variable->count, table);
    return fg_lower_likelihood(problem, variable, table);
}

fg_status fg_lower_plates(fg_problem *problem) {
    const fg_graph *graph = problem->graph;
    size_t soft = 0;
    for (size_t id = 0; id < problem->state_count; id++) {
        soft += fg_has_likelihood(graph, id);
    }
    problem->plates =
        FG_TAKE(problem->arena, fg_plate, fg_count_role(graph, FG_ROLE_DENSITY) + soft);
    FG_TRY(problem->arena->status);
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        if (factor && factor->type->role == FG_ROLE_DENSITY && factor->count > 0) {
            FG_TRY(fg_lower_density(problem, factor));
        }
    }
    for (size_t id = 0; soft > 0 && id < problem->state_count; id++) {
        if (fg_has_likelihood(graph, id)) {
            FG_TRY(lower_likelihood(problem, problem->states[id].variable));
        }
    }
    return FG_OK;
}
