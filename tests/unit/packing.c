/* Packed lists of declarations must do just what plain ones do. */
#include "base/packing.h"

#include "base/codec.h"
#include "base/memory.h"
#include "scarcity.h"
#include "support.h"
#include "wire/json.h"
#include "wire/write.h"

enum { COUNT = 300 }; /* two whole batches and a part of one */

static const char *item(size_t i, bool is_factor) {
    return !is_factor
               ? fg_arena_printf(&arena, "{'name': 'x%zu', 'type': 'discrete', 'states': 2}", i)
           : i % 7 == 0
               ? fg_arena_printf(&arena, "{'type': 'prior', 'of': 'x%zu', 'probs': [0, 1]}", i)
               : fg_arena_printf(&arena,
                                 "{'name': 'f%zu', 'type': 'table', 'of': 'x%zu', 'given': "
                                 "['x%zu'], 'probs': [[0.25, 0.75], [0.%03zu, 0.%03zu]]}",
                                 i, i, i / 2, i, 1000 - i);
}

/* `last` is one more factor. */
static char *model_text(const char *last) {
    char *text = FG_TAKE(&arena, char, 300 * (size_t)COUNT);
    char *end = stpcpy(text, "{'variables': [");
    for (size_t i = 0; i < COUNT; i++) {
        end = stpcpy(stpcpy(end, item(i, false)), ", ");
    }
    end = stpcpy(end, "{'name': 'y', 'type': 'discrete', 'states': 2, 'count': 2}], 'factors': [");
    for (size_t i = 0; i < COUNT; i++) {
        end = stpcpy(stpcpy(end, item(i, true)), ", ");
    }
    stpcpy(stpcpy(end, last), "], 'data': [{'of': 'x1', 'value': 0}]}");
    for (char *quote = text; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    return text;
}

static const char usual[] = "{'type': 'data', 'of': 'y', 'value': [1, null]}";

static fg_status parse_packed(const char *text, fg_arena *pieces, fg_value *edit) {
    bool borrows;
    return wire_parse_edit(&context, text, strlen(text), 0, pieces, edit, &borrows);
}

static fg_value plain(const char *text) {
    fg_value edit;
    assert_ok(wire_parse_json(&context, text, strlen(text), &arena, &edit));
    return edit;
}

static fg_value exported(const fg_graph *graph) {
    fg_value document;
    assert_ok(fg_graph_export(&context, graph, &arena, &document));
    return document;
}

static void assert_builds(fg_value edit, const fg_graph *expected) {
    const fg_value ours = exported(edited(NULL, edit));
    const fg_value theirs = exported(expected);
    ck_assert(fg_value_equal(&ours, &theirs));
}

static fg_kind kind_of(const fg_value *edit, const char *key) {
    return fg_field(edit, key)->kind;
}

START_TEST(a_packed_edit_builds_the_same_graph_and_needs_no_body) {
    const fg_value given = plain(model_text(usual));
    wire_body body;
    assert_ok((_i ? wire_write_binary : wire_write_json)(&context, &given, &arena, &body));
    char *bytes = fg_arena_copy(&arena, wire_join(&arena, &body), body.length, 1);
    fg_value edit;
    bool borrows;
    assert_ok(wire_parse_edit(&context, bytes, body.length, _i ? body.json_length : 0, &arena,
                              &edit, &borrows));
    ck_assert(!borrows);
    memset(bytes, 0xFF, body.length);
    ck_assert(kind_of(&edit, "variables") == FG_PACKED && kind_of(&edit, "factors") == FG_PACKED);
    assert_builds(edit, edited(NULL, given));
}

static const char *const faulty[] = {
    "{'type': 'prior', 'of': 'nothing', 'probs': [1]}",
    "{'type': 'data', 'of': 'y', 'value': [1, -1]}", /* only a raw array has -1 for a gap */
    "{'type': 'prior', 'of': 'y', 'of': 'y'}",
    "{'type': 'prior', 'of': 'y', 'probs': [1, 1e999]}",
    "{'type': 'prior'} {}",
    "7",
};

START_TEST(a_packed_edit_is_refused_in_the_same_words) {
    const char *text = model_text(faulty[_i]);
    fg_error errors[2];
    for (int packs = 0; packs < 2; packs++) {
        fg_value edit;
        const fg_graph *graph;
        fg_status status = packs ? parse_packed(text, &arena, &edit)
                                 : wire_parse_json(&context, text, strlen(text), &arena, &edit);
        status = status == FG_OK ? fg_graph_edit(&context, NULL, &edit, 0, &graph) : status;
        ck_assert_int_ne(status, FG_OK);
        errors[packs] = context.error;
    }
    ck_assert_str_eq(errors[1].detail, errors[0].detail);
    ck_assert_str_eq(errors[1].pointer, errors[0].pointer);
}

START_TEST(a_packed_export_survives_the_codec) {
    const fg_graph *graph = edited(edited(NULL, plain(model_text(usual))),
                                   json("{'remove': ['f1', 'f128', 'f129', 'f299']}"));
    fg_value snapshot;
    assert_ok(fg_graph_export_packed(&context, graph, &arena, &snapshot));
    ck_assert_int_eq(kind_of(&snapshot, "factors"), FG_PACKED);
    fg_byte_sink sink = {.buffer = FG_TAKE(&arena, char, 1 << 16), .capacity = 1 << 16};
    assert_ok(fg_encode(&snapshot, &sink, &context.error));
    assert_ok(fg_decode(sink.buffer, sink.buffered, &arena, &snapshot));
    assert_builds(snapshot, graph);

    fg_value cut = *fg_field(&snapshot, "variables");
    cut.byte_count--;
    const fg_value edit = {
        .kind = FG_RECORD, .length = 1, .items = &cut, .keys = (const char *[]){"variables"}};
    assert_refused(fg_graph_edit(&context, NULL, &edit, 0, &graph), FG_STORAGE, "damaged");
}

START_TEST(many_numbers_are_borrowed_and_not_packed) {
    enum { ROWS = 50000 };
    double *means = FG_TAKE(&arena, double, ROWS);
    for (size_t i = 0; i < ROWS; i++) {
        means[i] = (double)i / 3;
    }
    const fg_value plate = json("{'variables': [{'name': 'z', 'type': 'real', 'count': %d}],"
                                " 'factors': {'type': 'prior', 'of': 'z', 'cov': 1,"
                                "  'mean': {'each': null}}}",
                                ROWS);
    *(fg_value *)fg_field(fg_field(fg_field(&plate, "factors"), "mean"), "each") =
        fg_stack(&arena, means, ROWS, 0, NULL);
    const fg_graph *graph = edited(edited(NULL, plain(model_text(usual))), plate);
    fg_value document;
    assert_ok(fg_graph_export_packed(&context, graph, &arena, &document));
    ck_assert_int_eq(kind_of(&document, "factors"), FG_LIST);
    assert_builds(document, graph);

    document = exported(graph);
    wire_body body;
    bool borrows;
    assert_ok(wire_write_binary(&context, &document, &arena, &body));
    assert_ok(wire_parse_edit(&context, wire_join(&arena, &body), body.length, body.json_length,
                              &arena, &document, &borrows));
    ck_assert(borrows && kind_of(&document, "factors") == FG_LIST);
}

START_TEST(each_allocation_may_fail) {
    const char *text = model_text(usual);
    const fg_graph *graph = edited(NULL, plain(text));
    const size_t held = fg_budget_used(context.budget);
    long fault = 0;
    for (fg_status status = FG_OVERLOADED; status != FG_OK;) {
        fg_arena pieces;
        fg_arena_init(&pieces, &context);
        fg_value edit;
        fail_allocation(++fault);
        status = parse_packed(text, &pieces, &edit);
        status = status == FG_OK ? fg_graph_export_packed(&context, graph, &pieces, &edit) : status;
        ck_assert_int_eq(status, mend_memory() == 0 ? FG_OVERLOADED : FG_OK);
        fg_arena_free(&pieces);
        ck_assert_uint_eq(fg_budget_used(context.budget), held);
    }
    ck_assert_int_gt(fault, 20);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_packed_edit_builds_the_same_graph_and_needs_no_body, 0, 2);
    tcase_add_loop_test(tests, a_packed_edit_is_refused_in_the_same_words, 0, FG_LENGTH(faulty));
    tcase_add_test(tests, a_packed_export_survives_the_codec);
    tcase_add_test(tests, many_numbers_are_borrowed_and_not_packed);
    tcase_add_test(tests, each_allocation_may_fail);
}
