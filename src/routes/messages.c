/* Message passing by hand: POST /step, GET and PUT /messages, and POST /messages/explain, which
 * runs it backwards. */
#include "routes/answer.h"
#include "routes/input.h"
#include "routes/route.h"
#include "service/change.h"

enum { MESSAGES_IN_A_PAGE = 10000 };

static fg_status step(call *self) {
    fg_error *error = &self->context.error;
    fg_value input;
    FG_TRY(input_read(
        self, NAMES("sweeps", "schedule", "damping", "tolerance", "reset", "beliefs", "continuous"),
        &input));
    question asked = question_default();
    fg_sweep_options *sweeps = &asked.query.sweeps;
    sweeps->max_sweeps = 1;
    bool reset = false;
    FG_TRY(question_read_method(error, &input, &asked.query.method, sweeps));
    FG_TRY(fg_read_count(error, &input, "sweeps", 0, MAX_SWEEPS, &sweeps->max_sweeps));
    FG_TRY(fg_read_boolean(error, &input, "reset", &reset));
    FG_TRY(input_read_continuous(self, &input));
    FG_TRY(question_read_beliefs(self, &input, "beliefs", true, &asked));

    const fg_messages *from = reset && !self->later_round ? NULL : self->revision.messages;
    const fg_messages *to;
    fg_answer answer;
    FG_TRY(fg_messages_step(&self->context, self->revision.graph, from, &asked.query, &self->arena,
                            &answer, &to));
    change_messages(self, to);
    answer_put(self, &asked, &answer);
    return FG_OK;
}

static fg_status read_filter(call *self, fg_reference *variables, fg_message_filter *filter) {
    fg_error *error = &self->context.error;
    fg_value input;
    FG_TRY(input_read_query(self, NAMES("factor", "variable", "to", "offset", "limit"), &input));
    *filter = (fg_message_filter){.limit = MESSAGES_IN_A_PAGE};
    int to = FG_TO_EITHER;
    FG_TRY(fg_read_text(error, &input, "factor", &filter->factor));
    FG_TRY(fg_read_choice(error, &input, "to", fg_heading_names, &to));
    FG_TRY(fg_read_count(error, &input, "offset", 0, SIZE_MAX, &filter->offset));
    FG_TRY(fg_read_count(error, &input, "limit", 0, SIZE_MAX, &filter->limit));
    filter->to = (fg_heading)to;
    const fg_value *variable = fg_given(&input, "variable");
    if (!variable) {
        return FG_OK;
    }
    filter->variables = variables;
    return fg_in_field(
        error, "variable",
        fg_reference_read(&self->context, self->revision.graph, variable, &self->arena, variables));
}

static fg_status get_messages(call *self) {
    fg_reference variables;
    fg_message_filter filter;
    FG_TRY(read_filter(self, &variables, &filter));
    fg_value page;
    FG_TRY(fg_messages_export(&self->context, self->revision.graph, self->revision.messages,
                              &filter, &self->arena, &page));
    answer_put_revision(self);
    answer_put_all(self, &page);
    return FG_OK;
}

/* What GET gives may be sent back as it is. */
static fg_status put_messages(call *self) {
    fg_error *error = &self->context.error;
    fg_value input;
    FG_TRY(input_read(self, NAMES("messages", "total", "revision"), &input));
    FG_TRY(fg_require(error, &input, "messages"));
    const fg_messages *to;
    FG_TRY(
        fg_in_field(error, "messages",
                    fg_messages_write(&self->context, self->revision.graph, self->revision.messages,
                                      fg_field(&input, "messages"), &to)));
    change_messages(self, to);
    answer_put_revision(self);
    return FG_OK;
}

static fg_status explain(call *self) {
    fg_error *error = &self->context.error;
    fg_value input;
    FG_TRY(input_read(
        self, NAMES("variable", "marginal", "schedule", "damping", "tolerance", "max_sweeps"),
        &input));
    FG_TRY(fg_require(error, &input, "variable"));
    FG_TRY(fg_require(error, &input, "marginal"));
    fg_query query = fg_query_default();
    FG_TRY(question_read_method(error, &input, &query.method, &query.sweeps));
    fg_reference element;
    FG_TRY(fg_in_field(error, "variable",
                       fg_reference_read(&self->context, self->revision.graph,
                                         fg_field(&input, "variable"), &self->arena, &element)));
    if (element.count != 1) {
        return fg_in_field(error, "variable",
                           FG_FAIL(error, FG_INVALID, "name one element, as in \"x[0]\""));
    }
    fg_value message;
    fg_report report;
    FG_TRY(fg_messages_explain(&self->context, self->revision.graph, &element,
                               fg_field(&input, "marginal"), &query.sweeps, &self->arena, &message,
                               &report));
    answer_put_revision(self);
    fg_put(&self->fields, "message", message);
    answer_put_report(&self->fields, &report);
    return FG_OK;
}

const route step_route = {"POST", GRAPH_PATH "/step",
                          .operation = {"step", OPERATION_WRITE, .run = step}};

const route get_messages_route = {
    "GET", GRAPH_PATH "/messages",
    .operation = {"get_messages", OPERATION_READ, .run = get_messages}};

const route put_messages_route = {
    "PUT", GRAPH_PATH "/messages",
    .operation = {"put_messages", OPERATION_WRITE, .run = put_messages}};

const route explain_route = {"POST", GRAPH_PATH "/messages/explain",
                             .operation = {"explain", OPERATION_READ, .run = explain}};
