/* From the marginals or draws that solvers have given to the beliefs that were asked for. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "infer/lower.h"
#include "math/dense.h"
#include "math/special.h"

/* Solvers leave out the elements that are wholly known. */
static void add_point_masses(const fg_state *state, size_t draws) {
    const fg_marginals *wanted = &state->marginals;
    const size_t size = state->variable->size;
    const size_t states = state->variable->states;
    const size_t square = state->variable->dimension * state->variable->dimension;
    if (state->known && wanted->mean) {
        memcpy(wanted->mean, state->values + wanted->first * size,
               wanted->count * size * sizeof(double));
        memset(wanted->cov, 0, wanted->count * square * sizeof(double));
        return;
    }
    for (size_t i = 0; i < wanted->count; i++) {
        const double *value = state->values + (wanted->first + i) * size;
        if (!state->known && (size == 1 ? isnan(*value) : fg_count_nan(size, value) > 0)) {
            continue;
        }
        for (size_t draw = 0; draw < draws; draw++) {
            memcpy(wanted->draws + (draw * wanted->count + i) * size, value, size * sizeof(double));
        }
        if (wanted->probs) {
            memset(wanted->probs + i * states, 0, states * sizeof(double));
            wanted->probs[i * states + (size_t)*value] = 1;
        } else if (wanted->mean) {
            memcpy(wanted->mean + i * size, value, size * sizeof(double));
            memset(wanted->cov + i * square, 0, square * sizeof(double));
        }
    }
}

/* A pose3's components are not those of its covariance, so it has no quantiles. */
static void add_gaussian_quantiles(const fg_query *query, const fg_state *state) {
    const fg_marginals *wanted = &state->marginals;
    const size_t size = state->variable->size;
    for (size_t q = 0; q < query->quantile_count && size == state->variable->dimension; q++) {
        const double z = fg_normal_quantile(query->quantiles[q]);
        for (size_t i = 0; i < wanted->count * size; i++) {
            double *quantile = &wanted->quantiles[i * query->quantile_count + q];
            if (isnan(*quantile)) {
                *quantile = wanted->mean[i] + z * sqrt(fmax(wanted->cov[i * size + i % size], 0));
            }
        }
    }
}

static fg_status complete(const fg_problem *problem, const fg_state *state) {
    const fg_query *query = problem->query;
    const fg_variable *variable = state->variable;
    const size_t each = variable->states + variable->size * (variable->size + fg_draw_count(query) +
                                                             query->quantile_count);
    FG_TRY(fg_spend(problem->context, (double)state->marginals.count * (double)each));
    if (state->values) {
        add_point_masses(state, fg_draw_count(query));
    }
    if (state->marginals.quantiles) {
        add_gaussian_quantiles(query, state);
    }
    return FG_OK;
}

typedef struct {
    const fg_marginals *wanted;
    const fg_reference *reference;
    fg_arena *results;
} picker;

/* From each of `layers` arrays, the blocks of `size` numbers that the reference picks. It copies
 * them only if they are not side by side. */
static const double *pick(const picker *by, const double *blocks, size_t size, size_t layers) {
    const fg_reference *reference = by->reference;
    const size_t count = reference->count;
    if (count > 0 && fg_run_length(reference) == count &&
        (layers == 1 || count == by->wanted->count)) {
        return blocks + (fg_element(reference, 0) - by->wanted->first) * size;
    }
    double *picked = fg_arena_take(by->results, layers * count, size * sizeof *picked);
    for (size_t i = 0; picked && i < layers * count; i++) {
        const size_t from =
            i / count * by->wanted->count + fg_element(reference, i % count) - by->wanted->first;
        memcpy(picked + i * size, blocks + from * size, size * sizeof *picked);
    }
    return picked;
}

static fg_belief belief_at(const fg_problem *problem, const fg_reference *reference,
                           fg_arena *results) {
    const fg_query *query = problem->query;
    const fg_variable *variable = problem->states[reference->variable].variable;
    const fg_marginals *wanted = &problem->states[reference->variable].marginals;
    const picker by = {wanted, reference, results};
    fg_belief belief = {.variable = variable};
    if (query->goal != FG_FIND_MARGINALS) {
        belief.draws = pick(&by, wanted->draws, variable->size, fg_draw_count(query));
    } else if (variable->domain == FG_DISCRETE) {
        belief.probs = pick(&by, wanted->probs, variable->states, 1);
    } else {
        belief.mean = pick(&by, wanted->mean, variable->size, 1);
        belief.cov = pick(&by, wanted->cov, variable->dimension * variable->dimension, 1);
        if (query->quantile_count > 0) {
            belief.quantiles =
                pick(&by, wanted->quantiles, variable->size * query->quantile_count, 1);
        }
    }
    return belief;
}

/* What leaves F undefined may lie with another variable, so it is quoted. */
static fg_status check_determined(const fg_problem *problem, const fg_reference *reference,
                                  const fg_belief *belief, const char *undefined) {
    const size_t size = belief->variable->size;
    const double *values = fg_draw_count(problem->query) > 0 ? belief->draws : belief->mean;
    if (!values || fg_count_nan(reference->count * size, values) == 0) {
        return FG_OK;
    }
    size_t at = 0;
    while (!isnan(values[at])) {
        at++;
    }
    const fg_element_name name =
        fg_name_element(belief->variable, fg_element(reference, at / size));
    fg_error *error = &problem->context->error;
    char part[48] = "";
    if (size > 1) {
        snprintf(part, sizeof part, "component %zu of ", at % size);
    }
    return FG_FAIL(error, FG_UNDERDETERMINED,
                   "nothing determines %s%s; add a prior or data, or do not ask for it%s%s", part,
                   name.text, undefined ? ". F is undefined too: " : "",
                   undefined ? undefined : "");
}

fg_status fg_collect_beliefs(const fg_problem *problem, fg_arena *results, fg_answer *answer) {
    const fg_query *query = problem->query;
    fg_share_marginals(problem);
    FG_TRY(fg_predict_integrated(problem));
    for (size_t id = 0; id < problem->state_count; id++) {
        FG_TRY(problem->states[id].marginals.count > 0 ? complete(problem, &problem->states[id])
                                                       : FG_OK);
    }
    fg_belief *beliefs = FG_TAKE(results, fg_belief, query->belief_count);
    FG_TRY(results->status);
    answer->beliefs = beliefs;
    for (size_t i = 0; i < query->belief_count; i++) {
        beliefs[i] = belief_at(problem, &query->beliefs[i], results);
        FG_TRY(results->status);
        FG_TRY(query->chooser ? FG_OK
                              : check_determined(problem, &query->beliefs[i], &beliefs[i],
                                                 answer->report.undefined));
    }
    return FG_OK;
}
