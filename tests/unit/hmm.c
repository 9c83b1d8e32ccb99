/* The chain kernel against enumeration and the junction tree, on every instruction set. */
#include <math.h>

#include "base/memory.h"
#include "infer/solver.h"
#include "table_model.h"

enum { STATE, INPUT };

static void add_piece(table_model *model, model_factor factor) {
    factor.each = model_pick(model, 3) == 0;
    if (model_pick(model, 3) == 0) {
        const model_port input = {INPUT, factor.ports[0].start};
        const size_t place =
            model_pick(model, factor.port_count + (factor.entries != PROBABILITIES));
        memmove(&factor.ports[place + 1], &factor.ports[place],
                (factor.port_count++ - place) * sizeof(model_port));
        factor.ports[place] = input;
    }
    model_add_factor(model, factor);
}

/* As one plate, as a few, or one by one. */
static void add_links(table_model *model, size_t length) {
    const size_t longest = (size_t[]){100 * length, length, 1}[model_pick(model, 3)];
    for (size_t step = 0, rows; step + 1 < length; step += rows) {
        rows = fg_min_size(1 + model_pick(model, longest), length - 1 - step);
        const size_t reversed = model_pick(model, 2);
        add_piece(model, (model_factor){
                             .entries = model_pick(model, 3),
                             .rows = rows,
                             .port_count = 2,
                             .ports = {{STATE, step + reversed}, {STATE, step + 1 - reversed}}});
    }
}

static void add_site(table_model *model, size_t length) {
    const bool whole = model_pick(model, 2);
    const size_t first = whole ? 0 : model_pick(model, length);
    model_factor site = {.entries = model_pick(model, 3),
                         .rows = whole ? length : 1 + model_pick(model, length - first),
                         .port_count = 1,
                         .ports = {{STATE, first}}};
    if (site.entries == PROBABILITIES) {
        const size_t leaf = model_add_variable(model, 2 + model_pick(model, 2), site.rows, 0.8);
        site.ports[site.port_count++] = (model_port){leaf, 0};
    }
    add_piece(model, site);
}

static table_model *random_chain(uint64_t seed, size_t states, size_t length) {
    table_model *model = model_new(seed);
    model->zeros *= length > 10 && states < 8 ? 0.02 : 1; /* or no long chain would be possible */
    model_add_variable(model, states, length, model_pick(model, 2) ? 0 : 1.5 / (double)length);
    model_add_variable(model, 2 + model_pick(model, 10), length, 1);
    if (model_pick(model, 5) > 0) {
        add_links(model, length);
    }
    for (size_t count = 1 + model_pick(model, 3); count > 0; count--) {
        add_site(model, length);
    }
    return model;
}

/* Everything; a stretch of the chain; or the free energy alone. */
static fg_query random_query(table_model *model, const fg_graph *graph) {
    fg_query query = query_everything(graph);
    if (model_pick(model, 2)) {
        const size_t length = model->variables[STATE].count;
        const size_t first = model_pick(model, length);
        const fg_value text =
            json("'v0[%zu:%zu]'", first, first + 1 + model_pick(model, length - first));
        fg_reference *stretch = FG_TAKE(&arena, fg_reference, 1);
        assert_ok(fg_reference_read(&context, graph, &text, &arena, stretch));
        query.beliefs = stretch;
        query.belief_count = model_pick(model, 4) > 0;
        query.parts = false;
    }
    return query;
}

static bool is_fused(const char *method) {
    return method && strcmp(method, fg_hmm_solver.name) == 0;
}

START_TEST(short_chains_are_as_enumerated) {
    context.isa = _i;
    int fused = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        table_model *model = random_chain(seed, 1 + seed % 5, 2 + seed / 5 % 4);
        const fg_graph *graph = model_graph(model);
        const fg_query query = random_query(model, graph);
        fused += is_fused(assert_as_enumerated(model, graph, &query));
        assert_joint_states(model, graph, 1000, true);
    }
    ck_assert_int_gt(fused, 120);
}
END_TEST

static fg_status analyse_and_run(const fg_component *component, const void *plan, fg_arena *scratch,
                                 fg_outcome *outcome) {
    (void)plan;
    fg_analysis analysis;
    FG_TRY(fg_junction_tree_solver.analyse(component, &analysis));
    const fg_status status =
        fg_junction_tree_solver.run(component, analysis.plan, scratch, outcome);
    fg_release(analysis.plan);
    return status;
}

static const fg_solver *always_junction_tree(const fg_component *component) {
    static const fg_solver general_path = {
        .name = "general", .reason = "", .method = FG_METHOD_EXACT, .run = analyse_and_run};
    (void)component;
    return &general_path;
}

/* Returns whether the chain's own solver answered. */
static bool agrees_with_the_junction_tree(const fg_graph *graph, const fg_query *query) {
    fg_answer expected;
    fg_answer answer;
    const fg_status status = fg_infer_with(
        &context, graph, query, &(fg_chooser){always_junction_tree, NULL}, &arena, &expected);
    ck_assert_int_eq(fg_infer(&context, graph, query, &arena, &answer), status);
    if (status == FG_OK) {
        assert_same_answer(query, &answer, &expected);
    }
    return status == FG_OK && is_fused(answer.report.method);
}

START_TEST(long_chains_agree_with_the_junction_tree) {
    static const size_t states[] = {2, 3, 4, 5, 8, 9, 12, 17, 26, 35, 41, 50, 64, 70};
    context.isa = _i;
    int fused = 0;
    for (uint64_t seed = 0; seed < 56; seed++) {
        const size_t count = states[seed % 2 ? seed / 2 % FG_LENGTH(states) : seed / 2 % 5];
        table_model *model =
            random_chain(seed, count, count > 12 ? 20 + seed * 100 / count : 240 + 8 * seed);
        const fg_graph *graph = model_graph(model);
        const fg_query query = random_query(model, graph);
        if (agrees_with_the_junction_tree(graph, &query)) {
            fused++;
            assert_joint_states(model, graph, 100, false);
        }
    }
    ck_assert_int_gt(fused, 36);
}
END_TEST

/* One matrix all along. The likelier that it makes staying put, the longer the halos have to be,
 * until none will do. */
START_TEST(chains_in_segments_agree_with_the_junction_tree) {
    context.isa = _i;
    int fused = 0;
    for (uint64_t seed = 0; seed < 14; seed++) {
        table_model *model = model_new(seed + 14 * (uint64_t)_i);
        const size_t states = 2 + seed % 7;
        const size_t length = 4096 + (seed % 3 ? model_pick(model, 1500) : 0);
        model->spread = (double[]){0.1, 1, 1, 20}[model_pick(model, 4)];
        model->zeros = 0;
        model_add_variable(model, states, length, model_pick(model, 2) ? 0 : 0.001);
        model_add_variable(model, 3, length, 1);
        model_add_factor(model,
                         (model_factor){.entries = LOG_WEIGHTS,
                                        .rows = length - 1,
                                        .port_count = 2,
                                        .ports = {{STATE, seed % 2}, {STATE, 1 - seed % 2}}});
        const double stay = (double[]){0, 0, 4, 12}[model_pick(model, 4)];
        for (size_t i = 0; i < states; i++) {
            model->factors[0].numbers[i * (states + 1)] += stay;
        }
        add_site(model, length);
        add_site(model, length);
        const fg_graph *graph = model_graph(model);
        const fg_query query = random_query(model, graph);
        fused += agrees_with_the_junction_tree(graph, &query);
    }
    ck_assert_int_gt(fused, 10);
}
END_TEST

/* The state never changes. State 1 falls past the range of a double near each end, so that neither
 * sweep could hold it in probabilities, and then wins in the middle. Long enough for threads. */
START_TEST(a_state_that_underflows_from_both_ends_can_still_win) {
    context.isa = _i;
    const fg_graph *graph = edited(
        NULL, json("{'variables': [{'name': 's', 'type': 'discrete', 'states': 2, 'count': 60000}],"
                   " 'factors': [{'type': 'potential', 'over': ['s[:-1]', 's[1:]'], 'values': [[1, "
                   "0], [0, 1]]},"
                   "  {'type': 'potential', 'over': ['s[:1000]'], 'log_values': [0, -1]},"
                   "  {'type': 'potential', 'over': ['s[-1000:]'], 'log_values': [0, -1]},"
                   "  {'type': 'potential', 'over': ['s[29000:31001]'], 'log_values': [-1, 0]}]}"));
    const fg_query query = query_all(graph);
    fg_answer answer;
    assert_ok(fg_infer(&context, graph, &query, &arena, &answer));
    ck_assert(is_fused(answer.report.method));
    assert_close(1, &answer.log_z, &(double){-2000 + log1p(exp(-1))}, 1e-12);
    for (size_t step = 0; step < 60000; step++) {
        assert_close(1, &answer.beliefs[0].probs[2 * step], &(double){1 / (1 + M_E)}, 1e-10);
    }
}
END_TEST

START_TEST(a_forbidden_transition_is_named) {
    const int step = (int[]){5, 255, 511, 767, 998}[_i];
    const fg_graph *graph = edited(
        NULL,
        json("{'variables': [{'name': 's', 'type': 'discrete', 'states': 2, 'count': 1000}],"
             " 'factors': [{'name': 'move', 'type': 'table', 'of': 's[1:]', 'given': 's[:-1]',"
             "              'probs': [[0.5, 0.5], [0, 1]]}],"
             " 'data': {'s[%d:%d]': [1, 0]}}",
             step, step + 2));
    const fg_query query = query_all(graph);
    fg_answer answer;
    assert_refused(fg_infer(&context, graph, &query, &arena, &answer), FG_IMPOSSIBLE_DATA,
                   fg_arena_printf(&arena, "\"move\" (row %d)", step));
}
END_TEST

START_TEST(running_out_of_memory_loses_nothing) {
    table_model *model = model_new(0);
    model->zeros = 0;
    model_add_variable(model, 5, 600, 0);
    model_add_variable(model, 3, 600, 1);
    add_links(model, 600);
    add_site(model, 600);
    const fg_graph *graph = model_graph(model);
    assert_survives_any_budget(graph, query_everything(graph));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, running_out_of_memory_loses_nothing);
    const int isa_count = (int)fg_isa_best() + 1;
    tcase_add_loop_test(tests, short_chains_are_as_enumerated, 0, isa_count);
    tcase_add_loop_test(tests, long_chains_agree_with_the_junction_tree, 0, isa_count);
    tcase_add_loop_test(tests, chains_in_segments_agree_with_the_junction_tree, 0, isa_count);
    tcase_add_loop_test(tests, a_state_that_underflows_from_both_ends_can_still_win, 0, isa_count);
    tcase_add_loop_test(tests, a_forbidden_transition_is_named, 0, 5);
}
