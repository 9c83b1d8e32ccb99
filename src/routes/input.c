#include "routes/input.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/record.h"
#include "wire/json.h"

/* The parameters that are more than a scalar. */
static const char *const name_lists[] = {"variables", "beliefs", "release",    "remove",
                                         "columns",   "learn",   "parameters", NULL};
static const char *const number_lists[] = {"quantiles", NULL};
static const char *const texts[] = {"factor", "variable", "prefix", NULL};

static bool is_among(const char *name, const char *const *names) {
    return fg_word_index(names, name) >= 0;
}

/* The number or boolean that the text spells, or else the text. */
static fg_value read_scalar(const char *text) {
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0) {
        return fg_boolean(strcasecmp(text, "true") == 0);
    }
    char *end;
    const double number = strtod(text, &end);
    return *text && !*end && isfinite(number) ? fg_number(number) : fg_text(text);
}

/* Splits at the commas outside brackets, unless the whole text names a variable. */
static fg_value split_list(call *self, const char *text, fg_value (*read_item)(const char *)) {
    const fg_graph *graph = self->revision.graph;
    const bool whole = graph && fg_variable_named(graph, text);
    fg_builder list = fg_build(&self->arena, 4);
    while (*text) {
        size_t length = 0;
        for (int depth = 0; text[length] && (whole || depth > 0 || text[length] != ','); length++) {
            depth += (text[length] == '[') - (text[length] == ']');
        }
        const char *item = fg_arena_text(&self->arena, text, length);
        fg_push(&list, item ? read_item(item) : fg_null());
        text += length + (text[length] == ',');
    }
    return fg_built_list(&list);
}

static fg_value read_parameter(call *self, const char *name, const char *text) {
    if (is_among(name, name_lists)) {
        return split_list(self, text, fg_text);
    }
    if (is_among(name, number_lists)) {
        return split_list(self, text, read_scalar);
    }
    return is_among(name, texts) ? fg_text(text) : read_scalar(text);
}

static fg_status merge(call *self, fg_value *body, const fg_value *query) {
    FG_TRY(self->arena.status);
    fg_builder merged = fg_build(&self->arena, body->length + query->length);
    for (size_t i = 0; i < body->length; i++) {
        fg_put(&merged, body->keys[i], body->items[i]);
    }
    for (size_t i = 0; i < query->length; i++) {
        if (fg_field(body, query->keys[i])) {
            return FG_FAIL(&self->context.error, FG_MALFORMED,
                           "\"%s\" is in both the query and the body; give it once",
                           query->keys[i]);
        }
        fg_put(&merged, query->keys[i], query->items[i]);
    }
    *body = fg_built_record(&merged);
    return self->arena.status;
}

static fg_status add_query(call *self, fg_value *input) {
    const fg_value *given = &self->request.query;
    if (given->length == 0) {
        return FG_OK;
    }
    fg_builder read = fg_build(&self->arena, given->length);
    for (size_t i = 0; i < given->length; i++) {
        fg_put(&read, given->keys[i], read_parameter(self, given->keys[i], given->items[i].text));
    }
    const fg_value query = fg_built_record(&read);
    return merge(self, input, &query);
}

static fg_status take_deadline(call *self, fg_value *input) {
    if (!fg_field(input, "deadline_ms")) {
        return FG_OK;
    }
    fg_context *context = &self->context;
    double milliseconds = INFINITY;
    FG_TRY(fg_read_number(&context->error, input, "deadline_ms", 0, INFINITY, &milliseconds));
    context->deadline = fmin(context->deadline, self->arrived + milliseconds / 1000);
    *input = input_without(&self->arena, input, NAMES("deadline_ms"));
    return self->arena.status;
}

/* Completes a record that holds what the body gave. */
static fg_status complete(call *self, const char *const *known, fg_value *input) {
    FG_TRY(add_query(self, input));
    FG_TRY(take_deadline(self, input));
    return known ? fg_check_fields(&self->context.error, input, known) : FG_OK;
}

fg_status input_read_query(call *self, const char *const *known, fg_value *input) {
    *input = (fg_value){.kind = FG_RECORD};
    return complete(self, known, input);
}

static fg_status parse_body(call *self, fg_arena *arena, void *document) {
    const request *asked = &self->request;
    fg_context *context = &self->context;
    return asked->json_length > 0
               ? wire_parse_binary(context, asked->body, asked->length, asked->json_length, arena,
                                   document)
               : wire_parse_json(context, asked->body, asked->length, arena, document);
}

static fg_status parse_edit(call *self, fg_arena *arena, void *document) {
    const request *asked = &self->request;
    bool borrows;
    FG_TRY(wire_parse_edit(&self->context, asked->body, asked->length, asked->json_length, arena,
                           document, &borrows));
    if (!borrows) {
        fg_arena_free(&self->upload);
    }
    return FG_OK;
}

static fg_status read_with(call *self, body_reader *parse, const char *const *known,
                           fg_value *input) {
    if (self->request.length == 0) {
        return input_read_query(self, known, input);
    }
    FG_TRY(call_read_body(self, parse, sizeof *input, input));
    if (input->kind != FG_RECORD) {
        return FG_FAIL(&self->context.error, FG_INVALID, "the body must be a JSON object");
    }
    return complete(self, known, input);
}

fg_status input_read(call *self, const char *const *known, fg_value *input) {
    return read_with(self, parse_body, known, input);
}

fg_status input_read_edit(call *self, const char *const *known, fg_value *input) {
    return read_with(self, parse_edit, known, input);
}

fg_status input_read_none(call *self) {
    fg_value input;
    return input_read(self, NAMES(NULL), &input);
}

const char *input_format(const call *self) {
    const fg_value *format = fg_field(&self->request.query, "format");
    return format && strcmp(format->text, "json") != 0 ? format->text : NULL;
}

fg_file input_file(const call *self) {
    return (fg_file){self->request.length > 0 ? self->request.body : "", self->request.length};
}

static fg_columns columns_of(fg_arena *arena, const fg_value *list) {
    const char **names = list ? FG_TAKE(arena, const char *, list->length) : NULL;
    if (!names || arena->status != FG_OK) {
        return (fg_columns){0};
    }
    for (size_t i = 0; i < list->length; i++) {
        names[i] = list->items[i].text;
    }
    return (fg_columns){names, list->length};
}

typedef fg_status file_reader(fg_context *context, const char *format, const fg_graph *graph,
                              fg_file file, fg_columns columns, fg_arena *arena, fg_value *read);

static fg_status read_file_as(call *self, const char *field, file_reader *read,
                              const char *const *known, fg_value *input) {
    const char *type = self->request.content_type;
    const char *format = input_format(self);
    if (!format && !(type && strncasecmp(type, "text/csv", strlen("text/csv")) == 0)) {
        return input_read(self, known, input);
    }
    fg_value query;
    FG_TRY(input_read_query(self, NULL, &query));
    const fg_columns columns = columns_of(&self->arena, fg_field(&query, "columns"));
    query = input_without(&self->arena, &query, NAMES("format", "columns"));
    FG_TRY(self->arena.status);
    FG_TRY(fg_check_fields(&self->context.error, &query, known));
    fg_value contents;
    FG_TRY(read(&self->context, format ? format : "csv", self->revision.graph, input_file(self),
                columns, &self->arena, &contents));
    *input = fg_record_with(&self->arena, field, contents);
    return merge(self, input, &query);
}

fg_status input_read_data(call *self, const char *const *known, fg_value *input) {
    return read_file_as(self, "data", fg_import_data, known, input);
}

fg_status input_read_cases(call *self, const char *const *known, fg_value *input) {
    return read_file_as(self, "cases", fg_import_cases, known, input);
}

fg_value input_without(fg_arena *arena, const fg_value *input, const char *const *names) {
    fg_builder rest = fg_build(arena, input->length);
    for (size_t i = 0; i < input->length; i++) {
        if (!is_among(input->keys[i], names)) {
            fg_put(&rest, input->keys[i], input->items[i]);
        }
    }
    return fg_built_record(&rest);
}

fg_status input_unwrap_error(fg_error *error, const char *key, fg_status status) {
    const size_t length = 1 + strlen(key);
    if (status != FG_OK && *error->pointer && strncmp(error->pointer + 1, key, length - 1) == 0) {
        memmove(error->pointer, error->pointer + length, sizeof error->pointer - length);
    }
    return status;
}

fg_status input_read_continuous(call *self, const fg_value *input) {
    fg_error *error = &self->context.error;
    FG_TRY(fg_read_boolean(error, input, "continuous", &self->continuous));
    if (self->continuous && !self->request.async) {
        return fg_in_field(error, "continuous",
                           FG_FAIL(error, FG_INVALID,
                                   "a continuous call runs until it is stopped, so it must be a "
                                   "job: send the header Prefer: respond-async"));
    }
    return FG_OK;
}
