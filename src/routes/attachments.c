/* PUT and DELETE /inferencer and /optimizer. */
#include "routes/attachments.h"

#include <string.h>

#include "base/record.h"
#include "factord/attachment.h"
#include "factord/inferencer.h"
#include "routes/answer.h"
#include "routes/input.h"
#include "routes/route.h"
#include "service/change.h"

enum { MOST_LEVELS = 4 }; /* of graphs over a graph */

/* Refuses a graph that is the base, or has it attached at any depth. */
static fg_status check_levels(fg_error *error, const char *base, const fg_attachment *attached,
                              int level) {
    if (strcmp(attached->name, base) == 0) {
        return FG_FAIL(error, FG_INVALID, "attaching this would make a cycle, as it %s \"%s\"",
                       level == 1 ? "is" : "has an attached", base);
    }
    if (level > MOST_LEVELS) {
        return FG_FAIL(error, FG_INVALID, "\"%s\" would be more than %d attachments deep",
                       attached->name, MOST_LEVELS);
    }
    for (int kind = 0; kind < FG_ATTACHMENT_KINDS; kind++) {
        const fg_attachment *above = fg_attached(attached->graph, kind);
        FG_TRY(above ? check_levels(error, base, above, level + 1) : FG_OK);
    }
    return FG_OK;
}

static fg_status check_fit(call *self, fg_attachment_kind kind, const fg_attachment *other) {
    return kind == FG_INFERENCER
               ? fg_check_inferencer(&self->context, other->graph)
               : fg_check_optimizer(&self->context, self->revision.graph, other->graph);
}

fg_status attachments_check(call *self) {
    for (int kind = 0; kind < FG_ATTACHMENT_KINDS; kind++) {
        const fg_attachment *other = fg_attached(self->revision.graph, kind);
        FG_TRY(other ? fg_in_field(&self->context.error, fg_attachment_names[kind],
                                   check_fit(self, kind, other))
                     : FG_OK);
    }
    return FG_OK;
}

static fg_status describe(call *self, fg_attachment_kind kind, const fg_attachment *other,
                          fg_value *record) {
    FG_TRY(check_levels(&self->context.error, self->request.graph, other, 1));
    FG_TRY(check_fit(self, kind, other));
    fg_value model;
    FG_TRY(fg_graph_export(&self->context, other->graph, &self->arena, &model));
    fg_builder fields = fg_build(&self->arena, 3);
    fg_put(&fields, "graph", fg_text(other->name));
    fg_put(&fields, "revision", fg_number((double)other->revision));
    fg_put(&fields, "model", fg_value_copy(&self->arena, &model));
    *record = fg_built_record(&fields);
    return self->arena.status;
}

static fg_status set(call *self, fg_attachment_kind kind, fg_value record) {
    FG_TRY(change_check_not_training(self));
    const fg_value edit = fg_record_with(&self->arena, fg_attachment_names[kind], record);
    FG_TRY(self->arena.status);
    FG_TRY(change_edit(self, &edit, 0));
    answer_put_revision(self);
    return FG_OK;
}

static fg_status attach(call *self, fg_attachment_kind kind) {
    fg_error *error = &self->context.error;
    fg_value input;
    const char *name = NULL;
    FG_TRY(input_read(self, NAMES("graph"), &input));
    FG_TRY(fg_require(error, &input, "graph"));
    FG_TRY(fg_read_text(error, &input, "graph", &name));
    revision pinned = {0};
    FG_TRY(fg_in_field(error, "graph", change_pin_operand(self, name, &pinned)));
    const fg_attachment other = {name, pinned.number, pinned.graph};
    fg_value record;
    const fg_status status = describe(self, kind, &other, &record);
    revision_clear(&pinned);
    FG_TRY(fg_in_field(error, "graph", status));
    return set(self, kind, record);
}

static fg_status detach(call *self, fg_attachment_kind kind) {
    FG_TRY(input_read_none(self));
    return set(self, kind, fg_null());
}

static fg_status attach_inferencer(call *self) {
    return attach(self, FG_INFERENCER);
}

static fg_status detach_inferencer(call *self) {
    return detach(self, FG_INFERENCER);
}

static fg_status attach_optimizer(call *self) {
    return attach(self, FG_OPTIMIZER);
}

static fg_status detach_optimizer(call *self) {
    return detach(self, FG_OPTIMIZER);
}

const route attach_inferencer_route = {
    "PUT", GRAPH_PATH "/inferencer",
    .operation = {"attach_inferencer", OPERATION_WRITE, .run = attach_inferencer}};

const route detach_inferencer_route = {
    "DELETE", GRAPH_PATH "/inferencer",
    .operation = {"detach_inferencer", OPERATION_WRITE, .run = detach_inferencer}};

const route attach_optimizer_route = {
    "PUT", GRAPH_PATH "/optimizer",
    .operation = {"attach_optimizer", OPERATION_WRITE, .run = attach_optimizer}};

const route detach_optimizer_route = {
    "DELETE", GRAPH_PATH "/optimizer",
    .operation = {"detach_optimizer", OPERATION_WRITE, .run = detach_optimizer}};
