#include "infer/neural/reweight.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factors/neural.h"
#include "factors/types.h"
#include "graph/private.h"
#include "infer/densities.h"
#include "infer/forms/operands.h"
#include "infer/lower.h"
#include "infer/neural/pooled.h"
#include "math/dense.h"

enum {
    MOST_DRAWS = 32768,
    FEWEST_DRAWS = 1024,
    MOST_NUMBERS = 1 << 22, /* in all the draws, unless that makes too few */
    FEWEST_EFFECTIVE = 100, /* draws' worth of weight, to have converged */
};

typedef struct {
    fg_problem problem; /* loaded, and never solved */
    const fg_query *query;
    fg_batch *ratios; /* those that score something unknown */
    size_t ratio_count;
    fg_reference *wanted; /* the query's beliefs, and then what the ratios score */
    size_t wanted_count;
    const fg_graph *plain; /* without those ratios */
} reweighting;

static bool all_known(const fg_batch *batch) {
    bool known = true;
    for (int i = 0; i < batch->factor->argument_count; i++) {
        known &= batch->operands[i].known;
    }
    return known;
}

static fg_status add_ratio(reweighting *r, const fg_batch *batch) {
    for (int i = 0; i < batch->factor->argument_count; i++) {
        const fg_argument *argument = &batch->factor->arguments[i];
        if (batch->operands[i].known) {
            continue;
        }
        if (argument->source != FG_FROM_VARIABLE || argument->channel != FG_RATIO_OVER) {
            return FG_DECLINED;
        }
        r->wanted[r->wanted_count++] = argument->reference;
    }
    r->ratios[r->ratio_count++] = *batch;
    return FG_OK;
}

static size_t count_ratio_arguments(const fg_graph *graph) {
    size_t count = 0;
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        count += factor && factor->type == &fg_ratio_type ? (size_t)factor->argument_count : 0;
    }
    return count;
}

static fg_status gather(reweighting *r, size_t arguments) {
    fg_problem *problem = &r->problem;
    FG_TRY(fg_load_states(problem, problem->arena));
    r->ratios = FG_TAKE(problem->arena, fg_batch, arguments);
    r->wanted = FG_TAKE(problem->arena, fg_reference, r->query->belief_count + arguments);
    fg_builder names = fg_build(problem->arena, 0);
    FG_TRY(problem->arena->status);
    for (; r->wanted_count < r->query->belief_count; r->wanted_count++) {
        r->wanted[r->wanted_count] = r->query->beliefs[r->wanted_count];
    }
    for (size_t id = 0; id < fg_factor_slots(problem->graph); id++) {
        const fg_factor *factor = fg_factor_at(problem->graph, id);
        if (!factor || factor->count == 0 ||
            (factor->type != &fg_ratio_type && factor->type->role != FG_ROLE_LOSS)) {
            continue;
        }
        fg_batch batch;
        FG_TRY(fg_load_batch(problem, factor, &batch));
        if (!all_known(&batch)) {
            FG_TRY(factor->type == &fg_ratio_type ? add_ratio(r, &batch) : FG_DECLINED);
            fg_push(&names, fg_text(factor->name));
        }
    }
    return r->ratio_count == 0 ? FG_DECLINED
                               : fg_edit_field(problem->context, problem->graph, "remove",
                                               fg_built_list(&names), problem->arena, &r->plain);
}

/* An argument's values for each draw and row. `drawn` is NULL if they are known. */
static fg_rows spread(const fg_batch *batch, int argument, const double *drawn, size_t draws,
                      fg_arena *arena) {
    const fg_argument *of = &batch->factor->arguments[argument];
    const size_t rows = fg_multiply_sizes(draws, batch->count);
    double *values = FG_TAKE(arena, double, fg_multiply_sizes(rows, of->size));
    for (size_t row = 0; values && row < rows; row++) {
        const double *from =
            drawn ? drawn + (of->reference.single ? row / batch->count : row) * of->size
                  : fg_row(batch->operands[argument].values, row % batch->count);
        memcpy(values + row * of->size, from, of->size * sizeof *values);
    }
    return (fg_rows){values, of->size};
}

/* Adds a ratio's logits to the draws' log weights, and moves *drawn past what it scores. */
static fg_status score(const reweighting *r, fg_batch batch, const fg_belief **drawn, size_t draws,
                       double *log_weights) {
    const size_t rows = batch.count;
    for (int i = 0; i < fg_arguments_in(batch.factor, FG_RATIO_OVER); i++) {
        const double *values = batch.operands[i].known ? NULL : (*drawn)++->draws;
        batch.operands[i].values = spread(&batch, i, values, draws, r->problem.arena);
    }
    FG_TRY(r->problem.arena->status);
    batch.count *= draws;
    fg_perceptron *perceptron;
    FG_TRY(fg_perceptron_run(r->problem.context, &batch, FG_RATIO_OVER, r->problem.arena,
                             &perceptron));
    for (size_t row = 0; row < batch.count; row++) {
        log_weights[row / rows] += perceptron->outputs[row];
    }
    return FG_OK;
}

static size_t numbers_in(const reweighting *r, size_t wanted) {
    return r->wanted[wanted].count * fg_variable_at(r->plain, r->wanted[wanted].variable)->size;
}

static fg_status draw(const reweighting *r, size_t *draws, fg_answer *drawn) {
    size_t numbers = 1;
    for (size_t i = 0; i < r->wanted_count; i++) {
        numbers += numbers_in(r, i);
    }
    fg_query query = *r->query;
    query.goal = FG_FIND_DRAWS;
    query.beliefs = r->wanted;
    query.belief_count = r->wanted_count;
    query.draws = *draws =
        fg_max_size(FEWEST_DRAWS, fg_min_size(MOST_DRAWS, MOST_NUMBERS / numbers));
    const fg_status status =
        fg_infer_densities(r->problem.context, r->plain, &query, r->problem.arena, drawn);
    return status == FG_UNDERDETERMINED || status == FG_POLARITY ? FG_DECLINED : status;
}

static fg_status pool(const reweighting *r, const fg_answer *drawn, size_t draws,
                      const double *log_weights, fg_arena *results, fg_answer *answer) {
    fg_pooled *pooled = fg_pooled_new(r->plain, r->query, results);
    FG_TRY(results->status);
    double largest = -INFINITY;
    for (size_t d = 0; d < draws; d++) {
        largest = fmax(largest, log_weights[d]);
    }
    double sum = 0;
    double squares = 0;
    for (size_t d = 0; d < draws; d++) {
        const double weight = exp(log_weights[d] - largest);
        sum += weight;
        squares += weight * weight;
        for (size_t i = 0; i < r->query->belief_count && weight > 0; i++) {
            FG_TRY(fg_spend(r->problem.context,
                            20 + (double)(numbers_in(r, i) * pooled[i].variable->size)));
            fg_pool_draw(&pooled[i], weight, drawn->beliefs[i].draws + d * numbers_in(r, i));
        }
    }
    const double effective = sum * sum / squares;
    answer->beliefs = fg_pooled_beliefs(pooled, r->query->belief_count, results);
    answer->log_z += largest + log(sum / (double)draws);
    answer->free_energy = answer->loss - answer->log_z;
    fg_report *report = &answer->report;
    report->method = "reweighting";
    report->exact = false;
    report->converged &= effective >= FEWEST_EFFECTIVE;
    report->free_energy = report->undefined ? report->free_energy : "monte_carlo";
    report->standard_error = sqrt(fmax(0, 1 / effective - 1 / (double)draws));
    report->reason = fg_arena_printf(
        results, "Ratio factors weigh %zu draws, which are then worth %.0f.", draws, effective);
    return results->status;
}

static fg_status reweight(reweighting *r, size_t arguments, fg_arena *results, fg_answer *answer) {
    size_t draws;
    fg_answer drawn;
    FG_TRY(gather(r, arguments));
    FG_TRY(draw(r, &draws, &drawn));
    double *log_weights = FG_ZEROS(r->problem.arena, double, draws);
    FG_TRY(r->problem.arena->status);
    const fg_belief *scored = drawn.beliefs + r->query->belief_count;
    for (size_t i = 0; i < r->ratio_count; i++) {
        FG_TRY(score(r, r->ratios[i], &scored, draws, log_weights));
    }
    fg_query energy_alone = *r->query;
    energy_alone.belief_count = 0;
    FG_TRY(fg_infer_unstaged(r->problem.context, r->plain, &energy_alone, results, answer));
    return pool(r, &drawn, draws, log_weights, results, answer);
}

fg_status fg_infer_reweighted(fg_context *context, const fg_graph *graph, const fg_query *query,
                              fg_arena *arena, fg_answer *answer) {
    const size_t arguments = count_ratio_arguments(graph);
    fg_status status = FG_DECLINED;
    if (arguments > 0 && !query->gradient && !query->parts && fg_can_pool(graph, query)) {
        fg_arena scratch;
        fg_arena_init(&scratch, context);
        const fg_query values_only = {0};
        reweighting r = {.problem = {.context = context,
                                     .arena = &scratch,
                                     .graph = graph,
                                     .query = &values_only},
                         .query = query};
        status = reweight(&r, arguments, arena, answer);
        fg_graph_release(r.plain);
        fg_arena_free(&scratch);
    }
    return status == FG_DECLINED ? fg_infer_unstaged(context, graph, query, arena, answer) : status;
}
