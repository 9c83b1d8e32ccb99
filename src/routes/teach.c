/* POST /teach, which trains an Inferencer on other graphs. */
#include "factord/inferencer.h"
#include "routes/answer.h"
#include "routes/input.h"
#include "routes/route.h"
#include "service/change.h"

/* An item is a graph's name, or {graph, weight}. */
static fg_status read_lesson(call *self, const fg_value *item, fg_lesson *lesson) {
    fg_error *error = &self->context.error;
    lesson->weight = 1;
    if (item->kind == FG_TEXT) {
        lesson->name = item->text;
    } else {
        FG_TRY(fg_check_fields(error, item, NAMES("graph", "weight")));
        FG_TRY(fg_require(error, item, "graph"));
        FG_TRY(fg_read_text(error, item, "graph", &lesson->name));
        FG_TRY(fg_read_number(error, item, "weight", 0, 1e100, &lesson->weight));
    }
    return change_take_operand(self, lesson->name, &lesson->graph);
}

static fg_status read_options(fg_error *error, const fg_value *input, fg_course *course,
                              fg_train_options *options) {
    int aim = FG_FOR_ACCURACY;
    int truth = FG_METHOD_EXACT;
    FG_TRY(question_read_training(error, input, options));
    FG_TRY(fg_read_number(error, input, "residual", 0, 1, &options->sweeps.tolerance));
    FG_TRY(fg_read_choice(error, input, "for", fg_aim_names, &aim));
    FG_TRY(fg_read_choice(error, input, "truth", fg_method_names, &truth));
    course->aim = (fg_aim)aim;
    course->truth = (fg_method)truth;
    return FG_OK;
}

static fg_status teach(call *self) {
    enum { USUAL_STEPS = 100 };
    fg_error *error = &self->context.error;
    fg_value input;
    FG_TRY(call_leave_loop(self));
    FG_TRY(input_read(self,
                      NAMES("graphs", "for", "truth", "steps", "tolerance", "batch", "seed",
                            "parameters", "schedule", "damping", "residual", "max_sweeps"),
                      &input));
    FG_TRY(fg_require(error, &input, "graphs"));
    const fg_value *graphs = fg_field(&input, "graphs");
    fg_lesson *lessons = FG_ZEROS(&self->arena, fg_lesson, fg_length(graphs));
    self->prepared = FG_TAKE(&self->arena, fg_training, 1);
    FG_TRY(self->arena.status);
    fg_course course = {.lessons = lessons, .count = fg_length(graphs)};
    fg_train_options options = fg_train_default();
    options.steps = USUAL_STEPS;
    fg_status status = read_options(error, &input, &course, &options);
    for (size_t i = 0; status == FG_OK && i < course.count; i++) {
        const fg_value item = fg_item(graphs, i);
        status = fg_in_field(error, "graphs",
                             fg_in_item(error, i, read_lesson(self, &item, &lessons[i])));
    }
    if (status == FG_OK) {
        status = fg_teach(&self->context, self->revision.graph, &course, &options, &self->arena,
                          self->prepared);
    }
    for (size_t i = 0; i < course.count; i++) {
        fg_graph_release(lessons[i].graph);
    }
    return status;
}

static fg_status publish(call *self) {
    const fg_training *training = self->prepared;
    FG_TRY(change_edit(self, &training->edit, FG_EDIT_REPLACE));
    answer_put_revision(self);
    fg_put(&self->fields, "objective", fg_number(training->objective));
    fg_put(&self->fields, "stopped", fg_text(fg_stop_names[training->stopped]));
    fg_put(&self->fields, "parameters", training->parameters);
    fg_put(&self->fields, "steps", fg_number((double)training->steps));
    fg_put(&self->fields, "trace",
           fg_stack(&self->arena, training->trace, training->steps, 0, NULL));
    return FG_OK;
}

const route teach_route = {
    "POST", GRAPH_PATH "/teach",
    .operation = {"teach", OPERATION_WRITE, .run = publish, .prepare = teach}};
