/* Gains from forecasts: the candidates' beliefs in each scenario of `about`. They lie candidate by
 * candidate, and within that, scenario by scenario. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/grid/scenarios.h"
#include "infer/queries/ranker.h"
#include "infer/terms/nodes.h"
#include "math/special.h"
#include "math/vector.h"

enum { FIRST_SAMPLES = 64, SAMPLE_GROWTH = 8, MOST_UNASKED_SAMPLES = 4096 };

enum { FEWEST_PIECES = 64, MOST_PIECES = 1024 }; /* of a curve */

static const double usual_quantiles = 2e4; /* in all the curves */
static const double most_scorings = 1e9;   /* of a reading under a scenario, unasked */

/* n samples cannot show a gain above log n, and understate one that comes within this of it. */
static const double headroom = 3;

/* By variable: whether it is the outcome of a factor that counts. */
static const bool *find_counts(const fg_graph *graph, fg_arena *arena) {
    bool *is_count = FG_ZEROS(arena, bool, fg_variable_slots(graph));
    for (size_t id = 0; is_count && id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        if (factor && fg_counts_outcomes(factor)) {
            is_count[factor->arguments->reference.variable] = true;
        }
    }
    return is_count;
}

/* As fine as can be afforded for this many forecasts of each candidate. */
static size_t pieces_for(const fg_ranker *r, size_t scenarios) {
    size_t pieces = MOST_PIECES;
    while (pieces > FEWEST_PIECES &&
           (double)(pieces * scenarios) * (double)r->of_candidates.numbers > usual_quantiles) {
        pieces /= 2;
    }
    return pieces;
}

static fg_forecasts shape_for(const fg_variable *variable, bool is_count, size_t pieces) {
    const size_t size = variable->size;
    if (variable->domain == FG_DISCRETE) {
        return (fg_forecasts){
            .kind = FG_FORECAST_PROBS, .size = variable->states, .stride = variable->states};
    }
    const size_t moments = size * (1 + size);
    return is_count ? (fg_forecasts){.kind = FG_FORECAST_COUNTS, .size = size, .stride = moments}
                    : (fg_forecasts){.kind = FG_FORECAST_CURVES,
                                     .size = size,
                                     .pieces = pieces,
                                     .stride = moments + size * (pieces + 1)};
}

/* For each of the query's beliefs: what its elements' forecasts are like. */
static fg_status shape_forecasts(const fg_ranker *r, size_t scenarios, fg_forecasts **shapes) {
    const bool *is_count = find_counts(r->graph, r->scratch);
    *shapes = FG_TAKE(r->held, fg_forecasts, r->query.belief_count);
    FG_TRY(r->scratch->status);
    FG_TRY(r->held->status);
    for (size_t i = 0; i < r->query.belief_count; i++) {
        const size_t id = r->query.beliefs[i].variable;
        (*shapes)[i] =
            shape_for(fg_variable_at(r->graph, id), is_count[id], pieces_for(r, scenarios));
    }
    return FG_OK;
}

static void keep_forecast(const fg_forecasts *shape, const fg_belief *belief, size_t k,
                          double *to) {
    const size_t size = shape->size;
    if (shape->kind == FG_FORECAST_PROBS) {
        memcpy(to, belief->probs + k * size, size * sizeof *to);
        return;
    }
    memcpy(to, belief->mean + k * size, size * sizeof *to);
    memcpy(to + size, belief->cov + k * size * size, size * size * sizeof *to);
    if (shape->kind == FG_FORECAST_CURVES) {
        const size_t ends = size * (shape->pieces + 1);
        memcpy(to + size * (1 + size), belief->quantiles + k * ends, ends * sizeof *to);
    }
}

static fg_status forecast_one(fg_ranker *r, const fg_query *query, const fg_forecasts *shapes,
                              const fg_scenarios *scenarios, size_t scenario, double *numbers) {
    fg_answer answer;
    FG_TRY(fg_infer_given(r->context, r->graph, r->about.beliefs, r->about.belief_count,
                          scenarios->values + scenario * scenarios->width, query, r->scratch,
                          &answer));
    fg_report_add(&r->report, &answer.report);
    for (size_t i = 0; i < query->belief_count; i++) {
        for (size_t k = 0; k < query->beliefs[i].count; k++) {
            keep_forecast(&shapes[i], &answer.beliefs[i], k, numbers + scenario * shapes[i].stride);
            numbers += scenarios->count * shapes[i].stride;
        }
    }
    fg_arena_free(r->scratch);
    return FG_OK;
}

static fg_status forecast_all(fg_ranker *r, const fg_forecasts *shapes,
                              const fg_scenarios *scenarios, double **numbers) {
    size_t each = 0;
    size_t pieces = 0;
    for (size_t i = 0; i < r->query.belief_count; i++) {
        each = fg_add_sizes(each, fg_multiply_sizes(r->query.beliefs[i].count, shapes[i].stride));
        pieces = fg_max_size(pieces, shapes[i].pieces);
    }
    double levels[MOST_PIECES + 1];
    fg_query query = r->query;
    query.quantiles = levels;
    query.quantile_count = pieces > 0 ? pieces + 1 : 0;
    for (size_t end = 0; end < query.quantile_count; end++) {
        levels[end] = fg_normal_cdf(fg_curve_score(pieces, (double)end));
    }
    *numbers = FG_TAKE(r->held, double, fg_multiply_sizes(each, scenarios->count));
    FG_TRY(r->held->status);
    for (size_t s = 0; s < scenarios->count; s++) {
        FG_TRY(forecast_one(r, &query, shapes, scenarios, s, *numbers));
    }
    return FG_OK;
}

static fg_status compare_forecasts(fg_ranker *r, const fg_forecasts *shapes,
                                   const fg_scenarios *scenarios, const double *numbers) {
    fg_shared_normals noise = {0};
    if (fg_has_continuous_candidates(r)) {
        FG_TRY(fg_draw_noise(r->context, scenarios, r->widest, r->query.seed, r->held, &noise));
    }
    for (size_t i = 0, candidate = 0; i < r->query.belief_count; i++) {
        fg_forecasts forecasts = shapes[i];
        for (size_t k = 0; k < r->query.beliefs[i].count; k++) {
            forecasts.numbers = numbers;
            numbers += scenarios->count * forecasts.stride;
            fg_gain gain;
            FG_TRY(forecasts.kind == FG_FORECAST_PROBS
                       ? fg_discrete_gain(r->context, scenarios, &forecasts, r->scratch, &gain)
                       : fg_simulated_gain(r->context, scenarios, &forecasts, &noise, r->scratch,
                                           &gain));
            fg_note_gain(r, candidate++, gain);
        }
    }
    r->is_sampled = scenarios->sampled || fg_has_continuous_candidates(r);
    return FG_OK;
}

static fg_status by_scenarios(fg_ranker *r, const fg_scenarios *scenarios) {
    fg_forecasts *shapes;
    double *numbers;
    FG_TRY(shape_forecasts(r, scenarios->count, &shapes));
    FG_TRY(forecast_all(r, shapes, scenarios, &numbers));
    r->report.reason =
        fg_has_continuous_candidates(r)
            ? "Readings were simulated from the candidates' forecasts for values of `about`."
        : scenarios->sampled ? "The candidates were forecast for a stratified sample of `about`."
                             : "The candidates were forecast for every state of `about`.";
    return compare_forecasts(r, shapes, scenarios, numbers);
}

fg_status fg_rank_by_grid(fg_ranker *r) {
    const size_t count = r->of_about.elements;
    const fg_reference *about =
        fg_split_references(r->held, r->about.beliefs, r->about.belief_count, count);
    fg_forecasts *shapes;
    fg_grid_scenarios cells;
    FG_TRY(r->held->status);
    FG_TRY(fg_find_grid_scenarios(r->context, r->graph, &r->query, about, count, r->candidates,
                                  r->of_candidates.elements, r->held, &cells));
    FG_TRY(shape_forecasts(r, cells.count, &shapes));
    fg_report_add(&r->report, &cells.report);
    r->report.reason = "The candidates were forecast at each point of a grid.";
    return compare_forecasts(
        r, shapes, &(fg_scenarios){.count = cells.count, .weights = cells.weights}, cells.probs);
}

fg_status fg_rank_by_listing(fg_ranker *r) {
    fg_scenarios scenarios;
    FG_TRY(fg_list_scenarios(r->context, r->graph, &r->about, r->held, &scenarios, &r->report));
    return by_scenarios(r, &scenarios);
}

/* Unless told how many, takes more samples while they are too few to show the largest gain. */
fg_status fg_rank_by_sampling(fg_ranker *r) {
    const size_t asked = r->samples;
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
