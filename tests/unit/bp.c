/* Discrete belief propagation: trees against enumeration on every schedule, hubs against closed
 * forms, and the message store. */
#include <math.h>

#include "band_model.h"
#include "factord/messages.h"

enum { SCHEDULES = FG_SCHEDULE_RESIDUAL + 1 };

static fg_query by_messages(fg_query query, fg_schedule schedule) {
    query.method = FG_METHOD_BP;
    query.sweeps.schedule = schedule;
    query.sweeps.tolerance = 0;
    return query;
}

/* Each factor joins one old variable to some new ones, or to none. */
static table_model *random_tree(uint64_t seed) {
    table_model *model = model_new(seed);
    const size_t count = 1 + model_pick(model, 9);
    const bool star = seed % 5 == 0;
    model_add_variable(model, 2 + model_pick(model, 2), 1, 0);
    for (size_t factors = 0; factors < 20; factors++) {
        model_factor factor = {.entries = model_pick(model, 3), .rows = 1, .port_count = 1};
        factor.ports[0].variable = star ? 0 : model_pick(model, model->variable_count);
        for (size_t added = model_pick(model, 4); added > 0 && model->variable_count < count;
             added--) {
            factor.ports[factor.port_count++].variable =
                model_add_variable(model, 1 + model_pick(model, 3), 1, 0.15);
        }
        if (factor.port_count > 1 || model_pick(model, 3) == 0) {
            model_add_factor(model, factor);
        }
    }
    return model;
}

START_TEST(trees_are_as_enumerated) {
    context.isa = _i % (fg_isa_best() + 1);
    int solved = 0;
    int impossible = 0;
    for (uint64_t seed = 0; seed < 150; seed++) {
        const table_model *model = random_tree(seed);
        const fg_graph *graph = model_graph(model);
        const fg_query query = by_messages(query_everything(graph), _i);
        const char *method = assert_as_enumerated(model, graph, &query);
        solved += method && strcmp(method, "bp") == 0;
        impossible += !method;
    }
    ck_assert(solved > 75 && impossible > 5);
}
END_TEST

/* With k leaves of likelihood (1, 2) and k of (2, 1), the hub keeps its prior, and every leaf's
 * cavity is a product that no double could hold. */
START_TEST(a_hub_costs_its_degree) {
    const fg_graph *graph =
        edited(NULL, json("{'variables': [{'name': 'hub', 'type': 'discrete', 'states': 2},"
                          "  {'name': 'leaf', 'type': 'discrete', 'states': 2, 'count': 20002}],"
                          " 'factors': [{'type': 'potential', 'over': ['hub'], 'values': [1, 3]},"
                          "  {'type': 'potential', 'over': ['hub', 'leaf[:10001]'],"
                          "   'values': [[0.5, 0.5], [0.5, 1.5]]},"
                          "  {'type': 'potential', 'over': ['hub', 'leaf[10001:]'],"
                          "   'values': [[0.5, 1.5], [0.5, 0.5]]}]}"));
    fg_query query = by_messages(query_all(graph), _i);
    query.sweeps.tolerance = 1e-9;
    fg_answer answer;
    assert_ok(fg_infer(&context, graph, &query, &arena, &answer));
    ck_assert(answer.report.exact);
    ck_assert_double_eq_tol(answer.log_z, log(4) + 10001 * log(2), 1e-6);
    assert_close(2, answer.beliefs[0].probs, (double[]){0.25, 0.75}, 1e-9);
    assert_close(2, answer.beliefs[1].probs, (double[]){0.3125, 0.6875}, 1e-9);
}
END_TEST

START_TEST(steps_add_up_to_a_run) {
    const fg_graph *band = model_graph(model_band(1, 150, 3, 2));
    const fg_graph *graph = _i ? band : off_the_vector_path(band);
    fg_query query = by_messages(query_all(band), FG_SCHEDULE_FLOODING);
    query.sweeps.damping = 0.25;
    query.sweeps.max_sweeps = 1;
    const fg_messages *store = NULL;
    fg_answer stepped;
    for (int step = 0; step < 3; step++) {
        const fg_messages *next;
        assert_ok(fg_messages_step(&context, graph, store, &query, &arena, &stepped, &next));
        fg_messages_release(store);
        store = next;
    }
    fg_answer read;
    query.sweeps.max_sweeps = 0;
    assert_ok(fg_messages_step(&context, graph, store, &query, &arena, &read, NULL));
    fg_messages_release(store);
    fg_answer whole;
    query.sweeps.max_sweeps = 3;
    assert_ok(fg_infer(&context, graph, &query, &arena, &whole));
    assert_same_answer(&query, &stepped, &whole);
    assert_same_answer(&query, &read, &whole);
}
END_TEST

START_TEST(adjoints_follow_from_the_vector_path) {
    const fg_graph *graph = model_graph(model_band(2, 150, 3, 2));
    fg_query query = by_messages(query_everything(graph), FG_SCHEDULE_FLOODING);
    query.sweeps.max_sweeps = 4;
    fg_answer vectors;
    fg_answer general;
    assert_ok(fg_infer(&context, graph, &query, &arena, &vectors));
    assert_ok(fg_infer(&context, off_the_vector_path(graph), &query, &arena, &general));
    assert_same_answer(&query, &vectors, &general);
}
END_TEST

/* Three messages a step, of two numbers each, and a few records for the whole. */
START_TEST(a_store_holds_little_but_its_messages) {
    enum { STEPS = 20000 };
    const fg_graph *graph = edited(
        NULL, json("{'variables': [{'name': 'x', 'type': 'real', 'count': %d}],"
                   " 'factors': [{'type': 'gaussian', 'of': 'x[1:]', 'mean': 'x[:-1]', 'cov': 1},"
                   "  {'type': 'gaussian', 'of': 'x', 'mean': 3, 'cov': 2}]}",
                   STEPS));
    const fg_query query = fg_query_default();
    fg_context own;
    fg_context_init(&own);
    own.budget = fg_budget_new(150 * STEPS);
    fg_answer answer;
    const fg_messages *store;
    ck_assert(fg_messages_step(&own, graph, NULL, &query, &arena, &answer, &store) == FG_OK);
    ck_assert(answer.report.exact);
    ck_assert_uint_lt(fg_budget_used(own.budget), 3 * 2 * sizeof(double) * STEPS + 300000);
    fg_messages_release(store);
    fg_budget_free(own.budget);
}
END_TEST

START_TEST(a_store_is_restored_unless_its_messages_are_missing) {
    const fg_graph *graph = model_graph(model_band(3, 150, 3, 2));
    fg_query query = by_messages(query_all(graph), FG_SCHEDULE_FLOODING);
    query.sweeps.max_sweeps = 2;
    const fg_messages *store;
    fg_answer stepped;
    assert_ok(fg_messages_step(&context, graph, NULL, &query, &arena, &stepped, &store));
    const fg_value borrowed = fg_messages_save(store, &arena);
    const fg_value saved = fg_value_copy(&arena, &borrowed);
    fg_messages_release(store);

    fg_answer read;
    query.sweeps.max_sweeps = 0;
    assert_ok(fg_messages_restore(&context, &saved, &store));
    assert_ok(fg_messages_step(&context, graph, store, &query, &arena, &read, NULL));
    fg_messages_release(store);
    assert_same_answer(&query, &read, &stepped);

    fg_builder damaged = fg_build(&arena, 2);
    fg_put(&damaged, "strands", *fg_field(&saved, "strands"));
    fg_put(&damaged, "parts", json("[{'numbers': [0.5, 0.5]}]"));
    const fg_value record = fg_built_record(&damaged);
    ck_assert(fg_messages_restore(&context, &record, &store) == FG_INVALID);
}
END_TEST

static bool refuse(void *user) {
    (void)user;
    return false;
}

START_TEST(a_run_can_be_stopped) {
    const fg_graph *band = model_graph(model_band(1, 150, 8, 20));
    const fg_graph *graph = _i ? band : off_the_vector_path(band);
    const fg_query query = by_messages(query_all(band), FG_SCHEDULE_FLOODING);
    fg_answer answer;
    context.deadline = fg_clock();
    assert_ok(fg_infer(&context, graph, &query, &arena, &answer));
    ck_assert(answer.report.sweeps == 1 && !answer.report.converged);

    context.deadline = INFINITY;
    context.monitor.carry_on = refuse;
    const fg_messages *store = NULL;
    ck_assert(fg_messages_step(&context, graph, NULL, &query, &arena, &answer, &store) ==
              FG_CANCELLED);
    ck_assert_ptr_null(store);
}
END_TEST

static const char *const SHAPED =
    "{'inferencer': {'model': {'inputs': ['loops', 'straightness'], 'outputs': ['emphasis', "
    "'damping'],"
    " 'variables': [{'name': 'loops', 'type': 'real'}, {'name': 'straightness', 'type': 'real'},"
    "  {'name': 'emphasis', 'type': 'real'}, {'name': 'damping', 'type': 'real'}],"
    " 'factors': [{'type': 'gaussian', 'of': 'emphasis', 'mean': {'formula': 'exp(loops)'}, 'cov': "
    "0},"
    "  {'type': 'gaussian', 'of': 'damping', 'mean': {'formula': 'straightness / 9'}, 'cov': "
    "0}]}}}";

/* The budget rises until the step fits, so that its allocations fail in turn. */
START_TEST(a_step_without_memory_fails_and_leaks_nothing) {
    const fg_graph *band = model_graph(model_band(1, 150, 3, 2));
    const fg_graph *graphs[] = {band, off_the_vector_path(band), edited(band, json("%s", SHAPED))};
    fg_query query = by_messages(query_all(band), FG_SCHEDULE_FLOODING);
    query.sweeps.max_sweeps = 2;
    fg_status status = FG_OVERLOADED;
    int failures = -1;
    for (size_t bytes = 1000; status != FG_OK; bytes += bytes / 40, failures++) {
        fg_context poor;
        fg_context_init(&poor);
        poor.budget = fg_budget_new(bytes);
        fg_arena results;
        fg_arena_init(&results, &poor);
        fg_answer answer;
        const fg_messages *store = NULL;
        status = fg_messages_step(&poor, graphs[_i], NULL, &query, &results, &answer, &store);
        ck_assert(status == FG_OK || status == FG_OVERLOADED || status == FG_TOO_EXPENSIVE);
        fg_messages_release(store);
        fg_arena_free(&results);
        ck_assert_uint_eq(fg_budget_used(poor.budget), 0);
        fg_budget_free(poor.budget);
    }
    ck_assert_int_gt(failures, 100);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, trees_are_as_enumerated, 0, SCHEDULES);
    tcase_add_loop_test(tests, a_hub_costs_its_degree, 0, SCHEDULES);

    tcase_add_loop_test(tests, steps_add_up_to_a_run, 0, 2);
    tcase_add_test(tests, adjoints_follow_from_the_vector_path);
    tcase_add_test(tests, a_store_holds_little_but_its_messages);
    tcase_add_test(tests, a_store_is_restored_unless_its_messages_are_missing);
    tcase_add_loop_test(tests, a_run_can_be_stopped, 0, 2);
    tcase_add_loop_test(tests, a_step_without_memory_fails_and_leaks_nothing, 0, 3);
}
