/* Training an Inferencer. The ordinary training loop runs on the part of it that is about its
 * parameters, which is their optimisers and priors, with the lessons' marks as an outside term. */
#include <string.h>

#include "base/random.h"
#include "factors/optimiser.h"
#include "graph/private.h"
#include "meta/inferencer/marks.h"

const char *const fg_aim_names[] = {"accuracy", "speed", NULL};

typedef struct {
    fg_context *context;
    const fg_course *course;
    fg_edge_rule rule;
    fg_exercise *exercises;
    double **gradients; /* by the rule's variable */
    double total_weight;
    size_t batch;
    size_t *deck; /* the lessons; a batch is the first few, after a partial shuffle */
    fg_random random;
} teacher;

static fg_status in_lesson(fg_context *context, const fg_course *course, size_t index,
                           fg_status status) {
    if (status != FG_OK && status != FG_DEFERRED && status != FG_CANCELLED) {
        const fg_error inner = context->error;
        fg_error_set(&context->error, status, "in graph \"%s\", %s", course->lessons[index].name,
                     inner.detail);
    }
    return fg_in_field(&context->error, "graphs", fg_in_item(&context->error, index, status));
}

/* The graph in training numbers its variables differently, so they are matched by name. */
static void take_parameters(teacher *self, const fg_graph *graph, double *const *gradients) {
    for (size_t id = 0; id < self->rule.variable_count; id++) {
        const fg_rule_variable *own = &self->rule.variables[id];
        const fg_variable *theirs = fg_variable_named(graph, own->variable->name);
        const fg_parameter *parameter = theirs ? fg_parameter_of(graph, theirs->id) : NULL;
        const bool moves = parameter && !fg_has_data(graph, theirs->id);
        if (moves) {
            memcpy(own->values, parameter->seen, theirs->count * theirs->size * sizeof(double));
        }
        self->gradients[id] = moves && gradients ? gradients[theirs->id] : NULL;
    }
}

static fg_status add_marks(void *user, const fg_graph *graph, double *value,
                           double *const *gradients) {
    teacher *self = user;
    const size_t count = self->course->count;
    take_parameters(self, graph, gradients);
    for (size_t i = 0; i < self->batch; i++) {
        const size_t drawn =
            self->batch < count ? i + fg_random_below(&self->random, count - i) : i;
        const size_t index = self->deck[drawn];
        self->deck[drawn] = self->deck[i];
        self->deck[i] = index;
        const double weight = self->course->lessons[index].weight / self->total_weight *
                              (double)count / (double)self->batch;
        FG_TRY(in_lesson(self->context, self->course, index,
                         fg_add_mark(self->context, &self->exercises[index], &self->rule, weight,
                                     value, gradients ? self->gradients : NULL)));
    }
    return FG_OK;
}

static fg_status parameters_alone(fg_context *context, const fg_graph *inferencer,
                                  const fg_edge_rule *rule, fg_arena *arena,
                                  const fg_graph **alone) {
    fg_value whole;
    FG_TRY(fg_graph_export(context, inferencer, arena, &whole));
    fg_builder variables = fg_build(arena, rule->variable_count);
    for (size_t id = 0; id < rule->variable_count; id++) {
        if (rule->variables[id].values) {
            fg_push(&variables, fg_item(fg_field(&whole, "variables"), id));
        }
    }
    const fg_value *all = fg_field(&whole, "factors");
    fg_builder factors = fg_build(arena, all->length);
    for (size_t i = 0; i < all->length; i++) {
        const fg_factor *factor =
            fg_factor_named(inferencer, fg_field(&all->items[i], "name")->text);
        if (!fg_concerns_edges(rule, factor)) {
            fg_push(&factors, all->items[i]);
        }
    }
    fg_builder edit = fg_build(arena, 5);
    fg_put(&edit, "variables", fg_built_list(&variables));
    fg_put(&edit, "factors", fg_built_list(&factors));
    static const char *const kept[] = {"data", "parameters", "optimiser_state", NULL};
    for (const char *const *key = kept; *key; key++) {
        if (fg_field(&whole, *key)) {
            fg_put(&edit, *key, *fg_field(&whole, *key));
        }
    }
    const fg_value document = fg_built_record(&edit);
    FG_TRY(arena->status);
    return fg_graph_edit(context, NULL, &document, 0, alone);
}

/* A line search cannot work on an objective that changes with each batch. */
static fg_status check_batches(fg_error *error, const fg_graph *inferencer) {
    for (size_t id = 0; id < fg_variable_slots(inferencer); id++) {
        const fg_parameter *parameter = fg_parameter_of(inferencer, id);
        const fg_rule rule = parameter ? fg_optimiser_of(parameter->optimiser).rule : FG_RULE_AUTO;
        if (parameter && (rule == FG_RULE_AUTO || rule == FG_RULE_LBFGS)) {
            return fg_in_field(
                error, "batch",
                FG_FAIL(error, FG_INVALID,
                        "on batches, \"%s\" needs a `rule` with a rate, such as `adam`",
                        fg_variable_at(inferencer, id)->name));
        }
    }
    return FG_OK;
}

static fg_status check_course(fg_error *error, const teacher *self,
                              const fg_sweep_options *sweeps) {
    const char *mover = NULL; /* of the answers */
    for (int control = FG_COUNTING_NUMBER; control < FG_CONTROL_COUNT; control++) {
        mover = self->rule.shaper.sets[control] ? fg_control_names[control] : mover;
    }
    if (self->course->aim == FG_FOR_SPEED && mover) {
        return FG_FAIL(
            error, FG_COLLAPSE,
            "training for speed would use the output \"%s\" to silence the messages; leave it out",
            mover);
    }
    if (self->course->aim == FG_FOR_ACCURACY && !mover) {
        return FG_FAIL(error, FG_INVALID,
                       "to train for accuracy, an Inferencer needs an output from among %s",
                       fg_list_words(fg_control_names + FG_COUNTING_NUMBER).text);
    }
    if (!(self->total_weight > 0) || !(sweeps->tolerance > 0 && sweeps->tolerance < 0.5) ||
        sweeps->max_sweeps == 0) {
        return FG_FAIL(error, FG_INVALID,
                       "training needs a graph of positive weight, a sweep, and a `residual` "
                       "between 0 and 0.5");
    }
    return FG_OK;
}

static fg_status prepare(teacher *self, const fg_graph *inferencer, const fg_train_options *options,
                         fg_arena *arena) {
    const fg_course *course = self->course;
    FG_TRY(fg_rule_read(self->context, inferencer, arena, &self->rule));
    self->rule.learns = true;
    self->exercises = FG_TAKE(arena, fg_exercise, course->count);
    self->deck = FG_TAKE(arena, size_t, course->count);
    self->gradients = FG_TAKE(arena, double *, self->rule.variable_count);
    FG_TRY(arena->status);
    for (size_t i = 0; i < course->count; i++) {
        self->deck[i] = i;
        self->total_weight += course->lessons[i].weight;
    }
    self->batch =
        options->batch > 0 && options->batch < course->count ? options->batch : course->count;
    FG_TRY(check_course(&self->context->error, self, &options->sweeps));
    FG_TRY(self->batch < course->count ? check_batches(&self->context->error, inferencer) : FG_OK);
    for (size_t i = 0; i < course->count; i++) {
        FG_TRY(in_lesson(self->context, course, i,
                         fg_exercise_new(self->context, course, course->lessons[i].graph,
                                         &options->sweeps, arena, &self->exercises[i])));
    }
    return FG_OK;
}

/* The result borrows from the graph that was trained, which ends here. */
static fg_status keep_result(fg_arena *arena, fg_training *training) {
    training->edit = fg_value_copy(arena, &training->edit);
    training->parameters = fg_value_copy(arena, &training->parameters);
    training->floored = fg_value_copy(arena, &training->floored);
    return arena->status;
}

static fg_status teach_started(fg_context *context, const fg_graph *inferencer,
                               const fg_course *course, const fg_train_options *options,
                               fg_arena *arena, fg_training *training) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    teacher self = {
        .context = context, .course = course, .random = fg_random_seeded(options->seed)};
    const fg_outside_term marks = {add_marks, &self};
    const fg_graph *alone = NULL;
    fg_status status = prepare(&self, inferencer, options, &scratch);
    if (status == FG_OK) {
        status = parameters_alone(context, inferencer, &self.rule, &scratch, &alone);
    }
    if (status == FG_OK) {
        fg_train_options own = *options;
        own.outside = &marks;
        own.batch = 0;
        own.tolerance = self.batch < course->count ? 0 : own.tolerance;
        status = fg_train(context, alone, &own, arena, training);
    }
    if (status == FG_OK) {
        status = keep_result(arena, training);
    }
    fg_graph_release(alone);
    fg_arena_free(&scratch);
    return status;
}

static bool lacks_a_value(const fg_graph *graph) {
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        if (fg_parameter_of(graph, id) && !fg_parameter_of(graph, id)->seen) {
            return true;
        }
    }
    return false;
}

/* A start suits the factors that read the parameter, so it is chosen before those are set aside. */
fg_status fg_teach(fg_context *context, const fg_graph *inferencer, const fg_course *course,
                   const fg_train_options *options, fg_arena *arena, fg_training *training) {
    if (!lacks_a_value(inferencer)) {
        return teach_started(context, inferencer, course, options, arena, training);
    }
    fg_value starts;
    const fg_graph *started;
    FG_TRY(fg_parameter_values(context, inferencer, arena, &starts));
    FG_TRY(fg_edit_field(context, inferencer, "parameters", starts, arena, &started));
    const fg_status status = teach_started(context, started, course, options, arena, training);
    fg_graph_release(started);
    return status;
}
