/* Revisions: columns, references, edits and their refusals. */
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/random.h"
#include "graph/column.h"
#include "graph/revision.h"
#include "math/dense.h"
#include "support.h"

START_TEST(a_write_leaves_every_earlier_share_of_a_column_as_it_was) {
    enum { CELLS = 70000, VERSIONS = 12 };
    fg_random random = fg_random_seeded(1);
    fg_column columns[VERSIONS] = {0};
    double *expected = FG_TAKE(&arena, double, (size_t)CELLS *VERSIONS);
    double *got = FG_TAKE(&arena, double, CELLS);
    fg_fill(CELLS, NAN, expected);
    for (size_t version = 1; version < VERSIONS; version++) {
        const size_t parent = fg_random_below(&random, version);
        double *mirror =
            memcpy(expected + version * CELLS, expected + parent * CELLS, CELLS * sizeof(double));
        columns[version] = fg_column_share(columns[parent]);
        for (int write = 0; write < 40; write++) {
            const size_t at = fg_random_below(&random, write % 2 ? CELLS - 300 : 600);
            size_t length = 1 + fg_random_below(&random, 300);
            fg_cell *cells = fg_column_edit(&context, &columns[version], at, &length);
            for (size_t i = 0; i < length; i++) {
                mirror[at + i] = cells[i].number = fg_random_uniform(&random);
            }
        }
    }
    for (size_t version = 0; version < VERSIONS; version++) {
        fg_column_read(&columns[version], 0, CELLS, got);
        ck_assert(fg_numbers_equal(CELLS, got, expected + version * CELLS));
        fg_column_release(&columns[version]);
    }
}
END_TEST

static const fg_graph *small_graph(void) {
    return edited(NULL,
                  json("{'variables': [{'name': 'x', 'type': 'real', 'count': 5},"
                       "  {'name': 'x[9]', 'type': 'real', 'shape': [2]},"
                       "  {'name': 's', 'type': 'discrete', 'states': ['a', 'b'], 'count': 3},"
                       "  {'name': 'n', 'type': 'discrete', 'states': ['1', '0']},"
                       "  {'name': 'q', 'type': 'positive'}],"
                       " 'factors': [{'type': 'gaussian', 'name': 'walk', 'of': 'x[1:]', 'given': "
                       "'x[:-1]', 'cov': 'q'},"
                       "  {'type': 'prior', 'of': 'x[0]', 'mean': 0, 'cov': 1},"
                       "  {'type': 'optimiser', 'name': 'fit', 'of': 'q', 'init': 2},"
                       "  {'type': 'data', 'name': 'seen', 'of': 'x[3]', 'value': 7}],"
                       " 'data': {'s': ['b', {'likelihood': [1, 3]}, null], 'x[9]': [null, 4]}}"));
}

static const struct {
    const char *text, *elements;
} references[] = {
    {"'x'", "01234"},
    {"'x[-1]'", "4"},
    {"'x[1:]'", "1234"},
    {"'x[:-2]'", "012"},
    {"'x[::2]'", "024"},
    {"'x[::-1]'", "43210"},
    {"'x[3:0:-2]'", "31"},
    {"'x[5:]'", ""},
    {"'x[4, 0,-1]'", "404"},
    {"'x[9]'", "0"},
    {"{'var': 'x', 'index': [1, 3]}", "13"},
    {"{'var': 'x', 'index': 2}", "2"},
    {"{'var': 'x', 'index': []}", ""},
};

START_TEST(references_read_as_in_python) {
    const fg_value text = json("%s", references[_i].text);
    fg_reference reference;
    assert_ok(fg_reference_read(&context, small_graph(), &text, &arena, &reference));
    char elements[8] = "";
    for (size_t i = 0; i < reference.count; i++) {
        elements[i] = (char)('0' + fg_element(&reference, i));
    }
    ck_assert_str_eq(elements, references[_i].elements);
}
END_TEST

static const struct {
    const char *edit;
    fg_status status;
    const char *pointer, *words;
} refusals[] = {
    {"{'data': {'x[5]': 1}}", FG_INVALID, "/data/x[5]", "out of range"},
    {"{'data': {'x[:6]': 1}}", FG_INVALID, "/data/x[:6]", "out of range"},
    {"{'data': {'x[1.5]': 1}}", FG_INVALID, "/data/x[1.5]", "cannot read"},
    {"{'data': {'q[0]': 1}}", FG_INVALID, "/data/q[0]", "no index"},
    {"{'data': {'y': 1}}", FG_INVALID, "/data/y", "no variable"},
    {"{'data': {'x': 1}}", FG_INVALID, "/data/x", "shape [5]"},
    {"{'data': {'x[3]': null}}", FG_INVALID, "/data/x[3]", "release"},
    {"{'data': {'s[1]': null}}", FG_INVALID, "/data/s[1]", "release"},
    {"{'data': {'x[1,1]': [1, 2]}}", FG_INVALID, "/data/x[1,1]", "two different values"},
    {"{'data': {'q': 0}}", FG_INVALID, "/data/q", "above zero"},
    {"{'data': {'s': ['a', 'c', 'a']}}", FG_INVALID, "/data/s/1", "a, b"},
    {"{'data': {'s': [0, -1, 0]}}", FG_INVALID, "/data/s", "no state"},
    {"{'data': {'n': 1}}", FG_INVALID, "/data/n", "ambiguous"},
    {"{'data': {'n': {'likelihood': [0, 0]}}}", FG_IMPOSSIBLE_DATA, "/data/n/likelihood",
     "every state"},
    {"{'data': [{'of': 'x[0]'}]}", FG_INVALID, "/data/0/value", "given"},
    {"{'variables': [{'name': 'x', 'type': 'real'}]}", FG_EXISTS, "/variables/0/name", "replace"},
    {"{'variables': [{'name': '', 'type': 'real'}]}", FG_INVALID, "/variables/0/name", "bytes"},
    {"{'variables': [{'name': 'v', 'type': 'discrete', 'states': ['a', 'a']}]}", FG_INVALID,
     "/variables/0/states", "twice"},
    {"{'variables': [{'name': 'v', 'type': 'covariance', 'shape': [2, 3]}]}", FG_INVALID,
     "/variables/0/shape", "[d, d]"},
    {"{'variables': [{'name': 'v', 'type': 'real', 'shape': [1e9, 1e9]}]}", FG_TOO_EXPENSIVE,
     "/variables/0/shape", "at most"},
    {"{'factors': [{'cov': 1, 'mean': 0, 'of': 'x[0]', 'type': 'prior'}]}", FG_EXISTS, "/factors/0",
     "twice"},
    {"{'factors': [{'type': 'prior', 'name': 'walk', 'of': 'x', 'cov': 1, 'mean': 0}]}", FG_EXISTS,
     "/factors/0/name", "walk"},
    {"{'factors': [{'type': 'data', 'of': 'x[3:]', 'value': [8, 1]}]}", FG_EXISTS,
     "/factors/0/value", "x[3]"},
    {"{'factors': [{'type': 'gaussian', 'of': 'x', 'given': 'x[1:]', 'cov': 1}]}", FG_INVALID,
     "/factors/0/given", "plate of 5"},
    {"{'factors': [{'type': 'gaussian', 'of': 'x', 'cov': [null]}]}", FG_INVALID, "/factors/0/cov",
     "null"},
    {"{'factors': [{'type': 'gaussian', 'of': 'x', 'covariance': 1}]}", FG_INVALID,
     "/factors/0/covariance", "unknown field"},
    {"{'factors': [{'type': 'optimiser', 'of': 'q'}]}", FG_INVALID, "/factors/0/of", "fit"},
    {"{'parameters': {'x': 1}}", FG_INVALID, "/parameters/x", "no optimiser"},
    {"{'remove': ['nothing']}", FG_NOT_FOUND, "/remove/0", "nothing"},
    {"{'remove_variables': ['n', 'n']}", FG_NOT_FOUND, "/remove_variables/1", "no variable"},
    {"{'remove': 'fit', 'remove_variables': 'q'}", FG_INVALID, "/remove_variables", "walk"},
    {"{'outputs': 'n', 'remove_variables': 'n'}", FG_INVALID, "/outputs/0", "no variable"},
};

static fg_value exported(const fg_graph *graph) {
    fg_value document;
    assert_ok(fg_graph_export(&context, graph, &arena, &document));
    return fg_value_copy(&arena, &document);
}

static void assert_same(const fg_graph *graph, fg_value document) {
    const fg_value got = exported(graph);
    ck_assert(fg_value_equal(&got, &document));
}

START_TEST(a_refusal_points_at_its_cause_and_changes_nothing) {
    const fg_graph *graph = small_graph();
    const fg_value before = exported(graph);
    const fg_value edit = json("%s", refusals[_i].edit);
    const fg_graph *result;
    assert_refused(fg_graph_edit(&context, graph, &edit, 0, &result), refusals[_i].status,
                   refusals[_i].words);
    ck_assert_str_eq(context.error.pointer, refusals[_i].pointer);
    assert_same(graph, before);
}
END_TEST

START_TEST(an_export_builds_the_same_graph_and_sent_again_changes_nothing) {
    const fg_graph *graph = small_graph();
    ck_assert_ptr_eq(edited(graph, exported(graph)), graph);
    graph = edited(graph,
                   json("{'optimiser_state': {'q': {'steps': 3, 'seen': 2.5, 'slots': [[0.5]]}}}"));
    assert_same(edited(NULL, exported(graph)), exported(graph));
}
END_TEST

static const fg_graph *replaced(const fg_graph *graph, fg_value edit) {
    const fg_graph *result;
    assert_ok(fg_graph_edit(&context, graph, &edit, FG_EDIT_REPLACE, &result));
    const fg_graph *kept = edited(result, json("{}"));
    fg_graph_release(result);
    return kept;
}

START_TEST(replacing_keeps_what_still_means_the_same) {
    const fg_graph *graph = edited(small_graph(), json("{'parameters': {'q': 5}}"));
    graph = replaced(
        graph,
        json("{'variables': {'name': 'x', 'type': 'real', 'count': 9},"
             " 'factors': {'type': 'optimiser', 'name': 'fit', 'of': 'q', 'rule': 'momentum'}}"));
    double datum;
    fg_read_data(graph, 0, 3, 1, &datum);
    ck_assert_double_eq(datum, 7);
    ck_assert_uint_eq(fg_factor_named(graph, "walk")->count, 8);
    ck_assert_double_eq(*fg_parameter_of(graph, 4)->value, 5);

    const fg_value shrink = json("{'variables': {'name': 'x', 'type': 'real', 'count': 2}}");
    const fg_graph *result;
    assert_refused(fg_graph_edit(&context, graph, &shrink, FG_EDIT_REPLACE, &result), FG_INVALID,
                   "\"seen\" would no longer fit");

    graph = edited(graph, json("{'remove': ['seen', 'fit']}"));
    fg_read_data(graph, 0, 3, 1, &datum);
    ck_assert_double_nan(datum);
    ck_assert_ptr_null(fg_parameter_of(graph, 4));
}
END_TEST

START_TEST(the_variable_that_takes_a_removed_ones_place_keeps_all_it_had) {
    const fg_graph *graph =
        edited(small_graph(), json("{'optimiser_state': {'q': {'steps': 3, 'slots': [[0.5]]}},"
                                   " 'remove_variables': ['s']}"));
    ck_assert_uint_eq(fg_variable_slots(graph), 4);
    ck_assert_ptr_null(fg_variable_named(graph, "s"));
    ck_assert_uint_eq(fg_variable_named(graph, "q")->id, 2);
    ck_assert(!fg_has_data(graph, 2));
    ck_assert_double_eq(*fg_parameter_of(graph, 2)->slots, 0.5);
    ck_assert_uint_eq(fg_factor_named(graph, "walk")->arguments[2].reference.variable, 2);
    assert_same(edited(NULL, exported(graph)), exported(graph));

    graph = edited(graph, json("{'remove': ['walk', 'fit'], 'remove_variables': ['q', 'n']}"));
    ck_assert_uint_eq(fg_variable_slots(graph), 2);
}
END_TEST

START_TEST(factors_that_differ_in_their_lists_alone_are_no_twins) {
    static const char prior[] =
        "{'factors': {'type': 'prior', 'of': {'var': 'x', 'index': [%s]}, 'cov': 1}}";
    const fg_graph *graph = edited(edited(small_graph(), json(prior, "3, 0")), json(prior, "3, 1"));
    const fg_value twin = json(prior, "-2, 0");
    const fg_graph *result;
    assert_refused(fg_graph_edit(&context, graph, &twin, 0, &result), FG_EXISTS, "prior_5");
    const fg_value document = exported(graph);
    const fg_value expected = json("{'var': 'x', 'index': [3, 1]}");
    ck_assert(fg_value_equal(fg_field(&fg_field(&document, "factors")->items[5], "of"), &expected));
}
END_TEST

START_TEST(a_graph_does_not_grow_with_its_history) {
    const fg_graph *graph = fg_graph_retain(small_graph());
    for (int i = 0; i < 3000; i++) {
        char older[16];
        snprintf(older, sizeof older, "v%d", i - 1);
        const fg_value edit = json("{'remove': [%s], 'variables': {'name': 'v%d', 'type': 'real'}, "
                                   "'factors': {'type': 'prior', 'name': 'p', "
                                   "'of': 'v%d', 'mean': %d, 'cov': 1}, 'remove_variables': '%s'}",
                                   i > 0 ? "'p'" : "", i, i, i, i > 0 ? older : "n");
        const fg_graph *next;
        assert_ok(fg_graph_edit(&context, graph, &edit, 0, &next));
        fg_graph_release(graph);
        graph = next;
    }
    ck_assert_uint_lt(fg_budget_used(context.budget) - arena.bytes, 100000);
    ck_assert_double_eq(*fg_factor_named(graph, "p")->arguments[1].numbers, 2999);
    fg_graph_release(graph);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_write_leaves_every_earlier_share_of_a_column_as_it_was);
    tcase_add_loop_test(tests, references_read_as_in_python, 0, FG_LENGTH(references));
    tcase_add_loop_test(tests, a_refusal_points_at_its_cause_and_changes_nothing, 0,
                        FG_LENGTH(refusals));
    tcase_add_test(tests, an_export_builds_the_same_graph_and_sent_again_changes_nothing);
    tcase_add_test(tests, replacing_keeps_what_still_means_the_same);
    tcase_add_test(tests, the_variable_that_takes_a_removed_ones_place_keeps_all_it_had);
    tcase_add_test(tests, factors_that_differ_in_their_lists_alone_are_no_twins);
    tcase_add_test(tests, a_graph_does_not_grow_with_its_history);
}
