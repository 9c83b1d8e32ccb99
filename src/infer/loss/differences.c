#include "infer/loss/differences.h"

#include <math.h>

#include "graph/private.h"
#include "infer/loss/loss.h"
#include "infer/lowering/states.h"
#include "infer/start/start.h"
#include "math/dense.h"

/* Shares of a number's size. Beliefs that are not exact jitter as the parameters move. */
static const double EXACT_STEP = 1e-5;
static const double ROUGH_STEP = 1e-2;

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    fg_query query; /* for the value alone */
    double step;
    const fg_state *state; /* of the parameter at hand */
    size_t side;           /* of its simplices or matrices, or 1 */
} differ;

/* The same place in the other triangle of a covariance; in anything else, the place itself. */
static size_t mirror(const differ *d, size_t i) {
    const size_t at = i % (d->side * d->side);
    return d->state->variable->domain == FG_COVARIANCE
               ? i - at + at % d->side * d->side + at / d->side
               : i;
}

static double size_of(const differ *d, size_t i, const double *typical) {
    const double *values = d->state->values;
    const size_t n = d->side;
    if (d->state->variable->domain == FG_COVARIANCE) {
        const double *matrix = values + i - i % (n * n);
        return sqrt(matrix[i / n % n * (n + 1)] * matrix[i % n * (n + 1)]);
    }
    return d->state->variable->domain == FG_REAL ? typical[i] : values[i];
}

/* NaN outside the model's domain. */
static fg_status find_loss(const differ *d, size_t i, double change, fg_arena *arena,
                           double *loss) {
    const fg_variable *variable = d->state->variable;
    double *values =
        fg_arena_copy(arena, d->state->values, variable->count * variable->size, sizeof *values);
    FG_TRY(arena->status);
    values[i] += change;
    values[mirror(d, i)] = values[i];
    if (variable->domain == FG_SIMPLEX) {
        fg_scale(d->side, 1 / (1 + change), values + i - i % d->side);
    }
    const fg_reference whole = fg_reference_whole(variable);
    fg_builder one = fg_build(arena, 1);
    fg_put(&one, variable->name, fg_elements_value(arena, variable, &whole, values));
    const fg_graph *moved = NULL;
    fg_answer answer;
    fg_status status =
        fg_edit_field(d->context, d->graph, "parameters", fg_built_record(&one), arena, &moved);
    if (status == FG_OK) {
        status = fg_infer_losses(d->context, moved, &d->query, arena, &answer);
    }
    fg_graph_release(moved);
    *loss = status == FG_OK ? answer.loss : NAN;
    return status == FG_INVALID ? FG_OK : status;
}

/* A step that leaves the domain is shortened. */
static fg_status find_slope(const differ *d, size_t i, double step, double *slope) {
    enum { MOST_TRIES = 4 };
    *slope = NAN;
    fg_status status = FG_OK;
    for (int tries = 0; status == FG_OK && isnan(*slope) && tries < MOST_TRIES; tries++) {
        double ahead = NAN;
        double behind = NAN;
        fg_arena arena;
        fg_arena_init(&arena, d->context);
        status = find_loss(d, i, step, &arena, &ahead);
        status = status == FG_OK ? find_loss(d, i, -step, &arena, &behind) : status;
        fg_arena_free(&arena);
        *slope = (ahead - behind) / (2 * step);
        step /= 100;
    }
    return status == FG_OK && isnan(*slope) ? FG_INVALID : status;
}

static fg_status add_parameter(const differ *d, const double *typical, double *gradient) {
    const fg_variable *variable = d->state->variable;
    for (size_t i = 0; i < variable->count * variable->size; i++) {
        const double step = d->step * size_of(d, i, typical);
        if (step > 0 && mirror(d, i) >= i) {
            double slope;
            FG_TRY(find_slope(d, i, step, &slope));
            gradient[i] += slope / 2;
            gradient[mirror(d, i)] += slope / 2;
        }
    }
    return FG_OK;
}

fg_status fg_add_loss_differences(fg_context *context, const fg_graph *graph, const fg_query *query,
                                  const fg_answer *answer, fg_arena *scratch) {
    differ d = {context, graph, *query, answer->report.exact ? EXACT_STEP : ROUGH_STEP, NULL, 1};
    d.query.gradient = d.query.parts = false;
    d.query.belief_count = d.query.quantile_count = 0;
    fg_problem problem = {.context = context, .arena = scratch, .graph = graph, .query = &d.query};
    fg_survey *survey;
    FG_TRY(fg_load_states(&problem, scratch));
    FG_TRY(fg_survey_new(context, graph, scratch, &survey));
    for (size_t g = 0; g < answer->gradient_count; g++) {
        const fg_variable *variable = answer->gradients[g].variable;
        const bool has_side = variable->domain == FG_SIMPLEX || variable->domain == FG_COVARIANCE;
        d.state = &problem.states[variable->id];
        d.side = has_side ? variable->shape[variable->rank - 1] : 1;
        double *typical = FG_TAKE(scratch, double, variable->count * variable->size);
        FG_TRY(scratch->status);
        FG_TRY(fg_typical_sizes(survey, variable, typical));
        FG_TRY(add_parameter(&d, typical, answer->gradients[g].values));
    }
    return FG_OK;
}
