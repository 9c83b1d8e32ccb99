/* An edit: its fields, applied in order to a draft that becomes the new revision or is dropped. */
#include "base/packing.h"
#include "graph/attachment.h"
#include "graph/draft.h"
#include "graph/open/interface.h"

typedef fg_status item_step(fg_draft *draft, const fg_value *item);
typedef fg_status field_step(fg_draft *draft, const char *key, const fg_value *value);

typedef struct {
    fg_draft *draft;
    item_step *step;
} stepper;

static fg_status take_step(void *user, const fg_value *item) {
    const stepper *self = user;
    return self->step(self->draft, item);
}

static fg_status for_items(fg_draft *draft, const fg_value *edit, const char *key,
                           item_step *step) {
    const fg_value *list = fg_given(edit, key);
    return list ? fg_in_field(
                      &draft->context->error, key,
                      fg_visit_items(draft->context, list, take_step, &(stepper){draft, step}))
                : FG_OK;
}

fg_status fg_read_by_name(fg_error *error, const fg_value *record, const char *key,
                          const fg_value **field) {
    *field = fg_given(record, key);
    return *field && (*field)->kind != FG_RECORD
               ? fg_in_field(error, key,
                             FG_FAIL(error, FG_INVALID, "expected an object, keyed by name"))
               : FG_OK;
}

static fg_status for_fields(fg_draft *draft, const fg_value *edit, const char *key,
                            field_step *step) {
    fg_error *error = &draft->context->error;
    const fg_value *record;
    FG_TRY(fg_read_by_name(error, edit, key, &record));
    for (size_t i = 0; record && i < record->length; i++) {
        const char *name = record->keys[i];
        FG_TRY(fg_in_field(error, key,
                           fg_in_field(error, name, step(draft, name, &record->items[i]))));
    }
    return FG_OK;
}

static fg_status release(fg_draft *draft, const fg_value *text) {
    fg_reference reference;
    FG_TRY(fg_reference_read(draft->context, draft->graph, text, draft->arena, &reference));
    return fg_unclamp(draft, &reference);
}

static fg_status fold(fg_draft *draft, const fg_value *folding) {
    FG_TRY(fg_fold(draft, folding));
    return for_items(draft, folding, "factors", fg_declare_factor);
}

static fg_status expect(fg_draft *draft, const fg_value *edit, const char *key, fg_index *index) {
    const fg_value *list = fg_given(edit, key);
    return list && (list->kind == FG_LIST || list->kind == FG_PACKED)
               ? fg_index_expect(draft->context, index, list->length)
               : FG_OK;
}

static fg_status declare(fg_draft *draft, const fg_value *edit) {
    FG_TRY(expect(draft, edit, "variables", &draft->graph->variable_names));
    FG_TRY(for_items(draft, edit, "variables", fg_declare_variable));
    FG_TRY(expect(draft, edit, "factors", &draft->graph->factor_names));
    FG_TRY(expect(draft, edit, "factors", &draft->graph->declarations));
    FG_TRY(for_items(draft, edit, "factors", fg_declare_factor));
    return draft->displaced ? for_items(draft, edit, "variables", fg_rebind_users) : FG_OK;
}

static fg_status apply(fg_draft *draft, const fg_value *edit) {
    static const char *const fields[] = {"remove",     "variables",  "factors",          "release",
                                         "data",       "parameters", "optimiser_state",  "inputs",
                                         "outputs",    "parts",      "append",           "fold",
                                         "inferencer", "optimizer",  "remove_variables", NULL};
    fg_error *error = &draft->context->error;
    FG_TRY(fg_check_fields(error, edit, fields));
    const fg_value *append = fg_given(edit, "append");
    FG_TRY(append ? fg_in_field(error, "append", fg_append(draft, append)) : FG_OK);
    FG_TRY(for_items(draft, edit, "remove", fg_remove_factor));
    FG_TRY(declare(draft, edit));
    FG_TRY(for_items(draft, edit, "release", release));
    const fg_value *data = fg_given(edit, "data");
    FG_TRY(data ? fg_in_field(error, "data", fg_clamp_all(draft, data)) : FG_OK);
    FG_TRY(for_fields(draft, edit, "parameters", fg_set_parameter));
    FG_TRY(for_fields(draft, edit, "optimiser_state", fg_set_optimiser_state));
    const fg_value *folding = fg_given(edit, "fold");
    FG_TRY(folding ? fg_in_field(error, "fold", fold(draft, folding)) : FG_OK);
    FG_TRY(for_items(draft, edit, "remove_variables", fg_remove_variable));
    FG_TRY(fg_edit_interface(draft, edit));
    FG_TRY(fg_edit_attachments(draft, edit));
    FG_TRY(fg_close_up_slots(draft));
    return fg_renew_structure_memo(draft);
}

fg_status fg_graph_edit(fg_context *context, const fg_graph *base, const fg_value *edit,
                        unsigned flags, const fg_graph **edited) {
    return fg_graph_edit_naming(context, base, edit, flags, NULL, edited);
}

fg_status fg_graph_edit_naming(fg_context *context, const fg_graph *base, const fg_value *edit,
                               unsigned flags, fg_builder *names, const fg_graph **edited) {
    fg_graph *graph = fg_graph_branch(context, base);
    if (!graph) {
        return context->error.status;
    }
    graph->memo.is_shared = !(flags & FG_EDIT_WHAT_IF);
    fg_arena arena;
    fg_arena_init(&arena, context);
    fg_draft draft = {.context = context,
                      .arena = &arena,
                      .base = base,
                      .graph = graph,
                      .flags = flags,
                      .names = names};
    const fg_status status = apply(&draft, edit);
    if (status == FG_OK) {
        *edited = fg_graph_retain(draft.changed || !base ? graph : base);
    }
    fg_arena_free(&arena);
    fg_graph_release(graph);
    return status;
}
