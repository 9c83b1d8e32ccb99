#include "infer/bp/shaping/controls.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factord/attachment.h"
#include "infer/bp/shaping/features.h"

#define NAME(constant, name, ...) name,
const char *const fg_feature_names[] = {FG_FEATURES(NAME) NULL};
const char *const fg_control_names[] = {FG_CONTROLS(NAME) NULL};

#define LIMITS(constant, name, ...) {__VA_ARGS__},
const fg_control_limits fg_limits_of[] = {FG_CONTROLS(LIMITS)};

/* Flooding gets less done in a sweep than the other schedules, and is often far cheaper. */
static const fg_rhythm flooded = {.leap = 4, .refresh = 8};

const fg_shaper fg_no_shaper = {0};

bool fg_is_shaped(const fg_problem *problem) {
    const fg_shaper *own = problem->query->sweeps.shaper;
    return own ? own != &fg_no_shaper : fg_attached(problem->graph, FG_INFERENCER) != NULL;
}

static fg_status find_shaper(const fg_problem *problem, fg_arena *arena, const fg_shaper **shaper) {
    *shaper = problem->query->sweeps.shaper;
    return *shaper
               ? FG_OK
               : fg_shaper_from(problem->context, fg_attached(problem->graph, FG_INFERENCER)->graph,
                                arena, shaper);
}

fg_status fg_may_be_chasing(const fg_problem *problem, fg_arena *scratch, bool *may) {
    const fg_sweep_options *options = &problem->query->sweeps;
    *may = false;
    if (fg_is_shaped(problem) && !options->shaper && options->tolerance > 0 &&
        options->max_sweeps >= fg_query_default().sweeps.max_sweeps &&
        !fg_out_of_time(problem->context)) {
        const fg_shaper *shaper;
        FG_TRY(find_shaper(problem, scratch, &shaper));
        *may = shaper->live[FG_CORRECTION];
    }
    return FG_OK;
}

/* To be extrapolated, every round must be the same function. With a live correction, each then has
 * to have a refresh. */
fg_rhythm fg_rhythm_of(const fg_controls *controls, fg_schedule schedule) {
    if (schedule != FG_SCHEDULE_FLOODING) {
        return (fg_rhythm){1, 1};
    }
    return fg_moves_fixed_points(controls) ? (fg_rhythm){flooded.refresh, flooded.refresh}
                                           : flooded;
}

double fg_heed_lag(fg_controls *controls, bool refreshed, double residual) {
    controls->fresh_residual = refreshed ? residual : controls->fresh_residual;
    return fg_moves_fixed_points(controls) ? fmax(residual, controls->fresh_residual) : residual;
}

double fg_sweep_damping(const fg_controls *controls, double asked) {
    const bool as_needed = isnan(controls->component->problem->query->sweeps.damping);
    return as_needed && controls->shaper->sets[FG_DAMPING] ? 0 : asked;
}

static size_t edge_count_of(const fg_controls *controls) {
    const fg_network *network = controls->component->network;
    return network->first_edge[network->term_count];
}

/* Strips leaves until none is left. Nodes are the first vertices, and terms the others. */
static fg_status find_loops(const fg_controls *controls, fg_arena *scratch) {
    const fg_network *network = controls->component->network;
    const size_t nodes = network->node_count;
    const size_t vertices = nodes + network->term_count;
    size_t *neighbours = FG_ZEROS(scratch, size_t, vertices); /* the exclusive or of those left */
    uint32_t *degree = FG_ZEROS(scratch, uint32_t, vertices);
    FG_TRY(scratch->status);
    for (size_t edge = 0; edge < edge_count_of(controls); edge++) {
        const size_t node = network->edge_node[edge];
        const size_t term = nodes + controls->edge_term[edge];
        degree[node]++;
        degree[term]++;
        neighbours[node] ^= term;
        neighbours[term] ^= node;
    }
    for (size_t start = 0; start < vertices; start++) {
        for (size_t leaf = start; degree[leaf] == 1; leaf = neighbours[leaf]) {
            degree[leaf] = 0;
            degree[neighbours[leaf]]--;
            neighbours[neighbours[leaf]] ^= leaf;
        }
    }
    for (uint32_t term = 0; term < network->term_count; term++) {
        controls->on_loop[term] = degree[nodes + term] > 0;
    }
    return FG_OK;
}

static void bring_within_limits(const fg_control_limits limits, size_t count, double *values) {
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        const double value = isnan(values[i]) ? limits.plain : values[i];
        const double raised = value > limits.least ? value : limits.least;
        values[i] = raised < limits.most ? raised : limits.most;
    }
}

/* Makes plain the controls of a run's edges that are off the loops. */
static void leave_plain(const fg_controls *controls, fg_control control, const fg_edge_run *run) {
    for (size_t i = 0; i < run->count; i++) {
        if (!controls->on_loop[controls->edge_term[run->first + i]]) {
            run->controls[control][i] = fg_limits_of[control].plain;
        }
    }
}

/* With a survey it sets the controls that are not live, and without one the others. */
static fg_status set_run(const fg_controls *controls, const fg_edge_survey *survey,
                         fg_edge_run *run) {
    const bool live = !survey;
    const size_t first_term = controls->edge_term[run->first];
    const size_t terms = controls->edge_term[run->first + run->count - 1] + 1 - first_term;
    const bool any_heeded = memchr(controls->on_loop + first_term, true, terms);
    const bool all_heeded = !memchr(controls->on_loop + first_term, false, terms);
    for (int control = 0; control < FG_CONTROL_COUNT; control++) {
        if (controls->values[control] && controls->shaper->live[control] == live) {
            run->controls[control] = controls->values[control] + run->first;
        }
    }
    for (int feature = 0; any_heeded && feature < FG_FEATURE_COUNT; feature++) {
        if (controls->shaper->reads[feature] && fg_is_live(feature) == live) {
            run->features[feature] = live ? controls->features[feature] + run->first
                                          : fg_read_feature(survey, feature, run);
        }
    }
    FG_TRY(any_heeded ? controls->shaper->evaluate(controls->state, run, live) : FG_OK);
    for (int control = 0; control < FG_CONTROL_COUNT; control++) {
        if (run->controls[control] && !all_heeded) {
            leave_plain(controls, control, run);
        }
        if (run->controls[control]) {
            bring_within_limits(fg_limits_of[control], run->count, run->controls[control]);
        }
    }
    return fg_spend(controls->component->problem->context, 5 * (double)run->count);
}

static fg_status set_all(const fg_controls *controls, const fg_edge_survey *survey) {
    const size_t count = edge_count_of(controls);
    for (size_t first = 0; first < count; first += FG_EDGES_AT_ONCE) {
        fg_edge_run run = {.first = first, .count = fg_min_size(FG_EDGES_AT_ONCE, count - first)};
        FG_TRY(set_run(controls, survey, &run));
    }
    return FG_OK;
}

bool fg_has_live_controls(const fg_controls *controls, fg_schedule schedule) {
    const bool has_order = schedule == FG_SCHEDULE_SEQUENTIAL || schedule == FG_SCHEDULE_RESIDUAL;
    bool any = false;
    for (int control = 0; control < FG_CONTROL_COUNT; control++) {
        any |= controls->shaper->live[control] && (control != FG_PRIORITY || has_order);
    }
    return any;
}

fg_status fg_controls_refresh(const fg_controls *controls, size_t sweeps_done) {
    for (size_t edge = 0; controls->features[FG_SWEEP] && edge < edge_count_of(controls); edge++) {
        controls->features[FG_SWEEP][edge] = (double)sweeps_done;
    }
    return set_all(controls, NULL);
}

static double mean_control(const fg_controls *controls, fg_control control, uint32_t term) {
    const uint32_t *edges = &controls->component->network->first_edge[term];
    double sum = 0;
    for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
        sum += fg_control_at(controls, control, edge);
    }
    return sum / (edges[1] - edges[0]);
}

/* A Gaussian message has no negative powers, so there a counting number is at least 1. */
static fg_status find_exponents(fg_controls *controls, fg_arena *arena) {
    const uint32_t count = controls->component->network->term_count;
    const double least = controls->component->kind == FG_FORM_TABLE ? 0 : 1;
    if (controls->values[FG_COUNTING_NUMBER]) {
        controls->exponents = controls->fractions = FG_TAKE(arena, double, count);
    }
    if (controls->values[FG_EMPHASIS]) {
        controls->exponents = FG_TAKE(arena, double, count);
    }
    FG_TRY(arena->status);
    for (uint32_t term = 0; controls->fractions && term < count; term++) {
        const double counting_number = mean_control(controls, FG_COUNTING_NUMBER, term);
        controls->fractions[term] = 1 / (counting_number > least ? counting_number : least);
    }
    for (uint32_t term = 0; controls->values[FG_EMPHASIS] && term < count; term++) {
        controls->exponents[term] =
            fg_fraction_of(controls, term) * mean_control(controls, FG_EMPHASIS, term);
    }
    return FG_OK;
}

static fg_status take_arrays(fg_controls *controls, fg_arena *arena) {
    const fg_network *network = controls->component->network;
    const size_t count = edge_count_of(controls);
    for (int feature = FG_MESSAGE_MEAN; feature < FG_FEATURE_COUNT; feature++) {
        controls->features[feature] =
            controls->shaper->reads[feature] ? FG_ZEROS(arena, double, count) : NULL;
    }
    for (int control = 0; control < FG_CONTROL_COUNT; control++) {
        controls->values[control] =
            controls->shaper->sets[control] ? FG_TAKE(arena, double, count) : NULL;
    }
    controls->on_loop = FG_TAKE(arena, bool, network->term_count);
    controls->edge_term = fg_edge_terms(network, arena);
    return arena->status;
}

static fg_status set_from_terms(const fg_controls *controls, const fg_passing *passing,
                                fg_arena *scratch) {
    FG_TRY(find_loops(controls, scratch));
    fg_edge_survey survey = {
        .component = controls->component, .passing = passing, .edge_term = controls->edge_term};
    FG_TRY(fg_survey_edges(&survey, controls->shaper->reads, scratch));
    return set_all(controls, &survey);
}

fg_status fg_controls_open(const fg_component *component, const fg_passing *passing,
                           fg_arena *arena, fg_controls *controls) {
    const fg_problem *problem = component->problem;
    const fg_shaper *shaper;
    FG_TRY(find_shaper(problem, arena, &shaper));
    *controls = (fg_controls){.component = component, .shaper = shaper};
    FG_TRY(fg_spend(problem->context, 15 * fg_network_size(component->network)));
    FG_TRY(take_arrays(controls, arena));
    FG_TRY(
        shaper->start(shaper, problem->context, edge_count_of(controls), arena, &controls->state));
    fg_arena scratch;
    fg_arena_init(&scratch, problem->context);
    const fg_status status = set_from_terms(controls, passing, &scratch);
    fg_arena_free(&scratch);
    return status == FG_OK ? find_exponents(controls, arena) : status;
}
