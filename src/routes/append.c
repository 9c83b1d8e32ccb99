/* POST /append: longer arrays, their new rows and readings, and what follows from them. */
#include "routes/append.h"

#include "factord/live.h"
#include "routes/answer.h"
#include "routes/input.h"
#include "routes/route.h"
#include "service/change.h"

#define GROWTH_FIELDS "count", "each", "start"
#define EDIT_FIELDS "factors", "release", "data"

static fg_builder pick(fg_arena *arena, const fg_value *input, const char *const *names) {
    fg_builder record = fg_build(arena, input->length + 1);
    for (size_t i = 0; i < input->length; i++) {
        if (fg_word_index(names, input->keys[i]) >= 0) {
            fg_put(&record, input->keys[i], input->items[i]);
        }
    }
    return record;
}

static fg_builder edit_for(fg_arena *arena, const fg_value *input) {
    const fg_builder growth = pick(arena, input, NAMES(GROWTH_FIELDS));
    fg_builder edit = pick(arena, input, NAMES(EDIT_FIELDS));
    fg_put(&edit, "append", fg_built_record(&growth));
    return edit;
}

fg_status append_privately(call *self, const fg_value *append) {
    fg_error *error = &self->context.error;
    FG_TRY(fg_in_field(error, "append",
                       fg_check_fields(error, append, NAMES(GROWTH_FIELDS, EDIT_FIELDS))));
    const fg_builder built = edit_for(&self->arena, append);
    FG_TRY(self->arena.status);
    const fg_value edit = fg_built_record(&built);
    const fg_graph *longer;
    const fg_status status =
        fg_graph_edit(&self->context, self->revision.graph, &edit, FG_EDIT_WHAT_IF, &longer);
    FG_TRY(fg_in_field(error, "append", input_unwrap_error(error, "append", status)));
    revision_set_graph(&self->revision, longer);
    return FG_OK;
}

static fg_status make_edit(call *self, const fg_builder *built) {
    FG_TRY(self->arena.status);
    const fg_value edit = fg_built_record(built);
    return input_unwrap_error(&self->context.error, "append", change_edit(self, &edit, 0));
}

/* A call makes one change, so a fold means making the edit again with the fold in it. */
static fg_status fold_if_due(call *self, const fg_value *input, size_t keep, fg_builder *edit,
                             bool *folded) {
    const fg_value *counts = fg_given(input, "count");
    const size_t fields = edit->length;
    if (counts && keep > 0) {
        FG_TRY(fg_in_field(&self->context.error, "keep",
                           fg_fold_plan(&self->context, self->revision.graph, counts, keep, edit)));
    }
    *folded = edit->length > fields;
    if (!*folded) {
        return FG_OK;
    }
    revision_set_graph(&self->revision, fg_graph_retain(self->base.graph));
    return make_edit(self, edit);
}

static fg_status append(call *self) {
    fg_value input;
    size_t keep = 0;
    FG_TRY(input_read(self, NAMES(GROWTH_FIELDS, EDIT_FIELDS, "beliefs", "keep"), &input));
    FG_TRY(fg_read_count(&self->context.error, &input, "keep", 1, FG_MAX_COUNT, &keep));
    fg_builder edit = edit_for(&self->arena, &input);
    FG_TRY(make_edit(self, &edit));

    question asked = question_default();
    fg_answer answer;
    double log_evidence;
    FG_TRY(question_read_beliefs(self, &input, "beliefs", false, &asked));
    FG_TRY(fg_infer_appended(&self->context, self->base.graph, self->revision.graph, &asked.query,
                             &self->arena, &answer, &log_evidence));
    bool folded;
    FG_TRY(fold_if_due(self, &input, keep, &edit, &folded));
    if (folded) {
        FG_TRY(question_read_beliefs(self, &input, "beliefs", false, &asked));
        FG_TRY(fg_infer(&self->context, self->revision.graph, &asked.query, &self->arena, &answer));
    }
    answer_put(self, &asked, &answer);
    fg_put(&self->fields, "log_evidence", fg_number(log_evidence));
    return FG_OK;
}

const route append_route = {"POST", GRAPH_PATH "/append",
                            .operation = {"append", OPERATION_WRITE, .run = append}};
