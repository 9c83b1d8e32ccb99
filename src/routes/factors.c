/* Edits of a graph's structure: POST /factors and DELETE /factors/{factor}. */
#include <string.h>

#include "base/packing.h"
#include "base/record.h"
#include "graph/revision.h"
#include "routes/answer.h"
#include "routes/input.h"
#include "routes/route.h"
#include "service/change.h"

static fg_status note_name(void *names, const fg_value *declared) {
    fg_builder *list = names;
    const fg_value *name = fg_given(declared, "name");
    fg_push(list, name ? fg_value_copy(list->arena, name) : fg_null());
    return list->arena->status;
}

/* The name of each factor declared. Those that had none were added in order, and given one. */
static fg_status name_factors(call *self, const fg_value *factors) {
    fg_builder names = fg_build(&self->arena, factors->length);
    FG_TRY(fg_visit_items(&self->context, factors, note_name, &names));
    const fg_graph *graph = self->revision.graph;
    size_t age = 0;
    for (size_t i = names.length; i-- > 0;) {
        fg_value *name = &names.items[i];
        const bool is_given = name->kind != FG_NULL;
        const char *newest =
            age < fg_factor_count(graph) ? fg_factor_name_by_age(graph, age) : NULL;
        age += !is_given || (newest && strcmp(newest, name->text) == 0);
        *name = !is_given && newest ? fg_text(newest) : *name;
    }
    fg_put(&self->fields, "factors", fg_built_list(&names));
    return FG_OK;
}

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
    FG_TRY(self->arena.status);
    FG_TRY(change_edit(self, &edit, replace ? FG_EDIT_REPLACE : 0));
    FG_TRY(answer_write(self, &input));
    const fg_value *factors = fg_given(&input, "factors");
    return factors ? name_factors(self, factors) : FG_OK;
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
