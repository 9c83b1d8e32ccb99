#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "support.h"
#include "wire/json.h"
#include "wire/write.h"

static fg_value parsed;

/* The copy has no NUL after it, so that a sanitizer sees any read past the end. */
static fg_status parse(const char *text) {
    const size_t length = strlen(text);
    return wire_parse_json(&context, fg_arena_copy(&arena, text, length, 1), length, &arena,
                           &parsed);
}

static const char *written(fg_value document) {
    wire_body body;
    assert_ok(wire_write_json(&context, &document, &arena, &body));
    return wire_join(&arena, &body);
}

/* Parses JSON and data, placed so that the data starts `skew` bytes past a multiple of 8. */
static fg_status parse_binary(const char *text, const void *data, size_t bytes, size_t skew) {
    const size_t length = strlen(text);
    char *body = FG_TAKE(&arena, char, length + bytes + 16) + -length % 8 + skew;
    memcpy(mempcpy(body, text, length), data, bytes);
    return wire_parse_binary(&context, body, length + bytes, length, &arena, &parsed);
}

static void assert_parsed(fg_value expected) {
    ck_assert_msg(fg_value_equal(&parsed, &expected), "got %s", written(parsed));
}

static const char *const malformed[][2] = {
    {"", "empty"},
    {" \n", "no value"},
    {"{\"a\": 1, \"a\": 2}", "appears twice"},
    {"{\"a\": 1, \"\\u0061\": 2}", "appears twice"},
    {"\"\xC0\xAF\"", "not UTF-8"},
    {"\"\xED\xA0\x80\"", "not UTF-8"},
    {"\"\xF4\x90\x80\x80\"", "not UTF-8"},
    {"\"\xE2\x82", "not UTF-8"},
    {"\"a\\u0000b\"", "\\u0000"},
    {"\"a\\uZZZZ\"", "hexadecimal"},
    {"\"\\ud800\"", "surrogate"},
    {"\"a\\", "escape"},
    {"\"a\tb\"", "control character"},
    {"\"abc", "closing quote"},
    {"[1,\x01 2]", "unexpected character"},
    {"{'a': 1}", "double quotes"},
    {"[NaN]", "null"},
    {"[-Infinity]", "Infinity"},
    {"1e999", "too large"},
    {"[[1, 2], [3, -1e999]]", "too large"},
    {"01", "leading zero"},
    {"1.", "decimal point"},
    {"1e", "exponent"},
    {"[1, 2,]", "comma"},
    {"[1, 2", "still open"},
    {"{} {}", "more follows"},
    {"[1]]", "more follows"},
};

START_TEST(what_is_not_json_is_refused_with_the_cause) {
    assert_refused(parse(malformed[_i][0]), FG_MALFORMED, malformed[_i][1]);
}

START_TEST(errors_say_where) {
    assert_refused(parse("{\n \"\xC3\xA9\": [1,\n  \"\xC3\xA9\", x]}"), FG_MALFORMED,
                   "line 3, column 8");
    ck_assert_int_eq(context.error.line, 3);
    assert_refused(parse("{\"a/b\": [[1, 2], [3, 1e999]]}"), FG_MALFORMED, "too large");
    ck_assert_str_eq(context.error.pointer, "/a~1b/1/1");
    assert_refused(parse("[[1,\n 2], [], [3,\n 4] [5]]"), FG_MALFORMED, "line 3, column 5");
}

START_TEST(a_twin_is_found_among_many_keys) {
    enum { KEYS = 50000 };
    fg_builder record = fg_build(&arena, KEYS + 1);
    for (int i = 0; i < KEYS; i++) {
        fg_put(&record, fg_arena_printf(&arena, "k%d", i), fg_null());
    }
    assert_ok(parse(written(fg_built_record(&record))));
    ck_assert_uint_eq(parsed.length, KEYS);
    fg_put(&record, "k777", fg_null());
    assert_refused(parse(written(fg_built_record(&record))), FG_MALFORMED, "\"k777\"");
}

static fg_status parse_nest(size_t depth, const char *innermost) {
    char *text = FG_ZEROS(&arena, char, 2 * depth + strlen(innermost) + 1);
    memset(text, '[', depth);
    memset(stpcpy(text + depth, innermost), ']', depth);
    return parse(text);
}

START_TEST(nesting_is_limited) {
    assert_ok(parse_nest(WIRE_MAX_DEPTH, "true"));
    assert_refused(parse_nest(WIRE_MAX_DEPTH + 1, "true"), FG_MALFORMED, "too deeply");
    assert_ok(parse_nest(FG_MAX_RANK, "1"));
    ck_assert_int_eq(parsed.rank, FG_MAX_RANK);
    assert_refused(parse_nest(FG_MAX_RANK + 1, "1"), FG_MALFORMED, "axes");
}

START_TEST(only_rectangular_nests_become_tensors) {
    assert_ok(parse("\xEF\xBB\xBF [[1, null, 3], [4, 5e-1, -6]] \r\n"));
    assert_parsed(fg_tensor((double[]){1, NAN, 3, 4, 0.5, -6}, 2, (size_t[]){2, 3}));
    assert_ok(parse("[null]"));
    ck_assert_int_eq(parsed.kind, FG_TENSOR);

    const char *lists[] = {"[]",
                           "[[],[]]",
                           "[[1],[2,3]]",
                           "[[1],2]",
                           "[1,[2]]",
                           "[1,true]",
                           "[[1,2],[3]]",
                           "[[[]]]",
                           "[[[[1],[2]],[3]],[]]",
                           "[[[1,2],\"a\"],[4]]"};
    for (size_t i = 0; i < FG_LENGTH(lists); i++) {
        assert_ok(parse(lists[i]));
        ck_assert_int_eq(parsed.kind, FG_LIST);
        ck_assert_str_eq(written(parsed), lists[i]);
    }
}

/* Lists of one or two items, which are often rectangular, with an odd leaf here and there. */
static fg_value random_lists(fg_random *random, int depth) {
    const uint64_t bits = fg_random_bits(random);
    if (depth == 0 || bits % 16 == 0) {
        const fg_value odd[] = {fg_null(), fg_list(NULL, 0), fg_boolean(true)};
        return bits / 16 % 16 < FG_LENGTH(odd) ? odd[bits / 16 % 16]
                                               : fg_number((double)(bits >> 54));
    }
    fg_builder list = fg_build(&arena, 2);
    while (list.length < (bits / 16 % 4 == 0 ? 1 : 2)) {
        fg_push(&list, random_lists(random, depth - 1));
    }
    return fg_built_list(&list);
}

static void assert_no_list_is_rectangular(const fg_value *value) {
    if (value->kind != FG_LIST || value->length == 0) {
        return;
    }
    const fg_value *first = value->items;
    bool rectangular = true;
    for (const fg_value *item = first; item < first + value->length; item++) {
        assert_no_list_is_rectangular(item);
        rectangular = rectangular && item->kind != FG_LIST && item->kind != FG_BOOLEAN &&
                      item->rank == first->rank &&
                      (item->rank == 0 ||
                       memcmp(item->shape, first->shape, (size_t)item->rank * sizeof(size_t)) == 0);
    }
    ck_assert_msg(!rectangular, "%s is no tensor", written(*value));
}

START_TEST(every_nest_is_found_among_other_lists) {
    fg_random random = fg_random_seeded(2);
    for (int i = 0; i < 2000; i++) {
        const char *text = written(random_lists(&random, 1 + i % 4));
        assert_ok(parse(text));
        ck_assert_str_eq(written(parsed), text);
        assert_no_list_is_rectangular(&parsed);
    }
}

START_TEST(a_number_may_have_any_number_of_digits) {
    assert_ok(parse(fg_arena_printf(&arena, "[%.200f, 2]", 0.1)));
    assert_parsed(json("[0.1, 2]"));
    for (int digits = 59; digits < 66; digits++) {
        assert_ok(parse(fg_arena_printf(&arena, "{\"a\": %.*f, \"b\": [1]}", digits, 0.1)));
        assert_parsed(json("{'a': 0.1, 'b': [1]}"));
    }
    assert_refused(parse(fg_arena_printf(&arena, "{\"a\": 1%0400d}", 0)), FG_MALFORMED,
                   "too large");
    assert_refused(parse(fg_arena_printf(&arena, "{\"a\": %.98f 2}", 0.1)), FG_MALFORMED,
                   "column 108");
}

static fg_status parse_with_scratch(const char *text, size_t bytes) {
    fg_context poor = context;
    poor.budget = fg_budget_new(bytes);
    const fg_status status = wire_parse_json(&poor, text, strlen(text), &arena, &parsed);
    fg_budget_free(poor.budget);
    return status;
}

/* Large containers, within and beside each other, with `piece` as the last field of one. */
static const char *large_text(const char *piece) {
    fg_builder records = fg_build(&arena, 0);
    fg_builder fields = fg_build(&arena, 0);
    for (int i = 0; i < 600; i++) {
        fg_push(&records, json("{'%c': [%d, 2], 'b': {}}", 'c' + i % 9, i));
        fg_put(&fields, fg_arena_printf(&arena, "k%d", i), fg_number(i));
    }
    const char *list = written(fg_built_list(&records));
    const char *record = written(fg_built_record(&fields));
    return fg_arena_printf(&arena, "[[1],%s,%.*s,\"in\":%s,%s}]", list, (int)strlen(record) - 1,
                           record, list, piece);
}

START_TEST(large_containers_are_read_as_small_ones_are) {
    const char *text = large_text("\"z\":[]");
    assert_ok(parse(text));
    ck_assert_str_eq(written(parsed), text);
    assert_ok(parse(large_text(" \"z\"\n:\t1 ")));

    const char *broken[] = {"", "1:2", "\"z\" 1", "\"z\":", "\"z\":1 2", "\"z\":1,", "\"z\":1],["};
    for (size_t i = 0; i < FG_LENGTH(broken); i++) {
        assert_refused(parse(large_text(broken[i])), FG_MALFORMED, "out of place");
    }
    assert_refused(parse(large_text("\"z\":1e999")), FG_MALFORMED, "too large");
    ck_assert_str_eq(context.error.pointer, "/2/z");
}

START_TEST(the_parser_s_memory_and_work_are_charged_first) {
    fg_builder truths = fg_build(&arena, 0);
    while (truths.length < 10000) {
        fg_push(&truths, fg_boolean(true));
    }
    const char *text = written(fg_built_list(&truths));
    ck_assert_int_eq(parse_with_scratch(text, 5000), FG_TOO_EXPENSIVE);
    assert_ok(parse_with_scratch(text, 200000)); /* one tree of it all would take 640,000 */
    context.allowance = 1e5;
    ck_assert_int_eq(parse(text), FG_DEFERRED);
}

START_TEST(every_dtype_is_read_at_any_alignment) {
    const struct {
        double f64[2];
        int64_t i64[2];
        float f32[2];
        int32_t i32[2];
        uint8_t u8[8];
    } data = {{0.1, NAN}, {-(1LL << 40), 7}, {0.25F, NAN}, {-1, INT32_MAX}, {255, 0}};
    assert_ok(parse_binary("{\"a\": {\"dtype\": \"f64\", \"shape\": [2], \"offset\": 0},"
                           " \"b\": {\"dtype\": \"i64\", \"shape\": [2, 1], \"offset\": 16},"
                           " \"c\": {\"dtype\": \"f32\", \"shape\": 2, \"offset\": 32},"
                           " \"d\": [{\"dtype\": \"i32\", \"shape\": [2], \"offset\": 40}, [1, 2]],"
                           " \"e\": {\"dtype\": \"u8\", \"shape\": [], \"offset\": 48},"
                           " \"f\": {\"dtype\": \"u8\", \"shape\": [0, 3], \"offset\": 56}}",
                           &data, sizeof data, (size_t)_i));
    assert_parsed(json("{'a': [0.1, null], 'b': [[-1099511627776], [7]], 'c': [0.25, null],"
                       " 'd': [[-1, 2147483647], [1, 2]], 'e': 255, 'f': []}"));
}

static const char *const misdescribed[][2] = {
    {"'dtype': 'f64', 'shape': [3], 'offset': 0", "only 16 follow"},
    {"'dtype': 'u8', 'shape': [1], 'offset': 16", "only 16 follow"},
    {"'dtype': 'f64', 'shape': [4294967296, 4294967296], 'offset': 8", "only 16 follow"},
    {"'dtype': 'f64', 'shape': [1], 'offset': -8", "offset"},
    {"'dtype': 'f64', 'shape': [1]", "offset"},
    {"'dtype': 'f16', 'shape': [1], 'offset': 0", "f64"},
    {"'dtype': 'f64', 'shape': [1.5], 'offset': 0", "whole number"},
    {"'dtype': 'f64', 'shape': [null], 'offset': 0", "whole number"},
    {"'dtype': 'f64', 'shape': [1000000000, 0], 'offset': 0", "whole number from 1"},
};

START_TEST(an_array_must_lie_within_the_data) {
    const char *text = written(json("{'x': {%s}}", misdescribed[_i][0]));
    ck_assert_int_ne(parse_binary(text, (double[]){1, 2}, 16, 0), FG_OK);
    ck_assert_ptr_nonnull(strstr(context.error.detail, misdescribed[_i][1]));
    ck_assert_mem_eq(context.error.pointer, "/x", 2);
}

START_TEST(the_json_must_lie_within_the_body) {
    assert_refused(wire_parse_binary(&context, "{}", 2, 3, &arena, &parsed), FG_MALFORMED,
                   "only 2 bytes");
}

START_TEST(numbers_and_texts_are_spelt_plainly) {
    const double numbers[] = {100000,  -7,     0,   -0.0,     0.1 + 0.2, 0x1p53 - 1,
                              DBL_MAX, 5e-324, NAN, INFINITY, -INFINITY};
    ck_assert_str_eq(written(fg_tensor(numbers, 1, (size_t[]){FG_LENGTH(numbers)})),
                     "[100000,-7,0,-0.0,0.30000000000000004,9007199254740991,"
                     "1.7976931348623157e+308,5e-324,null,null,null]");
    ck_assert_str_eq(written(fg_text("\"\\\n\xC3\xA9\xE2\x82")),
                     "\"\\\"\\\\\\u000a\xC3\xA9\\ufffd\\ufffd\"");
}

START_TEST(a_text_may_cross_chunks_at_any_character) {
    for (int lead = 0; lead < 1100; lead++) {
        const char *text = fg_arena_printf(&arena, "%*s\u20ac\"~", lead, "");
        ck_assert_str_eq(written(fg_text(text)),
                         fg_arena_printf(&arena, "\"%*s\u20ac\\\"~\"", lead, ""));
        ck_assert_uint_eq(strlen(text), (size_t)lead + 5);
    }
}

START_TEST(printing_in_place_keeps_within_its_room) {
    static const char expected[] = "{\"a\":[\"text\",12]}";
    const fg_value document = json(expected);
    for (size_t room = 0; room <= sizeof expected; room++) {
        char text[sizeof expected + 1] = {0};
        const size_t length = wire_print_json(&document, text, room);
        ck_assert_uint_eq(length, room < strlen(expected) ? 0 : strlen(expected));
        ck_assert_mem_eq(text, expected, length);
        ck_assert_int_eq(text[room], 0);
    }
}

START_TEST(any_double_survives_json) {
    enum { COUNT = 100000 };
    fg_random random = fg_random_seeded(1);
    double *numbers = FG_TAKE(&arena, double, COUNT);
    for (size_t i = 0; i < COUNT; i += isfinite(numbers[i]) != 0) {
        const uint64_t bits = fg_random_bits(&random);
        memcpy(&numbers[i], &bits, sizeof bits);
    }
    assert_ok(parse(written(fg_tensor(numbers, 2, (size_t[]){COUNT / 4, 4}))));
    ck_assert_mem_eq(parsed.numbers, numbers, COUNT * sizeof *numbers);
}

START_TEST(large_tensors_are_borrowed_both_ways) {
    enum { COUNT = 5000 };
    double *numbers = FG_ZEROS(&arena, double, COUNT);
    numbers[COUNT - 1] = -INFINITY;
    const fg_value items[] = {json("{'small': [[1, 2]]}"), fg_tensor(numbers, 1, (size_t[]){COUNT}),
                              json("['text', [3]]")};
    const fg_value document = fg_list(items, FG_LENGTH(items));
    wire_body body;
    assert_ok(wire_write_binary(&context, &document, &arena, &body));
    ck_assert_ptr_eq(body.segments[2].bytes, numbers);

    const char *joined = wire_join(&arena, &body);
    assert_ok(wire_parse_binary(&context, joined, body.length, body.json_length, &arena, &parsed));
    assert_parsed(document);
    ck_assert_ptr_eq(parsed.items[1].numbers, joined + body.json_length + 2 * sizeof(double));
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, what_is_not_json_is_refused_with_the_cause, 0, FG_LENGTH(malformed));
    tcase_add_test(tests, errors_say_where);
    tcase_add_test(tests, a_twin_is_found_among_many_keys);
    tcase_add_test(tests, nesting_is_limited);
    tcase_add_test(tests, only_rectangular_nests_become_tensors);
    tcase_add_test(tests, every_nest_is_found_among_other_lists);
    tcase_add_test(tests, a_number_may_have_any_number_of_digits);
    tcase_add_test(tests, large_containers_are_read_as_small_ones_are);
    tcase_add_test(tests, the_parser_s_memory_and_work_are_charged_first);
    tcase_add_loop_test(tests, every_dtype_is_read_at_any_alignment, 0, 8);
    tcase_add_loop_test(tests, an_array_must_lie_within_the_data, 0, FG_LENGTH(misdescribed));
    tcase_add_test(tests, the_json_must_lie_within_the_body);
    tcase_add_test(tests, numbers_and_texts_are_spelt_plainly);
    tcase_add_test(tests, a_text_may_cross_chunks_at_any_character);
    tcase_add_test(tests, printing_in_place_keeps_within_its_room);
    tcase_add_test(tests, any_double_survives_json);
    tcase_add_test(tests, large_tensors_are_borrowed_both_ways);
}
