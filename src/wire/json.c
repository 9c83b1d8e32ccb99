/* Three passes: scan.h checks the tokens and sets the nests of numbers aside, cJSON builds trees of
 * the rest, and convert.h makes a document of the two. A large array or object goes to cJSON an
 * item at a time, so the trees stay small. The recursion here is bounded by WIRE_MAX_DEPTH. */
#include "wire/json.h"

#include <stdint.h>
#include <string.h>

#include "base/packing.h"
#include "base/utf8.h"
#include "wire/convert.h"
#include "wire/tree.h"

enum { NS_PER_VALUE = 100, NS_PER_TREE_BYTE = 1, TREE_BYTES_KEPT = 64 << 10 };

typedef struct {
    wire_converter converter; /* its scratch holds the trees */
    wire_outline outline;
    size_t at;         /* in the outline */
    size_t next_large; /* of its containers */
    bool packs;        /* the lists of declarations in the outermost object */
} parser;

static fg_status parse_value(parser *self, fg_value *value);

/* The next byte that is not white space, or NUL. The scan has refused all others up to the space.
 */
static char peek(parser *self) {
    const wire_outline *outline = &self->outline;
    while (self->at < outline->length && outline->text[self->at] <= ' ') {
        self->at++;
    }
    return (char)(self->at < outline->length ? outline->text[self->at] : '\0');
}

static fg_status refuse_here(const parser *self, const char *fault) {
    return wire_refuse_syntax(&self->outline, self->at, fault, &self->converter.context->error);
}

static fg_status refuse_punctuation(const parser *self) {
    return refuse_here(self, "a comma, colon, bracket or surrogate is missing or out of place");
}

static fg_status expect(parser *self, char mark) {
    if (peek(self) != mark) {
        return refuse_punctuation(self);
    }
    self->at++;
    return FG_OK;
}

static fg_status parse_small(parser *self, fg_value *value) {
    fg_arena *trees = self->converter.scratch;
    if (trees->bytes > TREE_BYTES_KEPT) {
        fg_arena_free(trees);
        FG_TRY(fg_spend(self->converter.context, NS_PER_TREE_BYTE * TREE_BYTES_KEPT));
    }
    size_t used;
    const cJSON *tree =
        wire_tree(trees, self->outline.text + self->at, self->outline.length - self->at, &used);
    FG_TRY(trees->status);
    self->at += used;
    return tree ? wire_convert(&self->converter, tree, value) : refuse_punctuation(self);
}

static fg_status parse_items(parser *self, size_t first, size_t count, fg_value *list) {
    fg_arena *arena = self->converter.arena;
    fg_value *items = FG_TAKE(arena, fg_value, count);
    FG_TRY(arena->status);
    for (size_t i = first; i < first + count; i++) {
        FG_TRY(expect(self, i == 0 ? '[' : ','));
        FG_TRY(
            fg_in_item(&self->converter.context->error, i, parse_value(self, &items[i - first])));
    }
    *list = fg_list(items, count);
    return FG_OK;
}

static fg_status parse_large_array(parser *self, size_t length, fg_value *list) {
    FG_TRY(parse_items(self, 0, length, list));
    FG_TRY(expect(self, ']'));
    return wire_finish_list(&self->converter, list);
}

static fg_status parse_batch(void *user, size_t first, size_t count, fg_arena *arena,
                             fg_value *batch) {
    parser *self = user;
    wire_change_arena(&self->converter, arena);
    return parse_items(self, first, count, batch);
}

static fg_status parse_packed_array(parser *self, size_t length, fg_value *packed) {
    fg_arena *arena = self->converter.arena;
    const fg_status status =
        fg_pack(self->converter.context, length, parse_batch, self, SIZE_MAX, arena, packed);
    wire_change_arena(&self->converter, arena);
    return status == FG_OK ? expect(self, ']') : status;
}

/* Moves to the next value, and takes it from the outline's large containers. 0 if it is not one. */
static size_t take_large_length(parser *self) {
    const wire_outline *outline = &self->outline;
    peek(self);
    const bool is_large = self->next_large < outline->large_count &&
                          outline->large[self->next_large].offset == self->at;
    return is_large ? outline->large[self->next_large++].length : 0;
}

static fg_status parse_declarations(parser *self, fg_value *value) {
    const size_t length = peek(self) == '[' ? take_large_length(self) : 0;
    return length > 0 ? parse_packed_array(self, length, value) : parse_value(self, value);
}

static fg_status parse_field(parser *self, bool may_pack, const char **key, fg_value *value) {
    static const char *const declarations[] = {"variables", "factors", NULL};
    fg_value name = fg_text("");
    FG_TRY(peek(self) == '"' ? parse_small(self, &name) : refuse_punctuation(self));
    FG_TRY(expect(self, ':'));
    *key = name.text;
    const bool packs = may_pack && fg_word_index(declarations, *key) >= 0;
    return fg_in_field(&self->converter.context->error, *key,
                       (packs ? parse_declarations : parse_value)(self, value));
}

static fg_status parse_large_object(parser *self, size_t length, fg_value *record) {
    const bool may_pack = self->packs && self->next_large == 1;
    fg_arena *arena = self->converter.arena;
    fg_value *items = FG_TAKE(arena, fg_value, length);
    const char **keys = FG_TAKE(arena, const char *, length);
    FG_TRY(arena->status);
    for (size_t i = 0; i < length; i++) {
        FG_TRY(expect(self, i == 0 ? '{' : ','));
        FG_TRY(parse_field(self, may_pack, &keys[i], &items[i]));
    }
    FG_TRY(expect(self, '}'));
    *record = (fg_value){.kind = FG_RECORD, .length = length, .items = items, .keys = keys};
    return wire_check_distinct(&self->converter, keys, length);
}

static fg_status parse_value(parser *self, fg_value *value) {
    const size_t length = take_large_length(self);
    if (length == 0) {
        return parse_small(self, value);
    }
    return (peek(self) == '[' ? parse_large_array : parse_large_object)(self, length, value);
}

static fg_status parse_text(parser *self, const char *text, size_t length, fg_arena *for_outline,
                            fg_value *document) {
    fg_context *context = self->converter.context;
    FG_TRY(wire_scan(context, text, length, for_outline, &self->outline));
    FG_TRY(fg_spend(context, NS_PER_VALUE * (double)self->outline.values));
    self->converter.next_nest = self->outline.nests;
    FG_TRY(parse_value(self, document));
    return peek(self) ? refuse_here(self, "more follows the value") : FG_OK;
}

static fg_status parse(parser *self, const char *text, size_t length, fg_value *document) {
    fg_context *context = self->converter.context;
    if (length == 0) {
        return FG_FAIL(&context->error, FG_MALFORMED, "expected JSON, but the body is empty");
    }
    const size_t mark = fg_utf8_mark(text, length);
    fg_arena for_outline;
    fg_arena trees;
    fg_arena_init(&for_outline, context);
    fg_arena_init(&trees, context);
    self->converter.scratch = &trees;
    const fg_status status = parse_text(self, text + mark, length - mark, &for_outline, document);
    fg_arena_free(&trees);
    fg_arena_free(&for_outline);
    return status;
}

static fg_status parse_with_data(parser *self, const char *body, size_t length, size_t json_length,
                                 fg_value *document) {
    if (json_length > length) {
        return FG_FAIL(&self->converter.context->error, FG_MALFORMED,
                       "Inference-Header-Content-Length is %zu, but the body has only %zu bytes",
                       json_length, length);
    }
    self->converter.data =
        (wire_data){json_length ? body + json_length : NULL, length - json_length, !self->packs};
    return parse(self, body, json_length, document);
}

fg_status wire_parse_json(fg_context *context, const char *text, size_t length, fg_arena *arena,
                          fg_value *document) {
    return parse(&(parser){.converter = {context, .arena = arena}}, text, length, document);
}

fg_status wire_parse_binary(fg_context *context, const char *body, size_t length,
                            size_t json_length, fg_arena *arena, fg_value *document) {
    parser self = {.converter = {context, .arena = arena}};
    return parse_with_data(&self, body, length, json_length, document);
}

fg_status wire_parse_edit(fg_context *context, const char *body, size_t length, size_t json_length,
                          fg_arena *arena, fg_value *document, bool *borrows) {
    *borrows = json_length > 0 && json_length < length / 3;
    parser self = {.converter = {context, .arena = arena}, .packs = !*borrows};
    return json_length > 0 ? parse_with_data(&self, body, length, json_length, document)
                           : parse(&self, body, length, document);
}
