/* The vector path of belief propagation against the general one, on every instruction set. It is
 * called by name, so that declining a graph fails the test. */
#include <math.h>

#include "band_model.h"
#include "base/memory.h"
#include "infer/bp/pairwise/solve.h"

static fg_status run_in_vectors(const fg_component *component, const void *plan, fg_arena *scratch,
                                fg_outcome *outcome) {
    (void)plan;
    (void)scratch;
    return fg_pairwise_solve(component, NULL, NULL, outcome);
}

static const fg_solver *choose_vectors(const fg_component *component) {
    static const fg_solver solver = {
        .name = "bp", .reason = "", .free_energy = "bethe", .run = run_in_vectors};
    (void)component;
    return &solver;
}

static fg_query flooding(const fg_graph *graph, size_t sweeps, double damping) {
    fg_query query = query_all(graph);
    query.method = FG_METHOD_BP;
    query.sweeps = (fg_sweep_options){FG_SCHEDULE_FLOODING, damping, 0, sweeps, NULL};
    return query;
}

static fg_status infer_in_vectors(const fg_graph *graph, const fg_query *query, fg_answer *answer) {
    return fg_infer_with(&context, graph, query, &(fg_chooser){choose_vectors, NULL}, &arena,
                         answer);
}

static void assert_same_on_both_paths(const table_model *model, size_t sweeps, double damping) {
    const fg_graph *graph = model_graph(model);
    const fg_query query = flooding(graph, sweeps, damping);
    fg_answer general;
    assert_ok(fg_infer(&context, off_the_vector_path(graph), &query, &arena, &general));
    for (int isa = 0; isa <= (int)fg_isa_best(); isa++) {
        context.isa = isa;
        fg_answer vectors;
        assert_ok(infer_in_vectors(graph, &query, &vectors));
        assert_same_answer(&query, &vectors, &general);
        ck_assert_double_eq_tol(vectors.report.residual, general.report.residual, 1e-9);
        ck_assert_uint_eq(vectors.report.sweeps, sweeps);
    }
}

static table_model *mild_model(uint64_t seed) {
    table_model *model = model_new(seed);
    model->spread = 3;
    model->zeros = 0;
    return model;
}

static void add_links(table_model *model, size_t rows, model_port a, model_port b) {
    model_add_factor(model, (model_factor){model_pick(model, 2), rows, true, 2, {a, b}, 0, NULL});
}

START_TEST(bands_have_any_number_of_states) {
    static const size_t states[] = {2, 3, 4, 5, 6, 7, 8, 13, 19};
    for (size_t i = 0; i < FG_LENGTH(states); i++) {
        assert_same_on_both_paths(model_band(i, 70 + i, states[i], _i ? 20 : 2), 4, _i ? 0.3 : 0);
    }
}
END_TEST

START_TEST(a_grid_may_list_its_links_node_by_node) {
    enum { WIDTH = 17, COUNT = 12 * WIDTH };
    table_model *model = mild_model(1);
    model_add_variable(model, 3, COUNT, 0);
    for (size_t node = 0; node + WIDTH < COUNT; node++) {
        add_links(model, 1, (model_port){0, node}, (model_port){0, node + 1});
        add_links(model, 1, (model_port){0, node + WIDTH}, (model_port){0, node});
    }
    assert_same_on_both_paths(model, 3, 0);
}
END_TEST

/* Some factors have a third port that is known, and some nodes have no links. */
START_TEST(random_graphs_may_mix_states) {
    enum { ARRAYS = 5, COUNT = 40 };
    table_model *model = mild_model(_i);
    for (size_t i = 0; i < ARRAYS; i++) {
        model_add_variable(model, _i ? 2 + model_pick(model, 10) : 2, COUNT, 0.05);
    }
    const model_port known = {model_add_variable(model, 3, 1, 1), 0};
    for (size_t i = 0; i < 300; i++) {
        model_factor factor = {.entries = model_pick(model, 2), .rows = 1};
        factor.port_count = i % 7 == 0 ? 3 : 2;
        for (int port = 0; port < factor.port_count; port++) {
            factor.ports[port] = (model_port){model_pick(model, ARRAYS), model_pick(model, COUNT)};
        }
        if (factor.port_count == 3) {
            factor.ports[i % 3] = known;
        }
        model_add_factor(model, factor);
    }
    assert_same_on_both_paths(model, 3, 0.2);
}
END_TEST

/* The product of a hub's messages is far below the least double. */
START_TEST(hubs_may_have_any_degree) {
    enum { LEAVES = 340 };
    table_model *model = mild_model(2);
    model_add_variable(model, 11, 2, 0);
    model_add_variable(model, 2, LEAVES, 0);
    for (size_t link = 0; link < 2 * LEAVES; link++) {
        add_links(model, 1, (model_port){0, link % 2}, (model_port){1, link / 2});
    }
    assert_same_on_both_paths(model, 2, 0);
}
END_TEST

/* A band lies in planes. A ladder between two arrays lies in rows, and is cut by distance. */
START_TEST(waves_of_sweeps_send_the_same_messages) {
    enum { RUNGS = 3001 };
    table_model *ladder = mild_model(3);
    for (size_t rail = 0; rail < 2; rail++) {
        model_add_variable(ladder, 3 + 2 * rail, RUNGS, 0);
        add_links(ladder, RUNGS - 1, (model_port){rail, 0}, (model_port){rail, 1});
    }
    add_links(ladder, RUNGS, (model_port){0, 0}, (model_port){1, 0});
    assert_same_on_both_paths(_i ? ladder : model_band(3, 12801, 2, 2), 11, _i ? 0.1 : 0);
}
END_TEST

START_TEST(threads_change_no_digit) {
    const fg_graph *graph = model_graph(model_band(4, 12801, 3, 2));
    const fg_query query = flooding(graph, 11, 0);
    fg_answer together;
    fg_answer alone;
    assert_ok(infer_in_vectors(graph, &query, &together));
    fg_pool *pool = context.pool;
    context.pool = NULL;
    assert_ok(infer_in_vectors(graph, &query, &alone));
    context.pool = pool;
    ck_assert(together.log_z == alone.log_z);
    ck_assert(fg_numbers_equal(3 * 12801, together.beliefs[0].probs, alone.beliefs[0].probs));
}
END_TEST

START_TEST(max_product_finds_the_same_assignment) {
    static const size_t states[] = {2, 5, 9};
    for (size_t i = 0; i < FG_LENGTH(states); i++) {
        const fg_graph *graph = model_graph(model_band(i, 90, states[i], 2));
        fg_query query = flooding(graph, 5, 0.25);
        query.goal = FG_FIND_BEST;
        fg_answer vectors;
        fg_answer general;
        assert_ok(infer_in_vectors(graph, &(fg_query){.sweeps = query.sweeps}, &vectors));
        const double summed = vectors.report.residual;
        assert_ok(fg_infer(&context, graph, &query, &arena, &vectors));
        assert_ok(fg_infer(&context, off_the_vector_path(graph), &query, &arena, &general));
        ck_assert_double_eq_tol(vectors.free_energy, general.free_energy, 1e-9);
        ck_assert_double_eq_tol(vectors.report.residual, general.report.residual, 1e-9);
        ck_assert(fabs(vectors.report.residual - summed) > 1e-6);
    }
}
END_TEST

START_TEST(messages_near_zero_are_left_to_the_general_path) {
    const fg_graph *graph = model_graph(model_band(5, 90, 3, 300));
    const fg_query query = flooding(graph, 4, 0);
    fg_answer answer;
    fg_answer general;
    ck_assert(infer_in_vectors(graph, &query, &answer) == FG_DECLINED);
    assert_ok(fg_infer(&context, graph, &query, &arena, &answer));
    assert_ok(fg_infer(&context, off_the_vector_path(graph), &query, &arena, &general));
    assert_same_answer(&query, &answer, &general);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, bands_have_any_number_of_states, 0, 2);
    tcase_add_test(tests, a_grid_may_list_its_links_node_by_node);
    tcase_add_loop_test(tests, random_graphs_may_mix_states, 0, 4);
    tcase_add_test(tests, hubs_may_have_any_degree);
    tcase_add_loop_test(tests, waves_of_sweeps_send_the_same_messages, 0, 2);
    tcase_add_test(tests, threads_change_no_digit);
    tcase_add_test(tests, max_product_finds_the_same_assignment);
    tcase_add_test(tests, messages_near_zero_are_left_to_the_general_path);
}
