/* The junction tree against enumeration and closed forms, on every instruction set. */
#include <math.h>

#include "infer/solver.h"
#include "table_model.h"

START_TEST(small_networks_are_as_enumerated) {
    context.isa = _i;
    int solved = 0;
    int impossible = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        table_model *model = model_new(seed);
        for (size_t count = 1 + model_pick(model, 8); count > 0; count--) {
            model_add_variable(model, 1 + model_pick(model, 4), 1, 0.15);
        }
        for (size_t count = model_pick(model, 12); count > 0; count--) {
            model_add_random_factor(model, 4);
        }
        const fg_graph *graph = model_graph(model);
        fg_query query = query_everything(graph);
        const char *method = assert_as_enumerated(model, graph, &query);
        solved += method && strcmp(method, fg_junction_tree_solver.name) == 0;
        impossible += !method;
        assert_joint_states(model, graph, 1000, true);

        query.parts = false;
        query.beliefs += model_pick(model, query.belief_count);
        query.belief_count = model_pick(model, 2);
        assert_as_enumerated(model, graph, &query);
    }
    ck_assert(solved > 100 && impossible > 10);
}
END_TEST

/* Each factor joins some new variables to at most one that came before. */
START_TEST(forests_are_as_enumerated) {
    int peeled = 0;
    int passed_on = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        table_model *model = model_new(seed);
        while (model->variable_count < 6) {
            model_factor factor = {.entries = model_pick(model, 3), .rows = 1};
            if (model->variable_count > 0 && model_pick(model, 6) > 0) {
                factor.ports[factor.port_count++].variable =
                    model_pick(model, model->variable_count);
            }
            for (size_t count = model_pick(model, 3) + !factor.port_count; count > 0; count--) {
                factor.ports[factor.port_count++].variable =
                    model_add_variable(model, 1 + model_pick(model, 4), 1, 0.15);
            }
            model_add_factor(model, factor);
        }
        const fg_graph *graph = model_graph(model);
        const fg_query query = query_everything(graph);
        fg_answer answer;
        assert_joint_states(model, graph, 500, true);
        if (assert_as_enumerated(model, graph, &query)) {
            assert_ok(fg_infer(&context, graph, &query, &arena, &answer));
            ++*(strcmp(answer.report.reason, fg_forest_solver.reason) == 0 ? &peeled : &passed_on);
        }
    }
    ck_assert_msg(peeled > 80 && passed_on > 10, "%d and %d", peeled, passed_on);
}
END_TEST

/* All pairs are joined but the first few, which then send messages to a clique of several tiles. */
START_TEST(large_cliques_are_as_enumerated) {
    static const size_t states[] = {2, 2, 3, 2, 7, 2, 3, 5, 2, 17};
    context.isa = _i / 2;
    table_model *model = model_new(_i);
    model->spread = _i % 2 ? 400 : 2;
    model->zeros = 0.02;
    for (size_t v = 0; v < sizeof states / sizeof states[0]; v++) {
        model_add_variable(model, states[v], 1, 0);
        for (size_t other = 0; v > 1 && other < v; other++) {
            if (other > 0 || v % 2) {
                model_add_factor(model, (model_factor){.entries = model_pick(model, 2),
                                                       .rows = 1,
                                                       .port_count = 2,
                                                       .ports = {{v, 0}, {other, 0}}});
            }
        }
    }
    const fg_graph *graph = model_graph(model);
    const fg_query query = query_everything(graph);
    ck_assert_str_eq(assert_as_enumerated(model, graph, &query), fg_junction_tree_solver.name);
    assert_joint_states(model, graph, 5000, true);
}
END_TEST

/* Each row is a plate. The edges between rows favour agreement, two to one. */
static const fg_graph *grid(size_t height, size_t width, const char *across) {
    fg_builder factors = fg_build(&arena, height);
    for (size_t start = 0; start < height * width; start += width) {
        fg_push(&factors, json("{'type': 'potential', 'over': ['s[%zu:%zu]', 's[%zu:%zu]'], "
                               "'values': %s}",
                               start, start + width - 1, start + 1, start + width, across));
    }
    fg_push(&factors, json("{'type': 'potential', 'over': ['s[:-%zu]', 's[%zu:]'], "
                           "'values': [[2, 1], [1, 2]]}",
                           width, width));
    fg_builder edit = fg_build(&arena, 2);
    fg_put(&edit, "variables",
           json("[{'name': 's', 'type': 'discrete', 'states': 2, 'count': %zu}]", height * width));
    fg_put(&edit, "factors", fg_built_list(&factors));
    return edited(NULL, fg_built_record(&edit));
}

/* With nothing across, the columns are chains, though the tree is that of a grid. */
START_TEST(a_wide_strip_is_exact_on_any_number_of_threads) {
    const size_t height = 160; /* too many nodes for the search to keep a bit for each pair */
    const size_t width = 13;
    const fg_graph *graph =
        edited(grid(height, width, "[[1, 1], [1, 1]]"), json("{'data': {'s[0]': 0}}"));
    const fg_query query = query_all(graph);
    fg_answer shared;
    assert_ok(fg_infer(&context, graph, &query, &arena, &shared));
    const double log_z = (double)(width * (height - 1)) * log(3) + (double)(width - 1) * log(2);
    assert_close(1, &shared.log_z, &log_z, 1e-12);
    for (size_t i = 0; i < height * width; i++) {
        const size_t row = i / width;
        const double expected = 0.5 + (i % width ? 0 : 0.5 * pow(3, -(double)row));
        assert_close(1, &shared.beliefs[0].probs[2 * i], &expected, 1e-12);
    }

    fg_context alone = context;
    alone.pool = NULL;
    fg_answer answer;
    assert_ok(fg_infer(&alone, graph, &query, &arena, &answer));
    ck_assert(answer.log_z == shared.log_z);
    assert_close(2 * height * width, answer.beliefs[0].probs, shared.beliefs[0].probs, 0);
}
END_TEST

START_TEST(a_grid_that_is_too_wide_is_refused_after_little_work) {
    const size_t side = _i ? 256 : 45;
    const fg_graph *graph = grid(side, side, "[[2, 1], [1, 2]]");
    fg_query query = fg_query_default();
    query.method = FG_METHOD_EXACT;
    context.allowance = 1e8;
    fg_answer answer;
    assert_refused(fg_infer(&context, graph, &query, &arena, &answer), FG_TOO_EXPENSIVE,
                   "too wide");
}
END_TEST

/* Half the leaves make one state of the hub 3^10000 times the likelier, and half the other. */
START_TEST(opposed_evidence_at_a_hub_cancels) {
    const fg_graph *graph = edited(
        NULL,
        json("{'variables': [{'name': 'hub', 'type': 'discrete', 'states': 2},"
             "               {'name': 'leaf', 'type': 'discrete', 'states': 2, 'count': 20000}],"
             " 'factors': [{'type': 'prior', 'of': 'hub', 'probs': [0.3, 0.7]},"
             "  {'type': 'potential', 'over': ['hub', 'leaf[:10000]'], 'values': [[2, 1], [1, 0]]},"
             "  {'type': 'potential', 'over': ['hub', 'leaf[10000:]'], 'values': [[1, 0], [2, "
             "1]]}]}"));
    const fg_query query = query_all(graph);
    fg_answer answer;
    assert_ok(fg_infer(&context, graph, &query, &arena, &answer));
    assert_close(1, &answer.log_z, &(double){10000 * log(3)}, 1e-12);
    assert_close(2, answer.beliefs[0].probs, (double[]){0.3, 0.7}, 1e-9);
    assert_close(2, answer.beliefs[1].probs, (double[]){0.9, 0.1}, 1e-9);
}
END_TEST

START_TEST(logarithms_that_overflow_are_refused) {
    const fg_graph *graph = edited(
        NULL, json("{'variables': [{'name': 's', 'type': 'discrete', 'states': 2, 'count': %d}],"
                   " 'factors': [{'type': 'potential', 'over': ['s'], 'log_values': [1e308, 0]},"
                   "             {'type': 'potential', 'over': ['s'], 'log_values': [1e308, 1]}]}",
                   _i));
    const fg_query query = query_all(graph);
    fg_answer answer;
    assert_refused(fg_infer(&context, graph, &query, &arena, &answer), FG_INVALID, "log values");
}
END_TEST

START_TEST(running_out_of_memory_loses_nothing) {
    const fg_graph *graph = grid(10, 10, "[[2, 1], [1, 2]]");
    fg_query query = query_all(graph);
    query.goal = _i;
    query.draws = 100;
    assert_survives_any_budget(graph, query);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, running_out_of_memory_loses_nothing, FG_FIND_MARGINALS,
                        FG_FIND_DRAWS + 1);
    const int isa_count = (int)fg_isa_best() + 1;
    tcase_add_loop_test(tests, small_networks_are_as_enumerated, 0, isa_count);
    tcase_add_loop_test(tests, large_cliques_are_as_enumerated, 0, 2 * isa_count);
    tcase_add_test(tests, forests_are_as_enumerated);
    tcase_add_test(tests, a_wide_strip_is_exact_on_any_number_of_threads);
    tcase_add_loop_test(tests, a_grid_that_is_too_wide_is_refused_after_little_work, 0, 2);
    tcase_add_test(tests, opposed_evidence_at_a_hub_cancels);
    tcase_add_loop_test(tests, logarithms_that_overflow_are_refused, 1, 3);
}
