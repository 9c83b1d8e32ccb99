/* Private data over a shared graph. Its evidence is a ratio of two partition functions: with that
 * data, and with just the shared data that it leaves standing. */
#include "infer/what_if.h"

#include <math.h>

#include "base/cache.h"
#include "factord/live.h"
#include "infer/densities.h"
#include "infer/discrete/compiled.h"
#include "infer/start/start.h"

typedef struct {
    fg_context *context;
    fg_arena *arena;
    const fg_graph *shared, *supposed, *baseline;
} what_if;

static fg_status edit_with(what_if *trial, const fg_graph *base, const char *key,
                           const fg_value *value, const fg_graph **edited) {
    const fg_value edit = {.kind = FG_RECORD, .length = 1, .items = value, .keys = &key};
    return fg_graph_edit(trial->context, base, &edit, FG_EDIT_WHAT_IF, edited);
}

fg_status fg_default_starts(fg_context *context, const fg_graph *graph, fg_arena *arena,
                            fg_value *parameters) {
    fg_survey *survey = NULL;
    fg_builder starts = {.arena = arena};
    const size_t count = fg_count_role(graph, FG_ROLE_OPTIMISER) > 0 ? fg_variable_slots(graph) : 0;
    for (size_t id = 0; id < count; id++) {
        const fg_parameter *parameter = fg_parameter_of(graph, id);
        if (parameter && !parameter->value) {
            const fg_variable *variable = fg_variable_at(graph, id);
            const fg_reference whole = fg_reference_whole(variable);
            double *values = FG_TAKE(arena, double, variable->count * variable->size);
            FG_TRY(arena->status);
            FG_TRY(survey ? FG_OK : fg_survey_new(context, graph, arena, &survey));
            FG_TRY(fg_start(context, survey, variable, FG_DEFAULT_SEED, false, values));
            fg_put(&starts, variable->name, fg_elements_value(arena, variable, &whole, values));
        }
    }
    *parameters = fg_built_record(&starts);
    return arena->status;
}

static fg_status set_starts(what_if *trial, const fg_graph *graph, const fg_value *starts,
                            const fg_graph **pinned) {
    if (starts->length == 0) {
        *pinned = fg_graph_retain(graph);
        return FG_OK;
    }
    return edit_with(trial, graph, "parameters", starts, pinned);
}

/* Sets `shared` and `supposed`. */
static fg_status add_private_data(what_if *trial, const fg_graph *graph, const fg_value *data) {
    const fg_value nothing = fg_null();
    fg_value starts;
    FG_TRY(fg_default_starts(trial->context, graph, trial->arena, &starts));
    FG_TRY(set_starts(trial, graph, &starts, &trial->shared));
    return edit_with(trial, trial->shared, "data", data ? data : &nothing, &trial->supposed);
}

/* Passes the status on. */
static fg_status finish(what_if *trial, fg_status status) {
    fg_graph_release(trial->baseline);
    fg_graph_release(trial->supposed);
    fg_graph_release(trial->shared);
    return status;
}

/* Ties an estimate to the options that made it. Threads may overwrite the two at once, and a seal
 * that does not fit its number is then simply not found. */
static uint64_t seal_of(const fg_query *asked, double estimate) {
    const fg_sweep_options *sweeps = &asked->sweeps;
    const double facts[] = {estimate,        asked->method,     sweeps->schedule,
                            sweeps->damping, sweeps->tolerance, (double)sweeps->max_sweeps};
    return fg_key_mix(fg_key_start("estimate"), facts, sizeof facts).low;
}

/* The baseline's log Z, of the same kind as the answer's, or NaN if there is none. */
static fg_status baseline_log_z(const what_if *trial, const fg_query *asked, bool exact,
                                double *log_z) {
    fg_graph_memo *memo = fg_memo_of(trial->baseline);
    if (exact && memo->known) {
        *log_z = memo->log_z;
        return FG_OK;
    }
    const bool repeatable = !exact && !asked->sweeps.shaper;
    *log_z = memo->estimate;
    if (repeatable && memo->estimate_seal == seal_of(asked, *log_z)) {
        return FG_OK;
    }
    const fg_query query = {.method = exact ? FG_METHOD_AUTO : asked->method,
                            .sweeps = asked->sweeps};
    fg_answer answer;
    const fg_status status =
        fg_infer_densities(trial->context, trial->baseline, &query, trial->arena, &answer);
    if (fg_is_interruption(status)) {
        return status;
    }
    *log_z = status == FG_OK && (answer.report.exact || !exact) ? answer.log_z : NAN;
    if (exact && !(isnan(*log_z) && isfinite(trial->context->deadline))) {
        memo->log_z = *log_z;
        memo->known = true;
    } else if (repeatable && !isnan(*log_z) && !fg_out_of_time(trial->context)) {
        memo->estimate = *log_z;
        memo->estimate_seal = seal_of(asked, *log_z);
    }
    return FG_OK;
}

static fg_status suppose(what_if *trial, const fg_graph *graph, const fg_value *data,
                         const fg_query *query, fg_answer *answer, double *log_evidence) {
    FG_TRY(add_private_data(trial, graph, data));
    const fg_status status =
        fg_infer_compiled(trial->context, trial->supposed, query, trial->arena, answer);
    FG_TRY(status == FG_DECLINED
               ? fg_infer(trial->context, trial->supposed, query, trial->arena, answer)
               : status);
    if (trial->supposed == trial->shared || isnan(answer->log_z) ||
        query->goal != FG_FIND_MARGINALS) {
        *log_evidence = trial->supposed == trial->shared ? 0 : NAN;
        return FG_OK;
    }
    double log_z;
    FG_TRY(fg_common_data(trial->context, trial->shared, trial->supposed, &trial->baseline));
    FG_TRY(baseline_log_z(trial, query, answer->report.exact, &log_z));
    *log_evidence = answer->log_z - log_z;
    return FG_OK;
}

fg_status fg_what_if(fg_context *context, const fg_graph *graph, const fg_value *data,
                     const fg_query *query, fg_arena *arena, fg_answer *answer,
                     double *log_evidence) {
    what_if trial = {.context = context, .arena = arena};
    return finish(&trial, suppose(&trial, graph, data, query, answer, log_evidence));
}

fg_status fg_suppose(fg_context *context, const fg_graph *graph, const fg_value *data,
                     fg_arena *arena, const fg_graph **supposed) {
    what_if trial = {.context = context, .arena = arena};
    const fg_status status = add_private_data(&trial, graph, data);
    if (status == FG_OK) {
        *supposed = fg_graph_retain(trial.supposed);
    }
    return finish(&trial, status);
}

/* The appended graph takes the place of the supposed one. */
static fg_status weigh_append(what_if *trial, const fg_graph *before, const fg_graph *graph,
                              const fg_query *query, fg_answer *answer, double *log_evidence) {
    fg_value starts;
    FG_TRY(fg_default_starts(trial->context, graph, trial->arena, &starts));
    FG_TRY(set_starts(trial, before, &starts, &trial->shared));
    FG_TRY(set_starts(trial, graph, &starts, &trial->supposed));
    FG_TRY(fg_infer(trial->context, trial->supposed, query, trial->arena, answer));
    *log_evidence = NAN;
    if (isnan(answer->log_z)) {
        return FG_OK;
    }
    fg_memo_of(trial->supposed)->reported_log_z = answer->log_z;
    fg_memo_of(trial->supposed)->reported = true;
    FG_TRY(fg_common_data(trial->context, trial->supposed, before, &trial->baseline));
    if (trial->baseline == trial->supposed) {
        fg_graph_release(trial->baseline);
        trial->baseline = fg_graph_retain(trial->shared);
    }
    const fg_graph_memo *memo = fg_memo_of(trial->baseline);
    const bool reported = memo->reported;
    double log_z = memo->reported_log_z;
    FG_TRY(reported ? FG_OK : baseline_log_z(trial, query, answer->report.exact, &log_z));
    *log_evidence = answer->log_z - log_z;
    return FG_OK;
}

fg_status fg_infer_appended(fg_context *context, const fg_graph *before, const fg_graph *graph,
                            const fg_query *query, fg_arena *arena, fg_answer *answer,
                            double *log_evidence) {
    what_if trial = {.context = context, .arena = arena};
    return finish(&trial, weigh_append(&trial, before, graph, query, answer, log_evidence));
}
