/* GET and PUT /parameters. */
#include "base/record.h"
#include "factord/learn.h"
#include "routes/answer.h"
#include "routes/input.h"
#include "routes/route.h"
#include "service/change.h"

static fg_status get_parameters(call *self) {
    FG_TRY(input_read_none(self));
    fg_value values;
    FG_TRY(fg_parameter_values(&self->context, self->revision.graph, &self->arena, &values));
    answer_put_revision(self);
    fg_put(&self->fields, "parameters", values);
    return FG_OK;
}

/* The body is names to values, or what GET gives. No parameter's value is a record, so the two
 * cannot be confused. */
static fg_status set_parameters(call *self) {
    fg_error *error = &self->context.error;
    fg_value input;
    FG_TRY(input_read(self, NULL, &input));
    FG_TRY(change_check_not_training(self));
    const fg_value *inner = fg_field(&input, "parameters");
    const bool wrapped = inner && inner->kind == FG_RECORD;
    if (wrapped) {
        FG_TRY(fg_check_fields(error, &input, NAMES("parameters", "revision")));
    }
    const fg_value edit = fg_record_with(&self->arena, "parameters", wrapped ? *inner : input);
    FG_TRY(self->arena.status);
    const fg_status status = change_edit(self, &edit, 0);
    FG_TRY(wrapped ? status : input_unwrap_error(error, "parameters", status));
    answer_put_revision(self);
    return FG_OK;
}

const route get_parameters_route = {
    "GET", GRAPH_PATH "/parameters",
    .operation = {"get_parameters", OPERATION_READ, .run = get_parameters}};

const route put_parameters_route = {
    "PUT", GRAPH_PATH "/parameters",
    .operation = {"put_parameters", OPERATION_WRITE, .run = set_parameters}};
