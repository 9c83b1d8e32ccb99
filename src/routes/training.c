/* POST /optimise, which takes its steps in the graph's line of writes, and POST /train, which takes
 * them on a snapshot and joins that line only to publish what it learned. */
#include <math.h>

#include "factord/learn.h"
#include "routes/answer.h"
#include "routes/input.h"
#include "routes/route.h"
#include "service/change.h"

static fg_status read_options(fg_error *error, const fg_value *input, fg_train_options *options) {
    FG_TRY(question_read_training(error, input, options));
    FG_TRY(fg_read_count(error, input, "restarts", 0, FG_MAX_RESTARTS, &options->restarts));
    FG_TRY(fg_read_number(error, input, "pseudocount", 0, INFINITY, &options->pseudocount));
    options->cases = fg_given(input, "cases");
    options->learn = fg_given(input, "learn");
    options->statistics = fg_given(input, "statistics");
    return fg_read_boolean(error, input, "standard_errors", &options->standard_errors);
}

static fg_status learn(call *self, fg_train_options options) {
    fg_value input;
    FG_TRY(input_read_cases(self,
                            NAMES("steps", "seed", "restarts", "parameters", "cases", "batch",
                                  "learn", "pseudocount", "standard_errors", "statistics",
                                  "continuous", METHOD_FIELDS),
                            &input));
    FG_TRY(read_options(&self->context.error, &input, &options));
    FG_TRY(input_read_continuous(self, &input));
    fg_training *training = FG_TAKE(&self->arena, fg_training, 1);
    FG_TRY(self->arena.status);
    self->prepared = training;
    return fg_train(&self->context, self->revision.graph, &options, &self->arena, training);
}

static fg_value describe_report(fg_arena *arena, const fg_training *training) {
    fg_builder report = answer_report(arena, &training->report);
    fg_put(&report, "stopped", fg_text(fg_stop_names[training->stopped]));
    fg_put(&report, "rule", training->rule ? fg_text(training->rule) : fg_null());
    fg_put(&report, "floored", training->floored);
    return fg_built_record(&report);
}

static fg_status publish(call *self) {
    const fg_training *training = self->prepared;
    const uint64_t trained_on = self->snapshot.graph ? self->snapshot.number : self->base.number;
    FG_TRY(change_edit(self, &training->edit, FG_EDIT_REPLACE));
    self->free_energy = trained_on == self->base.number ? training->free_energy : NAN;
    self->converged = training->stopped != FG_STOP_STEPS && training->stopped != FG_STOP_DEADLINE;

    fg_builder *fields = &self->fields;
    answer_put_revision(self);
    fg_put(fields, "trained_on", fg_number((double)trained_on));
    fg_put(fields, "free_energy", fg_number(training->free_energy));
    if (training->contrastive) {
        fg_put(fields, "objective", fg_number(training->objective));
    }
    fg_put(fields, "report", describe_report(&self->arena, training));
    fg_put(fields, "parameters", training->parameters);
    if (training->standard_errors.kind != FG_NULL) {
        fg_put(fields, "standard_errors", training->standard_errors);
    }
    fg_put(fields, "steps", fg_number((double)training->steps));
    fg_put(fields, "trace", fg_stack(&self->arena, training->trace, training->steps, 0, NULL));
    return FG_OK;
}

static fg_status optimise(call *self) {
    FG_TRY(change_check_not_training(self));
    FG_TRY(learn(self, fg_optimise_default()));
    return publish(self);
}

static fg_status train(call *self) {
    return learn(self, fg_train_default());
}

const route optimise_route = {"POST", GRAPH_PATH "/optimise",
                              .operation = {"optimise", OPERATION_WRITE, .run = optimise}};

const route train_route = {
    "POST", GRAPH_PATH "/train",
    .operation = {"train", OPERATION_WRITE, .run = publish, .prepare = train}};
