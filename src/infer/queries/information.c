/* What each candidate observation would tell about some elements.
 *
 * Mutual information is symmetric, so those elements are clamped in place of the candidates, and
 * one inference then forecasts all the candidates at once. In a Gaussian model one such inference
 * is enough. Elsewhere there is one for each scenario. Where a few discrete candidates face many
 * joint states, it is cheaper to take one joint belief for each candidate. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/densities.h"
#include "infer/grid/scenarios.h"
#include "infer/live/recent.h"
#include "infer/queries/gain.h"
#include "infer/queries/selection.h"
#include "math/vector.h"

enum {
    FEW_STATES = 64,
    MOST_LISTED = 4096, /* scenarios */
    FIRST_SAMPLES = 64,
    SAMPLE_GROWTH = 8,
    MOST_UNASKED_SAMPLES = 4096,
};

static const double most_table_entries = 2e8; /* in the joints of all the candidates */
static const double most_scorings = 1e9;      /* of a reading under a scenario, unasked */

/* n samples cannot show a gain above log n, and understate one that comes within this of it. */
static const double headroom = 3;

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    fg_query query; /* for the candidates */
    fg_query about;
    const fg_reference *both; /* the candidates, and then those */
    size_t samples;           /* as asked for, or 0 */
    fg_tally of_candidates, of_about;
    const fg_reference *candidates; /* one by one */
    size_t widest;                  /* the most states or components of any */
    fg_arena *held, *scratch;       /* the second is emptied after each step */
    double *gain, *standard_error;
    bool is_sampled;
    fg_report report;
} ranker;

static const fg_variable *variable_of(const ranker *r, size_t candidate) {
    return fg_variable_at(r->graph, r->candidates[candidate].variable);
}

static void note_gain(ranker *r, size_t candidate, fg_gain gain) {
    r->gain[candidate] = gain.value;
    r->standard_error[candidate] = gain.standard_error;
    fg_arena_free(r->scratch);
}

/* A form that has integrated something out hides a mixture. */
static fg_status note_gaussian(void *user, const fg_problem *problem, const fg_answer *answer) {
    bool *is_gaussian = user;
    *is_gaussian = answer->report.exact;
    for (size_t i = 0; i < problem->plate_count; i++) {
        const fg_form *form = &problem->plates[i].form;
        *is_gaussian &=
            form->kind == FG_FORM_LINEAR || (form->kind == FG_FORM_TABLE && !form->integrated);
    }
    return FG_OK;
}

static fg_status compare_covariances(ranker *r, const fg_belief *before, const fg_belief *after) {
    for (size_t i = 0, candidate = 0; i < r->query.belief_count; i++) {
        const size_t size = before[i].variable->size;
        for (size_t at = 0; at < r->query.beliefs[i].count * size * size; at += size * size) {
            fg_gain gain;
            FG_TRY(fg_spend(r->context, (double)(100 + 3 * size * size * size)));
            FG_TRY(
                fg_gaussian_gain(size, before[i].cov + at, after[i].cov + at, r->scratch, &gain));
            note_gain(r, candidate++, gain);
        }
    }
    return FG_OK;
}

/* FG_DECLINED if the model is not Gaussian. Covariances do not depend on where `about` is clamped,
 * and its mean is a value that every constraint allows. */
static fg_status by_covariances(ranker *r) {
    const size_t count = r->query.belief_count;

    double *means = FG_TAKE(r->held, double, r->of_about.numbers);
    FG_TRY(r->held->status);
    fg_query query = fg_query_like(&r->query, r->both, count + r->about.belief_count);
    query.method = FG_METHOD_EXACT;
    bool is_gaussian = false;
    fg_answer before;
    const fg_status status = fg_infer_visiting(
        r->context, r->graph, &query, &(fg_visitor){note_gaussian, &is_gaussian}, r->held, &before);
    if (!is_gaussian) {
        return status == FG_OK || status == FG_POLARITY || status == FG_TOO_EXPENSIVE ? FG_DECLINED
                                                                                      : status;
    }
    for (size_t i = count, at = 0; i < query.belief_count; i++) {
        for (size_t k = 0; k < r->both[i].count * before.beliefs[i].variable->size; k++) {
            means[at++] = before.beliefs[i].mean[k];
        }
    }
    fg_answer after;
    FG_TRY(fg_infer_given(r->context, r->graph, r->about.beliefs, r->about.belief_count, means,
                          &r->query, r->held, &after));
    fg_report_add(&r->report, &before.report);
    fg_report_add(&r->report, &after.report);
    r->report.reason = "The model is Gaussian, so the gains follow from its covariances.";
    return compare_covariances(r, before.beliefs, after.beliefs);
}

/* The rows of a joint table are the scenarios. */
static fg_status gain_in_table(ranker *r, const fg_joint *joint, fg_gain *gain) {
    const size_t states = joint->shape[joint->element_count - 1];
    double *weights = FG_TAKE(r->scratch, double, joint->size / states);
    double *probs = FG_TAKE(r->scratch, double, joint->size);
    FG_TRY(r->scratch->status);
    size_t count = 0;
    for (const double *row = joint->probs; row < joint->probs + joint->size; row += states) {
        double weight = 0;
        for (size_t state = 0; state < states; state++) {
            weight += row[state];
        }
        for (size_t state = 0; state < states && weight > 0; state++) {
            probs[count * states + state] = row[state] / weight;
        }
        weights[count] = weight;
        count += weight > 0;
    }
    return fg_discrete_gain(r->context, &(fg_scenarios){.count = count, .weights = weights},
                            &(fg_forecasts){.size = states, .stride = states, .probs = probs},
                            r->scratch, gain);
}

static fg_status by_joints(ranker *r) {
    const size_t count = r->about.belief_count;
    fg_reference *both = FG_TAKE(r->held, fg_reference, count + 1);
    FG_TRY(r->held->status);
    memcpy(both, r->about.beliefs, count * sizeof *both);
    const fg_query query = fg_query_like(&r->query, both, count + 1);
    for (size_t candidate = 0; candidate < r->of_candidates.elements; candidate++) {
        both[count] = r->candidates[candidate];
        fg_joint joint;
        fg_gain gain;
        FG_TRY(fg_infer_joint(r->context, r->graph, &query, r->scratch, &joint));
        fg_report_add(&r->report, &joint.report);
        FG_TRY(gain_in_table(r, &joint, &gain));
        note_gain(r, candidate, gain);
    }
    r->report.reason = "Each gain follows from a joint belief.";
    return FG_OK;
}

/* The numbers in one element's belief. */
static size_t belief_size(const fg_variable *variable) {
    return variable->domain == FG_DISCRETE ? variable->states
                                           : variable->size * (1 + variable->size);
}

/* The forecasts lie candidate by candidate, and within that, scenario by scenario. */
static void keep_forecasts(const ranker *r, const fg_belief *beliefs, size_t scenario,
                           size_t scenarios, double *forecasts) {
    for (size_t i = 0; i < r->query.belief_count; i++) {
        const fg_belief *belief = &beliefs[i];
        const size_t size = belief->variable->size;
        const size_t stride = belief_size(belief->variable);
        for (size_t k = 0; k < r->query.beliefs[i].count; k++, forecasts += scenarios * stride) {
            double *to = forecasts + scenario * stride;
            if (belief->probs) {
                memcpy(to, belief->probs + k * stride, stride * sizeof(double));
            } else {
                memcpy(to, belief->mean + k * size, size * sizeof(double));
                memcpy(to + size, belief->cov + k * size * size, size * size * sizeof(double));
            }
        }
    }
}

static fg_status forecast(ranker *r, const fg_scenarios *scenarios, double **forecasts) {
    size_t each = 0;
    for (size_t candidate = 0; candidate < r->of_candidates.elements; candidate++) {
        each = fg_add_sizes(each, belief_size(variable_of(r, candidate)));
    }
    *forecasts = FG_TAKE(r->held, double, fg_multiply_sizes(each, scenarios->count));
    FG_TRY(r->held->status);
    for (size_t s = 0; s < scenarios->count; s++) {
        fg_answer answer;
        FG_TRY(fg_infer_given(r->context, r->graph, r->about.beliefs, r->about.belief_count,
                              scenarios->values + s * scenarios->width, &r->query, r->scratch,
                              &answer));
        fg_report_add(&r->report, &answer.report);
        keep_forecasts(r, answer.beliefs, s, scenarios->count, *forecasts);
        fg_arena_free(r->scratch);
    }
    return FG_OK;
}

static bool has_continuous_candidates(const ranker *r) {
    return r->of_candidates.discrete_elements < r->of_candidates.elements;
}

static fg_status compare_forecasts(ranker *r, const fg_scenarios *scenarios,
                                   const double *numbers) {
    fg_noise noise = {0};
    if (has_continuous_candidates(r)) {
        FG_TRY(fg_draw_noise(r->context, scenarios, r->widest, r->query.seed, r->held, &noise));
    }
    for (size_t candidate = 0; candidate < r->of_candidates.elements; candidate++) {
        const fg_variable *variable = variable_of(r, candidate);
        const bool discrete = variable->domain == FG_DISCRETE;
        const fg_forecasts forecasts = {discrete ? variable->states : variable->size,
                                        belief_size(variable), numbers, numbers,
                                        numbers + variable->size};
        fg_gain gain;
        FG_TRY(discrete ? fg_discrete_gain(r->context, scenarios, &forecasts, r->scratch, &gain)
                        : fg_continuous_gain(r->context, scenarios, &forecasts, &noise, r->scratch,
                                             &gain));
        note_gain(r, candidate, gain);
        numbers += scenarios->count * forecasts.stride;
    }
    r->is_sampled = scenarios->sampled || has_continuous_candidates(r);
    return FG_OK;
}

static fg_status by_scenarios(ranker *r, const fg_scenarios *scenarios) {
    double *numbers;
    FG_TRY(forecast(r, scenarios, &numbers));
    FG_TRY(compare_forecasts(r, scenarios, numbers));
    r->report.reason =
        has_continuous_candidates(r)
            ? "Readings were simulated, each taken as Gaussian once `about` is known."
        : scenarios->sampled ? "The candidates were forecast for a stratified sample of `about`."
                             : "The candidates were forecast for every state of `about`.";
    return FG_OK;
}

static fg_status by_grid(ranker *r) {
    const size_t count = r->of_about.elements;
    const fg_reference *about =
        fg_split_references(r->held, r->about.beliefs, r->about.belief_count, count);
    fg_grid_scenarios cells;
    FG_TRY(r->held->status);
    FG_TRY(fg_find_grid_scenarios(r->context, r->graph, &r->query, about, count, r->candidates,
                                  r->of_candidates.elements, r->held, &cells));
    fg_report_add(&r->report, &cells.report);
    r->report.reason = "The candidates were forecast at each point of a grid.";
    return compare_forecasts(r, &(fg_scenarios){.count = cells.count, .weights = cells.weights},
                             cells.probs);
}

static bool may_use_grid(const ranker *r) {
    return (r->query.method == FG_METHOD_AUTO || r->query.method == FG_METHOD_GRID) &&
           r->samples == 0 && r->of_about.discrete_elements == 0 && !has_continuous_candidates(r);
}

static fg_status by_listing(ranker *r) {
    fg_scenarios scenarios;
    FG_TRY(fg_list_scenarios(r->context, r->graph, &r->about, r->held, &scenarios, &r->report));
    return by_scenarios(r, &scenarios);
}

/* Unless told how many, takes more samples while they are too few to show the largest gain. */
static fg_status by_sampling(ranker *r, size_t asked) {
    const size_t candidates = r->of_candidates.elements;
    size_t count = asked ? 2 : FIRST_SAMPLES;
    while (count < asked) {
        count *= 2;
    }
    for (;; count *= SAMPLE_GROWTH) {
        fg_scenarios scenarios;
        FG_TRY(fg_sample_scenarios(r->context, r->graph, &r->about, count, r->held, &scenarios,
                                   &r->report));
        FG_TRY(by_scenarios(r, &scenarios));
        if (fg_largest(r->context->isa, candidates, r->gain) < log((double)count) - headroom) {
            return FG_OK;
        }
        const double more = (double)(count * SAMPLE_GROWTH);
        if (asked || more > MOST_UNASKED_SAMPLES ||
            more * more * (double)candidates > most_scorings || fg_out_of_time(r->context)) {
            r->report.converged = false;
            r->report.reason = "The largest gains are understated: ask for more `samples`.";
            return FG_OK;
        }
    }
}

static bool joints_pay(const ranker *r) {
    const size_t states = r->of_about.joint_states;
    const double entries = (double)states * (double)r->widest;
    return !has_continuous_candidates(r) && r->of_about.elements < FG_MAX_RANK &&
           states > fg_max_size(FEW_STATES, r->of_candidates.elements) &&
           entries <= FG_MAX_JOINT_ENTRIES &&
           entries * (double)r->of_candidates.elements <= most_table_entries;
}

static fg_status find_gains(ranker *r) {
    const fg_tally *about = &r->of_about;
    const bool may_be_exact =
        r->query.method == FG_METHOD_AUTO || r->query.method == FG_METHOD_EXACT;
    if (about->all_real && r->of_candidates.all_real && may_be_exact) {
        const fg_status status = by_covariances(r);
        if (status != FG_DECLINED) {
            return status;
        }
    }
    if (about->discrete_elements == about->elements && joints_pay(r)) {
        return by_joints(r);
    }
    if (about->discrete_elements == about->elements && about->elements <= FG_MAX_RANK &&
        about->joint_states <= MOST_LISTED) {
        return by_listing(r);
    }
    const fg_status status = may_use_grid(r) ? by_grid(r) : FG_DECLINED;
    return status == FG_DECLINED ? by_sampling(r, r->samples) : status;
}

static fg_status check_candidates(ranker *r) {
    fg_error *error = &r->context->error;
    for (size_t i = 0; i < r->query.belief_count; i++) {
        const fg_variable *variable = fg_variable_at(r->graph, r->query.beliefs[i].variable);
        if (variable->domain != FG_DISCRETE && variable->domain != FG_REAL &&
            variable->domain != FG_POSITIVE) {
            return fg_in_item(
                error, i,
                FG_FAIL(error, FG_INVALID,
                        "a candidate is discrete, real or positive, and \"%.80s\" is a %s",
                        variable->name, fg_domain_names[variable->domain]));
        }
        r->widest = fg_max_size(r->widest, fg_max_size(variable->states, variable->size));
    }
    return r->of_candidates.elements > 0
               ? FG_OK
               : FG_FAIL(error, FG_INVALID, "name at least one candidate");
}

/* The query names both the candidates and `about`. */
static fg_status find_gains_on(void *user, const fg_graph *graph, const fg_query *query) {
    ranker *r = user;
    r->graph = graph;
    r->query.beliefs = r->both = query->beliefs;
    r->about.beliefs = r->both + r->query.belief_count;
    r->candidates =
        fg_split_references(r->held, r->both, r->query.belief_count, r->of_candidates.elements);
    r->report = fg_report_start();
    FG_TRY(r->held->status);
    return find_gains(r);
}

/* On a graph that has been appended to, the newest elements may be all that it takes. */
static fg_status find_gains_on_recent(ranker *r) {
    const size_t count = r->query.belief_count;
    fg_reference *both = FG_TAKE(r->held, fg_reference, count + r->about.belief_count);
    FG_TRY(r->held->status);
    memcpy(both, r->query.beliefs, count * sizeof *both);
    memcpy(both + count, r->about.beliefs, r->about.belief_count * sizeof *both);
    const fg_query query = fg_query_like(&r->query, both, count + r->about.belief_count);
    return fg_run_on_recent(r->context, r->graph, &query,
                            &(fg_recent_job){find_gains_on, r, &r->report});
}

static fg_status rank(ranker *r, const fg_interest *interest, fg_arena *arena,
                      fg_ranking *ranking) {
    fg_error *error = &r->context->error;
    const size_t count = r->of_candidates.elements;
    if (r->of_about.elements == 0) {
        return fg_in_field(error, "about",
                           FG_FAIL(error, FG_INVALID, "name at least one element to learn about"));
    }
    FG_TRY(fg_in_field(error, "candidates", check_candidates(r)));
    FG_TRY(fg_spend(r->context, 10 * (double)count));
    const fg_reference *candidates =
        fg_split_references(r->held, r->query.beliefs, r->query.belief_count, count);
    r->gain = FG_TAKE(arena, double, count);
    r->standard_error = FG_TAKE(arena, double, count);
    FG_TRY(r->held->status);
    FG_TRY(arena->status);
    FG_TRY(find_gains_on_recent(r));

    size_t best = 0;
    const double *cost = interest->cost;
    for (size_t i = 1; i < count; i++) {
        best =
            r->gain[i] / (cost ? cost[i] : 1) > r->gain[best] / (cost ? cost[best] : 1) ? i : best;
    }
    r->report.exact &= !r->is_sampled;
    *ranking = (fg_ranking){count, r->gain,          r->is_sampled ? r->standard_error : NULL,
                            best,  candidates[best], r->report};
    return FG_OK;
}

fg_status fg_information(fg_context *context, const fg_graph *graph, const fg_query *query,
                         const fg_interest *interest, fg_arena *arena, fg_ranking *ranking) {
    fg_arena held;
    fg_arena scratch;
    fg_arena_init(&held, context);
    fg_arena_init(&scratch, context);

    ranker r = {.context = context,
                .graph = graph,
                .query = fg_query_like(query, query->beliefs, query->belief_count),
                .samples = interest->samples,
                .about = fg_query_like(query, interest->about, interest->about_count),
                .of_candidates = fg_tally_of(graph, query->beliefs, query->belief_count),
                .of_about = fg_tally_of(graph, interest->about, interest->about_count),
                .held = &held,
                .scratch = &scratch,
                .report = fg_report_start()};
    const fg_status status = rank(&r, interest, arena, ranking);
    fg_arena_free(&scratch);
    fg_arena_free(&held);
    return status;
}
