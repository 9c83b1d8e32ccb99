/* Edits of discrete graphs that are no chains: their answers, and what they cost. */
#include <math.h>

#include "base/memory.h"
#include "factord/live.h"
#include "table_model.h"

static bool is_incremental(const fg_answer *answer) {
    return strstr(answer->report.reason, "grown by edits") != NULL;
}

/* Small graphs, against enumeration */

enum { UNKNOWNS = 6 };

static const fg_graph *add_factor(table_model *model, const fg_graph *graph) {
    const size_t all = model->variable_count;
    model->variable_count = UNKNOWNS;
    model_add_random_factor(model, 3);
    model->variable_count = all;
    const fg_value factor = model_declare_factor(model, model->factor_count - 1);
    fg_builder edit = fg_build(&arena, 1);
    fg_put(&edit, "factors", fg_list(&factor, 1));
    return edited(graph, fg_built_record(&edit));
}

static const fg_graph *edit_at_random(table_model *model, const fg_graph *graph, bool undo) {
    const size_t id = model_pick(model, UNKNOWNS);
    model_variable *variable = &model->variables[id];
    const size_t kind = model_pick(model, 5);
    if ((undo || kind == 0) && !isnan(*variable->data)) {
        *variable->data = NAN;
        return edited(graph, json("{'release': ['v%zu']}", id));
    }
    if ((undo || kind == 1) && model->factor_count > 1) {
        return edited(graph, json("{'remove': ['%zu']}", --model->factor_count));
    }
    if (kind == 2) {
        *variable->data = (double)model_pick(model, variable->states);
        return edited(graph, json("{'data': {'v%zu[0]': %g}}", id, *variable->data));
    }
    return add_factor(model, graph);
}

/* Tables range far past a double, and have zeros. A plate of readings makes the graph large enough
 * to be followed. */
START_TEST(random_edits_are_as_enumerated) {
    context.isa = _i;
    int followed = 0;
    int impossible = 0;
    for (uint64_t seed = 0; seed < 15; seed++) {
        table_model *model = model_new(seed + 15 * (uint64_t)_i);
        while (model->variable_count < UNKNOWNS) {
            model_add_variable(model, 1 + model_pick(model, 3), 1, 0);
        }
        const double zeros = model->zeros;
        model->zeros = 0;
        const model_port readings = {model_add_variable(model, 2, 130, 1), 0};
        model_add_factor(model, (model_factor){.rows = 130, .port_count = 1, .ports = {readings}});
        model->zeros = zeros;
        const fg_graph *graph = model_graph(model);
        bool possible = true;
        for (int step = 0; step < 40; step++) {
            graph = step < 8 ? add_factor(model, graph) : edit_at_random(model, graph, !possible);
            fg_query query = query_all(graph);
            query.belief_count = UNKNOWNS;
            possible = assert_as_enumerated(model, graph, &query);
            impossible += !possible;
            fg_answer again;
            followed += fg_infer(&context, graph, &query, &arena, &again) == FG_OK &&
                        is_incremental(&again);
        }
    }
    ck_assert_msg(followed > 180 && impossible > 10, "%d and %d", followed, impossible);
}
END_TEST

/* Large graphs, against a batch solve */

/* Each element of x has two earlier ones as parents, or one twice over, and a reading y. */
typedef enum { TREE, STAR, LADDER, SHAPE_COUNT } family_shape;

typedef struct {
    family_shape shape;
    fg_random random;
    size_t length;
    const fg_graph *graph;
} family;

static void choose_parents(family *f, size_t child, double *first, double *second) {
    *first = f->shape == TREE   ? (double)fg_random_below(&f->random, child)
             : f->shape == STAR ? 0
                                : (double)child - 1;
    *second = f->shape == LADDER && child >= 3 ? (double)child - 3 : *first;
}

static void put_numbers(const fg_value *place, const double *numbers, size_t count) {
    *(fg_value *)place = fg_stack(&arena, numbers, count, 0, NULL);
}

static fg_value growth(family *f, size_t count) {
    double *first = FG_TAKE(&arena, double, count);
    double *second = FG_TAKE(&arena, double, count);
    double *readings = FG_TAKE(&arena, double, count);
    for (size_t i = 0; i < count; i++) {
        choose_parents(f, f->length + i, &first[i], &second[i]);
        readings[i] = (double)fg_random_below(&f->random, 2);
    }
    const fg_value edit = json("{'append': {'count': {'x': %zu, 'y': %zu},"
                               "            'each': {'link': {'over[0]': 0, 'over[1]': 0}}},"
                               " 'data': {'y[%zu:]': 0}}",
                               f->length + count, f->length + count, f->length);
    const fg_value *parents = fg_field(fg_field(edit.items, "each"), "link")->items;
    put_numbers(&parents[0], first, count);
    put_numbers(&parents[1], second, count);
    put_numbers(fg_field(&edit, "data")->items, readings, count);
    f->length += count;
    return edit;
}

static family new_family(family_shape shape, size_t length) {
    family f = {shape, fg_random_seeded(length), 1, NULL};
    f.graph = edited(
        NULL,
        json("{'variables': [{'name': 'x', 'type': 'discrete', 'states': 2, 'count': 1},"
             "               {'name': 'y', 'type': 'discrete', 'states': 2, 'count': 1}],"
             " 'factors': [{'type': 'table', 'of': 'y', 'given': 'x', 'probs': [[0.8, 0.2], [0.3, "
             "0.7]]},"
             "  {'type': 'potential', 'name': 'link', 'values': [[[9, 1], [5, 5]], [[4, 6], [2, "
             "8]]],"
             "   'over': [{'var': 'x', 'index': []}, {'var': 'x', 'index': []}, 'x[1:]']}]}"));
    f.graph = edited(f.graph, growth(&f, length - 1));
    return f;
}

/* Makes the edit, and asks about an element and the newest. Returns the work of asking. */
static double follow(family *f, fg_value edit, size_t element, bool checks) {
    f->graph = edited(f->graph, edit);
    const fg_value text = json("'x[%zu,%zu]'", element, f->length - 1);
    fg_reference asked;
    assert_ok(fg_reference_read(&context, f->graph, &text, &arena, &asked));
    fg_query query = fg_query_default();
    query.beliefs = &asked;
    query.belief_count = 1;
    fg_answer answer;
    const double ample = 1e12;
    context.allowance = ample;
    assert_ok(fg_infer(&context, f->graph, &query, &arena, &answer));
    const double work = ample - context.allowance;
    context.allowance = INFINITY;
    if (checks) {
        ck_assert_msg(is_incremental(&answer), "%s", answer.report.reason);
        query.method = FG_METHOD_EXACT;
        fg_answer batch;
        assert_ok(fg_infer(&context, f->graph, &query, &arena, &batch));
        ck_assert(!is_incremental(&batch));
        assert_same_answer(&query, &answer, &batch);
    }
    return work;
}

/* An append, a reading that is corrected, withdrawn or softened, a clamp, or a factor. */
static fg_value edit_near(family *f, size_t at, size_t kind) {
    switch (kind % 7) {
    case 0:
        return json("{'data': {'y[%zu]': %zu}}", at, at % 2);
    case 1:
        return json("{'release': ['y[%zu]', 'x[%zu]']}", at, at);
    case 2:
        return json("{'release': ['x[%zu]'], 'data': {'x[%zu]': {'likelihood': [1e-200, 3]}}}", at,
                    at);
    case 3:
        return json("{'release': ['x[%zu]'], 'data': {'x[%zu]': %zu}}", at, at, at % 2);
    case 4:
        return json("{'factors': [{'type': 'potential', 'name': 'f%zu', 'over': ['x[%zu]'],"
                    "              'log_values': [0, %d]}]}",
                    fg_factor_count(f->graph), at, at % 2 ? 900 : -900);
    default:
        return growth(f, 1 + kind % 3);
    }
}

START_TEST(edits_anywhere_agree_with_a_batch_solve) {
    family f = new_family(_i, 300);
    follow(&f, growth(&f, 1), 0, false);
    for (int step = 0; step < 100; step++) {
        const size_t at = fg_random_below(&f.random, step % 2 ? 12 : f.length);
        const fg_value edit = edit_near(&f, at, fg_random_below(&f.random, 21));
        follow(&f, edit, fg_random_below(&f.random, f.length), true);
    }
}
END_TEST

/* In a ladder the path from an old element is long, so there the edits are to recent ones. */
static double work_of_edits(family_shape shape, size_t length) {
    family f = new_family(shape, length);
    follow(&f, growth(&f, 1), 0, false);
    double work = 0;
    for (size_t step = 0; step < 140; step++) {
        const size_t at =
            f.length - 1 - fg_random_below(&f.random, shape == LADDER ? 100 : f.length);
        const double spent = follow(&f, edit_near(&f, at, step), at, step == 139);
        work += step >= 35 ? spent : 0;
    }
    return work;
}

START_TEST(an_edit_costs_its_path_and_not_the_graph) {
    const double small = work_of_edits(_i, 500);
    const double large = work_of_edits(_i, 10000);
    ck_assert_msg(large < 2 * small, "%g against %g", large, small);
}
END_TEST

START_TEST(logarithms_that_overflow_are_refused_as_in_a_batch_solve) {
    family f = new_family(TREE, 300);
    follow(&f, growth(&f, 1), 0, false);
    const fg_graph *graph = edited(
        f.graph,
        json("{'factors': [{'type': 'potential', 'over': ['x[7]'], 'log_values': [1e308, 0]},"
             "             {'type': 'potential', 'over': ['x[7]'], 'log_values': [1e308, 1]}]}"));
    const fg_query query = fg_query_default();
    fg_answer answer;
    assert_refused(fg_infer(&context, graph, &query, &arena, &answer), FG_INVALID, "log values");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, random_edits_are_as_enumerated, 0, (int)fg_isa_best() + 1);
    tcase_add_loop_test(tests, edits_anywhere_agree_with_a_batch_solve, 0, SHAPE_COUNT);
    tcase_add_loop_test(tests, an_edit_costs_its_path_and_not_the_graph, 0, SHAPE_COUNT);
    tcase_add_test(tests, logarithms_that_overflow_are_refused_as_in_a_batch_solve);
}
