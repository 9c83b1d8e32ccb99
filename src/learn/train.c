/* Training from end to end: the objective, a run from each start, and the best of them. */
#include "infer/start/start.h"
#include "learn/errors.h"
#include "learn/formula_starts.h"
#include "learn/restarts.h"
#include "learn/result.h"
#include "learn/stack.h"

fg_train_options fg_train_default(void) {
    return (fg_train_options){.steps = 5000,
                              .tolerance = 1e-11,
                              .seed = FG_DEFAULT_SEED,
                              .restarts = FG_RESTARTS_AS_NEEDED,
                              .sweeps = fg_query_default().sweeps};
}

fg_train_options fg_optimise_default(void) {
    fg_train_options options = fg_train_default();
    options.steps = 1;
    options.tolerance = 0;
    options.restarts = 0;
    return options;
}

/* The private parameters of refitted tables come last. */
static fg_parameter_block *first_table(const fg_space *space, const fg_refits *refits) {
    return space->blocks + space->block_count - refits->count;
}

static bool soften_tables(const fg_run *run, const fg_refits *refits) {
    const fg_space *space = &run->objective->space;
    bool any = false;
    FG_EACH_BLOCK(block, space) {
        if (block >= first_table(space, refits) && block->variable->domain == FG_SIMPLEX) {
            any |= fg_soften_zeros(block, run->point.values);
        }
    }
    return any;
}

/* A table that is refitted keeps its zeros, unless the cases or a pseudocount contradict them. */
static fg_status run_first(fg_run *run, const fg_refits *refits) {
    FG_TRY(fg_run_start(run, 0));
    if (run->options->pseudocount > 0) {
        soften_tables(run, refits);
    }
    FG_TRY(fg_adjust_formula_starts(run));
    const fg_status status = fg_run_steps(run);
    return status == FG_IMPOSSIBLE_DATA && soften_tables(run, refits) ? fg_run_steps(run) : status;
}

static fg_status train(fg_objective *objective, const fg_train_options *options,
                       const fg_refits *refits, fg_arena *results, fg_training *training) {
    const fg_space *space = &objective->space;
    FG_EACH_BLOCK(block, space) {
        if (block >= first_table(space, refits) && block->variable->domain == FG_SIMPLEX) {
            block->pseudocount = options->pseudocount;
        }
    }
    FG_TRY(options->standard_errors ? fg_check_errors_affordable(objective) : FG_OK);
    fg_run runs[2];
    fg_run *best = &runs[0];
    FG_TRY(fg_run_init(objective, options, best));
    FG_TRY(run_first(best, refits));
    FG_TRY(fg_run_restarts(&best, &runs[1]));

    double *errors = NULL;
    if (options->standard_errors && !fg_was_cut_short(best)) {
        errors = FG_TAKE(objective->arena, double, space->size);
        FG_TRY(objective->arena->status);
        FG_TRY(fg_standard_errors(objective, best->point.values, errors));
    }
    return fg_write_result(best, refits, errors, results, training);
}

/* Tables that are to be refitted move, whatever subset of the parameters is named. */
static const fg_value *with_tables(const fg_value *names, const fg_refits *refits, fg_arena *arena,
                                   fg_value *all) {
    if (!names) {
        return NULL;
    }
    fg_builder list = fg_build(arena, fg_length(names) + refits->count);
    for (size_t i = 0; i < fg_length(names); i++) {
        fg_push(&list, fg_item(names, i));
    }
    for (size_t i = 0; i < refits->count; i++) {
        fg_push(&list, fg_text(refits->all[i].parameter));
    }
    *all = fg_built_list(&list);
    return all;
}

static fg_status check_options(fg_error *error, const fg_graph *graph,
                               const fg_train_options *options) {
    if (options->pseudocount > 0 && !options->learn) {
        return fg_in_field(
            error, "pseudocount",
            FG_FAIL(error, FG_INVALID,
                    "a `pseudocount` goes with `learn`; for a parameter, use a prior"));
    }
    if (!options->learn && fg_count_role(graph, FG_ROLE_OPTIMISER) == 0) {
        return FG_FAIL(error, FG_INVALID,
                       "there is nothing to train: hold a variable with an `optimiser`, or name "
                       "tables in `learn`");
    }
    return FG_OK;
}

static fg_status train_graph(fg_context *context, const fg_graph *graph,
                             const fg_train_options *options, const fg_refits *refits,
                             fg_arena *results, fg_training *training) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_objective objective;
    fg_status status = fg_objective_init(context, graph, options, &scratch, &objective);
    if (status == FG_OK) {
        status = train(&objective, options, refits, results, training);
    }
    fg_objective_free(&objective);
    fg_arena_free(&scratch);
    return status;
}

/* What is refused with the cases stacked is tried with them apart, where an error can name one. */
static fg_status train_on_cases(fg_context *context, const fg_graph *graph,
                                const fg_train_options *options, const fg_refits *refits,
                                fg_arena *results, fg_training *training) {
    const fg_graph *stacked;
    fg_status status = fg_stack_cases(context, graph, options, &stacked);
    const bool tried = status != FG_OK || stacked;
    if (stacked) {
        fg_train_options without_cases = *options;
        without_cases.cases = NULL;
        status = train_graph(context, stacked, &without_cases, refits, results, training);
        fg_graph_release(stacked);
    }
    const bool settled = status == FG_OK || fg_is_interruption(status);
    return tried && settled ? status
                            : train_graph(context, graph, options, refits, results, training);
}

fg_status fg_train(fg_context *context, const fg_graph *graph, const fg_train_options *options,
                   fg_arena *arena, fg_training *training) {
    FG_TRY(check_options(&context->error, graph, options));
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_refits refits;
    const fg_graph *working = NULL;
    fg_train_options own = *options;
    fg_value moving;
    fg_status status = fg_open_tables(context, graph, options->learn, &scratch, &refits, &working);
    if (status == FG_OK) {
        own.parameters = with_tables(options->parameters, &refits, &scratch, &moving);
        status = train_on_cases(context, working, &own, &refits, arena, training);
    }
    fg_graph_release(working);
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_parameter_values(fg_context *context, const fg_graph *graph, fg_arena *arena,
                              fg_value *parameters) {
    fg_builder record = fg_build(arena, fg_count_role(graph, FG_ROLE_OPTIMISER));
    fg_survey *survey = NULL;
    FG_TRY(fg_spend(context, 10 * (double)fg_variable_slots(graph)));
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        const fg_parameter *parameter = fg_parameter_of(graph, id);
        if (!parameter) {
            continue;
        }
        const fg_variable *variable = fg_variable_at(graph, id);
        const double *values = parameter->value;
        if (!values) {
            double *start = FG_TAKE(arena, double, variable->count * variable->size);
            FG_TRY(survey ? arena->status : fg_survey_new(context, graph, arena, &survey));
            FG_TRY(fg_start(context, survey, variable, FG_DEFAULT_SEED, false, start));
            values = start;
        }
        const fg_reference whole = fg_reference_whole(variable);
        fg_put(&record, variable->name, fg_elements_value(arena, variable, &whole, values));
    }
    *parameters = fg_built_record(&record);
    return arena->status;
}
