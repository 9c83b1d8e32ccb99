/* Graphs as wholes: put, summarise, delete and export. */
#include "base/memory.h"
#include "factord/open.h"
#include "routes/answer.h"
#include "routes/attachments.h"
#include "routes/input.h"
#include "routes/route.h"
#include "service/change.h"
#include "service/records.h"
#include "service/shards.h"

static fg_status import_body(call *self, fg_arena *arena, void *model) {
    return fg_import(&self->context, input_format(self), input_file(self), arena, model);
}

static fg_status create_from_file(call *self) {
    fg_imported model;
    FG_TRY(call_read_body(self, import_body, sizeof model, &model));
    const fg_status status = change_create(self, &model.edit);
    if (status != FG_OK) {
        fg_import_locate(&model, &self->context.error);
    }
    return status;
}

static fg_status find_operand(void *user, fg_context *context, const char *name,
                              const fg_graph **graph) {
    (void)context;
    return change_take_operand(user, name, graph);
}

static fg_status create_from_model(call *self, const fg_value *model) {
    if (model->kind == FG_TEXT) {
        return change_fork(self, model->text);
    }
    const fg_graph *built;
    FG_TRY(fg_model_build(&self->context, model, &(fg_library){find_operand, self}, &built));
    change_adopt(self, built, "built from a model");
    return FG_OK;
}

/* A graph that is moving here is taken as it is, though edits may have left an attachment unfit. */
static fg_status create_from_document(call *self, bool moves) {
    fg_value input;
    FG_TRY(input_read_edit(self, NULL, &input));
    const fg_value *query = &self->request.query;
    for (size_t i = 0; i < query->length; i++) { /* these are not the graph's */
        input = input_without(&self->arena, &input, NAMES(query->keys[i]));
    }
    FG_TRY(self->arena.status);
    const fg_value *model = fg_given(&input, "model");
    if (!model) {
        FG_TRY(change_create(self, &input));
        return moves ? FG_OK : attachments_check(self);
    }
    FG_TRY(fg_check_fields(&self->context.error, &input, NAMES("model")));
    return fg_in_field(&self->context.error, "model", create_from_model(self, model));
}

static fg_status put_graph(call *self) {
    fg_error *error = &self->context.error;
    const char *name = self->request.graph;
    fg_value query;
    bool replace = false;
    size_t least_revision = 0;
    const char *from = NULL;
    FG_TRY(input_read_query(self, NAMES("replace", "format", "revision", "from"), &query));
    FG_TRY(fg_read_count(error, &query, "revision", 1, MAX_GIVEN_REVISION, &least_revision));
    change_start_at(self, fg_max_size(least_revision, self->request.last_revision + 1));
    FG_TRY(shards_read(self, &query, "from", &from));
    FG_TRY(fg_read_boolean(error, &query, "replace", &replace));
    const bool exists = self->revision.graph != NULL;
    if (exists && !replace) {
        return FG_FAIL(error, FG_EXISTS,
                       "\"%s\" exists; add ?replace=true to put this in its place", name);
    }
    if (self->request.length == 0) {
        return FG_FAIL(error, FG_MALFORMED, "the body is empty; send {} for an empty graph");
    }
    FG_TRY(input_format(self) ? create_from_file(self) : create_from_document(self, from != NULL));
    FG_TRY(from ? records_fetch(self, from) : FG_OK);
    answer_put_heading(&self->fields, name, &self->revision);
    if (!exists) {
        self->reply.status = 201;
        self->reply.location = fg_arena_printf(&self->arena, "/v1/graphs/%s", name);
    }
    return FG_OK;
}

static fg_status get_graph(call *self) {
    FG_TRY(input_read_none(self));
    fg_value summary;
    FG_TRY(fg_graph_describe(&self->context, self->revision.graph, &self->arena, &summary));
    answer_put_heading(&self->fields, self->request.graph, &self->revision);
    answer_put_all(self, &summary);
    return FG_OK;
}

static fg_status delete_graph(call *self) {
    FG_TRY(input_read_none(self));
    change_delete(self);
    self->reply.status = 204;
    return FG_OK;
}

static fg_status export_graph(call *self) {
    fg_context *context = &self->context;
    fg_value input;
    FG_TRY(input_read_query(self, NAMES("format"), &input));
    const char *format = input_format(self);
    if (!format) {
        return fg_graph_export(context, self->revision.graph, &self->arena, &self->reply.document);
    }
    fg_file file;
    FG_TRY(fg_export(context, format, self->revision.graph, &self->arena, &file));
    return call_send_bytes(self, fg_format_named(format)->media_type, file.bytes, file.size);
}

const route put_graph_route = {"PUT", GRAPH_PATH,
                               .operation = {"put_graph", OPERATION_CREATE, .run = put_graph}};

const route get_graph_route = {"GET", GRAPH_PATH,
                               .operation = {"get_graph", OPERATION_READ, .run = get_graph}};

const route delete_graph_route = {
    "DELETE", GRAPH_PATH,
    .operation = {"delete_graph", OPERATION_WRITE, .run = delete_graph, .essential = true}};

const route export_route = {
    "GET", GRAPH_PATH "/export",
    .operation = {"export", OPERATION_READ, .run = export_graph, .shared = true}};
