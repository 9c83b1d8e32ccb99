/* Compiled networks against the junction tree, which its own tests hold to enumeration. */
#include <math.h>

#include "infer/discrete/compiled.h"
#include "table_model.h"

/* Whether it answered. It must then agree with the general path. */
static bool answers(const fg_graph *graph) {
    const fg_query query = query_all(graph);
    fg_answer answer;
    const fg_status status = fg_infer_compiled(&context, graph, &query, &arena, &answer);
    if (status == FG_DECLINED) {
        return false;
    }
    assert_ok(status);
    fg_answer expected;
    assert_ok(fg_infer(&context, graph, &query, &arena, &expected));
    assert_same_answer(&query, &answer, &expected);
    return true;
}

static const fg_graph *with_more_data(table_model *model, const fg_graph *graph, bool soft) {
    const fg_variable *variable = fg_variable_at(graph, model_pick(model, model->variable_count));
    if (soft) {
        return edited(graph, json("{'data': {'%s': {'likelihood': [0.25, 3%.*s]}}}", variable->name,
                                  3 * ((int)variable->states - 2), ", 0, 7"));
    }
    return edited(
        graph, json("{'data': {'%s': %zu}}", variable->name, model_pick(model, variable->states)));
}

START_TEST(one_circuit_serves_any_data) {
    int answered = 0;
    int declined = 0;
    for (uint64_t seed = 0; seed < 300; seed++) {
        table_model *model = model_new(seed);
        for (size_t count = 3 + model_pick(model, 7); count > 0; count--) {
            model_add_variable(model, 2 + model_pick(model, 3), 1, 0.15);
        }
        for (size_t count = model_pick(model, 12); count > 0; count--) {
            model_add_random_factor(model, 3);
        }
        const fg_graph *graph = model_graph(model);
        for (int round = 0; round < 4; round++) {
            ++*(answers(graph) ? &answered : &declined);
            graph = with_more_data(model, graph, round == 1);
        }
    }
    ck_assert_msg(answered > 400 && declined > 100, "%d and %d", answered, declined);
}
END_TEST

static const fg_graph *pair(const char *table) {
    return edited(NULL, json("{'variables': [{'name': 'a', 'type': 'discrete', 'states': 2},"
                             "               {'name': 'b', 'type': 'discrete', 'states': 2}],"
                             " 'factors': [{'type': 'potential', 'name': 'f', 'over': ['a', 'b'],"
                             "              'values': %s}]}",
                             table));
}

START_TEST(a_new_factor_makes_a_new_circuit) {
    const fg_graph *graph = pair("[[1, 2], [3, 4]]");
    ck_assert(answers(graph));
    graph = edited(graph, json("{'factors': [{'type': 'prior', 'of': 'a', 'probs': [0.9, 0.1]}]}"));
    ck_assert(answers(graph));
    ck_assert(answers(edited(graph, json("{'remove': ['f']}"))));
}
END_TEST

/* Both states of b have a weight of about 1e-400. */
START_TEST(a_what_if_that_underflows_is_right) {
    const fg_graph *graph =
        edited(pair("[[1e-200, 3e-200], [1, 1]]"),
               json("{'factors': [{'type': 'potential', 'over': ['a'], 'values': [1e-200, 1]}]}"));
    const fg_query query = query_all(graph);
    const fg_value data = json("{'a': 0}");
    fg_answer answer;
    double log_evidence;
    assert_ok(fg_what_if(&context, graph, &data, &query, &arena, &answer, &log_evidence));
    assert_close(2, answer.beliefs[1].probs, (double[]){0.25, 0.75}, 1e-12);
    assert_close(1, &log_evidence, &(double){log(2) - 400 * log(10)}, 1e-12);
}
END_TEST

START_TEST(compiling_that_is_put_off_is_done_later) {
    const fg_graph *graph = pair("[[1, 2], [3, 4]]");
    const fg_query query = query_all(graph);
    fg_answer answer;
    context.allowance = 200;
    ck_assert(fg_infer_compiled(&context, graph, &query, &arena, &answer) == FG_DEFERRED);
    context.allowance = INFINITY;
    ck_assert(answers(graph));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, one_circuit_serves_any_data);
    tcase_add_test(tests, a_new_factor_makes_a_new_circuit);
    tcase_add_test(tests, a_what_if_that_underflows_is_right);
    tcase_add_test(tests, compiling_that_is_put_off_is_done_later);
}
