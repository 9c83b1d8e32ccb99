/* Edits of a graph's structure: POST /factors and DELETE /factors/{factor}. */
#include "base/record.h"
#include "graph/revision.h"
#include "routes/answer.h"
#include "routes/input.h"
#include "routes/route.h"
#include "service/change.h"

static fg_status edit_graph(call *self) {
    fg_value input;
    FG_TRY(input_read_edit(self,
                           NAMES("variables", "factors", "remove", "remove_variables", "data",
                                 "release", "inputs", "outputs", "beliefs", "replace"),
                           &input));
    bool replace = false;
    FG_TRY(fg_read_boolean(&self->context.error, &input, "replace", &replace));
    if (replace || fg_given(&input, "remove")) {
        FG_TRY(change_check_not_training(self));
    }
    const fg_value edit = input_without(&self->arena, &input, NAMES("beliefs", "replace"));
    const fg_value *factors = fg_given(&input, "factors");
    const bool is_listed = factors && (factors->kind == FG_LIST || factors->kind == FG_PACKED);
    fg_builder names = fg_build(&self->arena, is_listed ? factors->length : 1);
    FG_TRY(self->arena.status);
    FG_TRY(change_edit_naming(self, &edit, replace ? FG_EDIT_REPLACE : 0, &names));
    FG_TRY(answer_write(self, &input));
    if (factors) {
        fg_put(&self->fields, "factors", fg_built_list(&names));
    }
    return FG_OK;
}

static fg_status remove_factor(call *self) {
    FG_TRY(input_read_none(self));
    FG_TRY(change_check_not_training(self));
    const char *name = self->request.item;
    if (!fg_factor_named(self->revision.graph, name)) {
        return FG_FAIL(&self->context.error, FG_NOT_FOUND,
                       "there is no factor named \"%s\"; the graph's summary lists them", name);
    }
    const fg_value removal = fg_record_with(&self->arena, "remove", fg_text(name));
    FG_TRY(self->arena.status);
    FG_TRY(change_edit(self, &removal, 0));
    answer_put_revision(self);
    return FG_OK;
}

const route edit_route = {"POST", GRAPH_PATH "/factors",
                          .operation = {"edit", OPERATION_WRITE, .run = edit_graph}};

const route remove_factor_route = {
    "DELETE", GRAPH_PATH "/factors/{factor}",
    .operation = {"remove_factor", OPERATION_WRITE, .run = remove_factor}};
