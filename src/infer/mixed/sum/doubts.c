/* Merging keeps the moments of a hypothesis, but not its tails. On data that the model does not
 * expect, such as a level that must slide a long way past a run of outliers, the truth lies far out
 * in those, and no number of hypotheses is enough. So the filter's doubts are settled by sampling.
 *
 * A chain forgets, so only a stretch of it need be sampled: the legs that are in doubt, and on each
 * side a margin that is long enough to forget where it was cut. */
#include <math.h>

#include "base/memory.h"
#include "infer/lower.h"
#include "infer/mixed/gibbs/sampler.h"
#include "infer/mixed/sum/passes.h"
#include "math/dense.h"
#include "math/mixture.h"

/* A doubt shows only once the data has borne out a rival, some way after that began. */
enum { LEGS_BEFORE = 3, LEGS_AFTER = 1 };

static const double blurring = 1e4;      /* of variances, to stand for a cut */
static const double forgotten = 0.02;    /* the share of a variance by which a cut may still show */
static const double better_error = 0.05; /* a standard error at which sampling beats the filter */

/* Of legs. */
typedef struct {
    uint32_t first, end;
} span;

static uint32_t first_stage_of(const fg_trail *trail, uint32_t leg) {
    return (uint32_t)fg_min_size((size_t)leg * FG_LEG_LENGTH, trail->window.plan->count);
}

/* The mean and covariance of all the hypotheses together. NULL if the arena fails. */
static const double *pool(const fg_hypotheses *list, fg_arena *arena) {
    const size_t size = list->size;
    double *moments = FG_ZEROS(arena, double, size *(size + 1));
    double total = 0;
    for (size_t i = 0; moments && i < list->count; i++) {
        const double weight = exp(list->items[i].log_weight);
        if (weight > 0) {
            total += weight;
            fg_mix_moments(size, weight / total, fg_mean_of(list, i), fg_cov_of(list, i), size,
                           moments, moments + size);
        }
    }
    return moments;
}

/* Whether the filter ends these legs as it did, although it starts them knowing next to nothing. */
static fg_status forgets(fg_trail *trail, span legs, fg_arena *scratch, bool *does) {
    const fg_filter_plan *plan = trail->window.plan;
    const fg_filter_stage *cut = &plan->stages[first_stage_of(trail, legs.first)];
    *does = true;
    for (uint32_t i = 0; i < cut->carried; i++) {
        *does &=
            plan->last_stage[plan->nodes[cut->first_node + i]] < first_stage_of(trail, legs.end);
    }
    if (!*does) {
        return FG_OK;
    }
    fg_hypotheses list = fg_hypotheses_copy(&trail->legs[legs.first].start, scratch);
    FG_TRY(scratch->status);
    const size_t size = list.size;
    for (size_t i = 0; i < list.count; i++) {
        fg_scale(size * size, blurring, fg_cov_of(&list, i));
    }
    for (uint32_t leg = legs.first; leg < legs.end; leg++) {
        const fg_walk *walk;
        FG_TRY(fg_trail_try(trail, leg, &list, scratch, &walk));
        list = walk->entering[walk->count];
    }
    const double *blurred = pool(&list, scratch);
    const double *sharp = pool(&trail->legs[legs.end].start, scratch);
    FG_TRY(scratch->status);
    for (size_t i = 0, at = list.size; i < list.size; i++, at += list.size + 1) {
        *does &= fabs(blurred[at] - sharp[at]) <= forgotten * sharp[at];
    }
    return FG_OK;
}

/* Each margin doubles until it forgets, or reaches the chain's end. */
static fg_status add_margins(fg_trail *trail, span core, fg_arena *scratch, span *whole) {
    bool is_enough = false;
    for (uint32_t margin = 1; !is_enough; margin *= 2) {
        whole->first = core.first - (uint32_t)fg_min_size(margin, core.first);
        is_enough = whole->first == 0;
        FG_TRY(is_enough ? FG_OK
                         : forgets(trail, (span){whole->first, core.first}, scratch, &is_enough));
        fg_arena_free(scratch);
    }
    is_enough = false;
    for (uint32_t margin = 1; !is_enough; margin *= 2) {
        whole->end = (uint32_t)fg_min_size(core.end + margin, trail->leg_count);
        is_enough = whole->end == trail->leg_count;
        FG_TRY(is_enough ? FG_OK
                         : forgets(trail, (span){core.end, whole->end}, scratch, &is_enough));
        fg_arena_free(scratch);
    }
    return FG_OK;
}

/* The nodes of some legs, and the terms among them. */
typedef struct {
    uint32_t *part_of; /* by the whole chain's node, as fg_deal takes it */
    fg_network network;
    fg_component component;
} stretch;

static fg_status cut_out(const fg_trail *trail, span legs, fg_arena *arena, stretch *cut) {
    const fg_component *whole = &trail->window.model->component;
    const fg_filter_plan *plan = trail->window.plan;
    FG_TRY(fg_spend(whole->problem->context, 20 * fg_network_size(whole->network)));
    uint32_t *part_of = cut->part_of = FG_TAKE(arena, uint32_t, whole->network->node_count);
    FG_TRY(arena->status);
    for (uint32_t node = 0; node < whole->network->node_count; node++) {
        part_of[node] = FG_DROPPED;
    }
    const uint32_t end = plan->stages[first_stage_of(trail, legs.end)].first_node;
    for (uint32_t i = plan->stages[first_stage_of(trail, legs.first)].first_node; i < end; i++) {
        part_of[plan->nodes[i]] = 0;
    }
    fg_problem problem = *whole->problem;
    problem.arena = arena;
    cut->component = *whole;
    cut->component.network = &cut->network;
    return fg_deal(&problem, whole->network, part_of, 1, &cut->network);
}

static fg_status filter_alone(const fg_mixed *model, fg_arena *arena, fg_outcome *outcome) {
    fg_trail trail;
    fg_status status = fg_trail_open(model, arena, &trail);
    status = status == FG_OK ? fg_sum_filter(&trail, arena, outcome) : status;
    fg_trail_close(&trail);
    return status;
}

/* The filter's log Z for a stretch: that of its first margin, cut out likewise, and then the gains.
 */
static fg_status estimate(const fg_trail *trail, span core, span whole, fg_arena *arena,
                          double *log_z) {
    *log_z = 0;
    for (uint32_t leg = whole.first > 0 ? core.first : 0; leg < whole.end; leg++) {
        *log_z += trail->legs[leg].gain;
    }
    if (whole.first == 0) {
        return FG_OK;
    }
    stretch margin;
    FG_TRY(cut_out(trail, (span){whole.first, core.first}, arena, &margin));
    fg_analysis analysis;
    fg_outcome outcome = {.sweeps = 1};
    fg_status status = fg_analyse(&fg_gaussian_sum_solver, &margin.component, &analysis);
    status = status == FG_OK ? filter_alone(analysis.plan, arena, &outcome) : status;
    fg_release(analysis.plan);
    *log_z += status == FG_OK ? outcome.log_z : NAN;
    return status == FG_DECLINED ? FG_OK : status;
}

/* The states of the switches, by path and then node. */
static fg_status draw_paths(fg_trail *trail, uint64_t seed, fg_arena *arena, fg_arena *scratch,
                            uint32_t **paths) {
    const size_t node_count = trail->window.model->component.network->node_count;
    *paths = FG_ZEROS(arena, uint32_t, FG_MOST_HINTS * node_count);
    fg_switches drawn;
    const fg_status status =
        fg_sum_draw_switches(trail, FG_MOST_HINTS, seed, arena, scratch, &drawn);
    for (size_t path = 0; path < FG_MOST_HINTS && status == FG_OK; path++) {
        fg_switches_recall(&drawn, path, fg_all_switches(&drawn), *paths + path * node_count);
    }
    fg_switches_close(&drawn);
    return status;
}

/* The filter's paths are the hints. A stretch that cannot be sampled leaves the outcome alone. */
static fg_status sample(const fg_trail *trail, const uint32_t *paths, span legs, fg_arena *arena,
                        fg_outcome *outcome) {
    stretch cut;
    FG_TRY(cut_out(trail, legs, arena, &cut));
    uint32_t *states = FG_TAKE(arena, uint32_t, (size_t)FG_MOST_HINTS * cut.network.node_count);
    FG_TRY(arena->status);
    const size_t node_count = trail->window.model->component.network->node_count;
    for (size_t i = 0, count = 0; i < FG_MOST_HINTS * node_count; i++) {
        if (cut.part_of[i % node_count] != FG_DROPPED) {
            states[count++] = paths[i];
        }
    }
    const fg_hints hints = {FG_MOST_HINTS, states};
    fg_analysis analysis = {.scratch = arena};
    fg_outcome sampled = *outcome;
    fg_status status = fg_sampler_analyse(&cut.component, &analysis);
    status = status == FG_OK ? fg_sampler_run(analysis.plan, hints, arena, &sampled) : status;
    fg_release(analysis.plan);
    fg_arena_free(arena);
    *outcome = status == FG_OK ? sampled : *outcome;
    return status == FG_DECLINED || status == FG_UNDERDETERMINED || status == FG_IMPOSSIBLE_DATA
               ? FG_OK
               : status;
}

/* The next core, with its margins. Cores whose margins would meet are one, since sampling writes
 * over the marginals of its margins too. */
static fg_status find_stretch(fg_trail *trail, uint32_t leg, fg_arena *scratch, span *core,
                              span *whole) {
    *core = (span){leg - (uint32_t)fg_min_size(leg, LEGS_BEFORE), leg};
    whole->end = leg;
    for (; leg < trail->leg_count && leg <= whole->end + LEGS_BEFORE; leg++) {
        if (trail->legs[leg].is_in_doubt) {
            core->end = (uint32_t)fg_min_size(leg + 1 + LEGS_AFTER, trail->leg_count);
            FG_TRY(add_margins(trail, *core, scratch, whole));
        }
    }
    for (leg = core->first; leg-- > whole->first;) {
        if (trail->legs[leg].is_sampled) {
            core->first = leg;
            FG_TRY(add_margins(trail, *core, scratch, whole));
        }
    }
    return FG_OK;
}

fg_status fg_sum_settle_doubts(fg_trail *trail, fg_arena *arena, fg_arena *scratch,
                               fg_outcome *outcome) {
    const fg_component *component = &trail->window.model->component;
    const fg_goal goal = component->problem->query->goal;
    if (goal == FG_FIND_BEST || !fg_sampler_suits(component) ||
        fg_out_of_time(component->problem->context)) {
        return FG_OK;
    }
    uint32_t *paths;
    FG_TRY(draw_paths(trail, outcome->seed, arena, scratch, &paths));
    bool are_settled = true;
    double error = 0;
    span core = {0, trail->leg_count};
    span whole = core;
    for (uint32_t leg = 0; leg < trail->leg_count; leg++) {
        if (!trail->legs[leg].is_in_doubt) {
            continue;
        }
        FG_TRY(goal == FG_FIND_DRAWS ? FG_OK : find_stretch(trail, leg, scratch, &core, &whole));
        double log_z;
        FG_TRY(estimate(trail, core, whole, scratch, &log_z));
        fg_outcome sampled = {.log_z = log_z, .residual = INFINITY, .seed = outcome->seed + leg};
        FG_TRY(sample(trail, paths, whole, scratch, &sampled));
        const bool is_better = sampled.residual <= better_error;
        const double correction = is_better && isfinite(log_z) ? sampled.log_z - log_z : 0;
        outcome->log_z += correction;
        outcome->standard_error =
            hypot(outcome->standard_error, is_better ? sampled.standard_error : 0);
        trail->legs[leg].gain += correction;
        for (uint32_t i = whole.first; i < whole.end; i++) {
            trail->legs[i].is_sampled = i >= core.first && i < core.end && is_better;
        }
        are_settled &= sampled.converged;
        error = fmax(error, sampled.residual);
        leg = core.end - 1;
    }
    if (error <= better_error) {
        outcome->converged = are_settled;
        outcome->residual = error;
        outcome->reason = "The model is linear and Gaussian given its switches, and a chain, so a "
                          "smoother follows its rival explanations. Where the data is such as the "
                          "model does not expect, the switches were sampled.";
    }
    return FG_OK;
}
