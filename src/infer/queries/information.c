/* What each candidate observation would tell about some elements.
 *
 * Mutual information is symmetric, so those elements are clamped in place of the candidates, and
 * one inference then forecasts all the candidates at once. In a Gaussian model one such inference
 * is enough. Elsewhere there is one for each scenario. Where a few discrete candidates face many
 * joint states, it is cheaper to take one joint belief for each candidate. */
#include <string.h>

#include "base/memory.h"
#include "infer/live/recent.h"
#include "infer/queries/ranker.h"
#include "math/dense.h"

enum { FEW_STATES = 64, MOST_LISTED = 4096 /* scenarios */ };

static const double most_table_entries = 2e8; /* in the joints of all the candidates */

static fg_status compare_covariances(fg_ranker *r, const fg_belief *before,
                                     const fg_belief *after) {
    for (size_t i = 0, candidate = 0; i < r->query.belief_count; i++) {
        const size_t size = before[i].variable->size;
        for (size_t at = 0; at < r->query.beliefs[i].count * size * size; at += size * size) {
            fg_gain gain;
            FG_TRY(fg_spend(r->context, (double)(100 + 3 * size * size * size)));
            FG_TRY(
                fg_gaussian_gain(size, before[i].cov + at, after[i].cov + at, r->scratch, &gain));
            fg_note_gain(r, candidate++, gain);
        }
    }
    return FG_OK;
}

/* FG_DECLINED if the model is not Gaussian. Covariances do not depend on where `about` is clamped,
 * and its mean is a value that every constraint allows. */
static fg_status by_covariances(fg_ranker *r) {
    const size_t count = r->query.belief_count;
    double *means = FG_TAKE(r->held, double, r->of_about.numbers);
    FG_TRY(r->held->status);
    const fg_query query = fg_query_like(&r->query, r->both, count + r->about.belief_count);
    fg_answer before;
    FG_TRY(fg_infer_if_gaussian(r->context, r->graph, &query, r->held, &before));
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
static fg_status gain_in_table(fg_ranker *r, const fg_joint *joint, fg_gain *gain) {
    const size_t states = joint->shape[joint->element_count - 1];
    double *weights = FG_TAKE(r->scratch, double, joint->size / states);
    double *probs = FG_TAKE(r->scratch, double, joint->size);
    FG_TRY(r->scratch->status);
    size_t count = 0;
    for (const double *row = joint->probs; row < joint->probs + joint->size; row += states) {
        const double weight = fg_sum(states, row);
        for (size_t state = 0; state < states && weight > 0; state++) {
            probs[count * states + state] = row[state] / weight;
        }
        weights[count] = weight;
        count += weight > 0;
    }
    return fg_discrete_gain(r->context, &(fg_scenarios){.count = count, .weights = weights},
                            &(fg_forecasts){.size = states, .stride = states, .numbers = probs},
                            r->scratch, gain);
}

static fg_status by_joints(fg_ranker *r) {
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
        fg_note_gain(r, candidate, gain);
    }
    r->report.reason = "Each gain follows from a joint belief.";
    return FG_OK;
}

static bool may_use_grid(const fg_ranker *r) {
    return (r->query.method == FG_METHOD_AUTO || r->query.method == FG_METHOD_GRID) &&
           r->samples == 0 && r->of_about.discrete_elements == 0 &&
           !fg_has_continuous_candidates(r);
}

static bool joints_pay(const fg_ranker *r) {
    const size_t states = r->of_about.joint_states;
    const double entries = (double)states * (double)r->widest;
    return !fg_has_continuous_candidates(r) && r->of_about.elements < FG_MAX_RANK &&
           states > fg_max_size(FEW_STATES, r->of_candidates.elements) &&
           entries <= FG_MAX_JOINT_ENTRIES &&
           entries * (double)r->of_candidates.elements <= most_table_entries;
}

static fg_status find_gains(fg_ranker *r) {
    const fg_selection_tally *about = &r->of_about;
    if (about->all_real && r->of_candidates.all_real && fg_allows_exact(&r->query)) {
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
        return fg_rank_by_listing(r);
    }
    const fg_status status = may_use_grid(r) ? fg_rank_by_grid(r) : FG_DECLINED;
    return status == FG_DECLINED ? fg_rank_by_sampling(r) : status;
}

static fg_status check_candidates(fg_ranker *r) {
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
    fg_ranker *r = user;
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
static fg_status find_gains_on_recent(fg_ranker *r) {
    const size_t count = r->query.belief_count;
    fg_reference *both = FG_TAKE(r->held, fg_reference, count + r->about.belief_count);
    FG_TRY(r->held->status);
    memcpy(both, r->query.beliefs, count * sizeof *both);
    memcpy(both + count, r->about.beliefs, r->about.belief_count * sizeof *both);
    const fg_query query = fg_query_like(&r->query, both, count + r->about.belief_count);
    return fg_run_on_recent(r->context, r->graph, &query,
                            &(fg_recent_job){find_gains_on, r, &r->report});
}

static fg_status rank(fg_ranker *r, const fg_interest *interest, fg_arena *arena,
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
    fg_ranker r = {.context = context,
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
