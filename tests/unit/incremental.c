/* What an edit of a graph with loops costs, and what happens when it is cut short.
 * tests/http/test_incremental.py has what it answers. */
#include <math.h>
#include <pthread.h>

#include "base/memory.h"
#include "factord/live.h"
#include "support.h"

enum { LOOP = 70 }; /* a loop reaches back past any checkpoint's window */

/* Each has an array x, and edges that measure how far x[of] lies along a line from x[given]. */
static const struct {
    bool of_poses;
    const char *noise;
    double error; /* of a measurement, at most */
} kinds[] = {
    {false, "'cov': 0.01", 0.1},
    {false, "'cov': 1e-14", 0.01},
    {true, "'cov': [0.01, 0.01, 1e-6]", 0.1},
    {true, "'cov': [0.01, 0.01, 1e-6], 'robust': 'huber'", 0.3},
};
enum { KINDS = FG_LENGTH(kinds) };

static const char *place(int kind, double along) {
    return kinds[kind].of_poses ? fg_arena_printf(&arena, "[%g, 0, 0]", along)
                                : fg_arena_printf(&arena, "%g", along);
}

static fg_value edge(int kind, size_t given, size_t of) {
    const double span = (double)(of - given) + kinds[kind].error * sin((double)of);
    return json(
        "{'name': 'e%zu-%zu', 'type': '%s', %s, 'given': 'x[%zu]', 'of': 'x[%zu]', 'mean': %s}",
        given, of, kinds[kind].of_poses ? "between" : "gaussian", kinds[kind].noise, given, of,
        place(kind, span));
}

/* Elements first to end, each with a named edge from the one before, and some with a loop. */
static fg_value growth(int kind, size_t first, size_t end) {
    fg_builder factors = {.arena = &arena};
    for (size_t of = first; of < end; of++) {
        fg_push(&factors, edge(kind, of - 1, of));
        if (of >= LOOP && of % (LOOP / 2) == 0) {
            fg_push(&factors, edge(kind, of - LOOP, of));
        }
    }
    fg_builder edit = fg_build(&arena, 2);
    fg_put(&edit, "append", json("{'count': {'x': %zu}}", end));
    fg_put(&edit, "factors", fg_built_list(&factors));
    return fg_built_record(&edit);
}

typedef struct {
    double log_z, mean, variance;
    bool is_incremental;
} summary;

static fg_status ask(fg_context *within, const fg_graph *before, const fg_graph *graph,
                     summary *found) {
    const fg_reference newest = {
        .single = true, .count = 1, .start = (int32_t)fg_variable_at(graph, 0)->count - 1};
    fg_query query = fg_query_default();
    query.beliefs = &newest;
    query.belief_count = 1;
    fg_arena results;
    fg_arena_init(&results, within);
    fg_answer answer;
    double log_evidence;
    const fg_status status =
        fg_infer_appended(within, before, graph, &query, &results, &answer, &log_evidence);
    if (status == FG_OK) {
        *found = (summary){answer.log_z, *answer.beliefs->mean, *answer.beliefs->cov,
                           strstr(answer.report.reason, "grown by edits") != NULL};
    }
    fg_arena_free(&results);
    return status;
}

/* Keeps nothing. */
static fg_status try_edit(fg_context *within, const fg_graph *graph, fg_value edit,
                          summary *found) {
    const fg_graph *longer;
    FG_TRY(fg_graph_edit(within, graph, &edit, 0, &longer));
    const fg_status status = ask(within, graph, longer, found);
    fg_graph_release(longer);
    return status;
}

static const fg_graph *extended(const fg_graph *graph, fg_value edit, summary *found) {
    const fg_graph *longer = edited(graph, edit);
    assert_ok(ask(&context, graph, longer, found));
    return longer;
}

/* One that has not been inferred yet. */
static const fg_graph *started(int kind, size_t count) {
    const fg_graph *origin = edited(
        NULL, json("{'variables': [{'name': 'x', 'type': '%s', 'count': 1}], 'data': {'x[0]': %s}}",
                   kinds[kind].of_poses ? "pose2" : "real", place(kind, 0)));
    return edited(origin, growth(kind, 1, count));
}

/* One whose next edits are solved incrementally. */
static const fg_graph *warmed(int kind, size_t count) {
    summary found;
    const fg_graph *graph = started(kind, count - LOOP);
    for (size_t end = count - LOOP / 2; end <= count; end += LOOP / 2) {
        graph = extended(graph, growth(kind, end - LOOP / 2, end), &found);
    }
    ck_assert(found.is_incremental);
    return graph;
}

static double work_of_edits(int kind, size_t count) {
    const double allowance = 1e15;
    const fg_graph *graph = warmed(kind, count);
    for (size_t end = count + 1; end <= count + 2 * (size_t)LOOP; end++) {
        summary found;
        context.allowance = end <= count + LOOP ? allowance : context.allowance;
        graph = extended(graph, growth(kind, end - 1, end), &found);
        ck_assert(found.is_incremental);
    }
    return allowance - context.allowance;
}

START_TEST(the_work_of_an_edit_does_not_follow_the_size) {
    ck_assert_double_lt(work_of_edits(_i, 40 * LOOP), 1.5 * work_of_edits(_i, 8 * LOOP));
}

static double work_at_a_hub(size_t count) {
    const double allowance = 1e15;
    const fg_graph *graph =
        edited(NULL, json("{'variables': [{'name': 'x', 'type': 'real', 'count': %zu},"
                          "               {'name': 'hub', 'type': 'real'}],"
                          " 'factors': [{'type': 'gaussian', 'of': 'x', 'given': 'hub', 'cov': 1},"
                          "             {'type': 'prior', 'of': 'x', 'mean': 1, 'cov': 1},"
                          "             {'type': 'loss', 'of': 'hub', 'target': 0}]}",
                          count));
    for (size_t end = count + 1; end <= count + 2 * (size_t)LOOP; end++) {
        summary found;
        context.allowance = end == count + 4 ? allowance : context.allowance;
        graph = extended(graph, json("{'append': {'count': {'x': %zu}}}", end), &found);
        ck_assert_double_eq_tol(found.variance, 0.5 + 0.5 / (double)end, 1e-12);
    }
    return allowance - context.allowance;
}

START_TEST(nor_does_it_follow_the_neighbours_of_a_hub) {
    ck_assert_double_lt(work_at_a_hub(20000), 1.5 * work_at_a_hub(1000));
}

static void assert_same(summary got, summary expected, double tolerance) {
    assert_close(3, (double[]){got.log_z, got.mean, got.variance},
                 (double[]){expected.log_z, expected.mean, expected.variance}, tolerance);
}

/* An edit that closes a loop, with a little more room at each try. A tree that does not fit gives
 * way to a batch solve, which may. */
START_TEST(any_allocation_may_fail) {
    const int kind = _i % KINDS;
    const bool builds = _i >= KINDS;
    const fg_graph *graph = (builds ? started : warmed)(kind, 3 * LOOP);
    const fg_value edit = growth(kind, 3 * LOOP, 3 * LOOP + 1);
    summary expected, found = {0};
    assert_ok(try_edit(&context, graph, edit, &expected));
    for (size_t bytes = 0; !found.is_incremental && bytes < 4000000; bytes += 256 + bytes / 24) {
        fg_context small;
        fg_context_init(&small);
        small.budget = fg_budget_new(bytes);
        const fg_status status = try_edit(&small, graph, edit, &found);
        ck_assert_msg(status == FG_OK || status == FG_OVERLOADED || status == FG_TOO_EXPENSIVE,
                      "%s", small.error.detail);
        assert_same(status == FG_OK ? found : expected, expected, 1e-3);
        ck_assert_uint_eq(fg_budget_used(small.budget), 0);
        fg_budget_free(small.budget);
    }
    ck_assert(found.is_incremental);
}

START_TEST(an_edit_may_be_stopped_anywhere_and_leaves_no_trace) {
    const fg_graph *graph = warmed(_i, 3 * LOOP);
    const fg_value edit = growth(_i, 3 * LOOP, 3 * LOOP + 1);
    summary expected, found;
    assert_ok(try_edit(&context, graph, edit, &expected));
    fg_status status = FG_DEFERRED;
    for (size_t work = 0; status == FG_DEFERRED; work += 500 + work / 32) {
        context.allowance = (double)work;
        status = try_edit(&context, graph, edit, &found);
    }
    assert_ok(status);
    assert_same(found, expected, 0);
}

typedef struct {
    const fg_graph *before, *graph;
    fg_value edit;
    summary shared, own;
    fg_status status;
} reader;

static void *read_and_branch(void *user) {
    reader *self = user;
    fg_context own;
    fg_context_init(&own);
    own.budget = context.budget;
    self->status = ask(&own, self->before, self->graph, &self->shared);
    self->status =
        self->status == FG_OK ? try_edit(&own, self->graph, self->edit, &self->own) : self->status;
    return NULL;
}

START_TEST(threads_may_infer_and_edit_one_revision_at_once) {
    enum { THREADS = 4 };
    const fg_graph *before = warmed(_i, 3 * LOOP);
    const reader job = {before, edited(before, growth(_i, 3 * LOOP, 4 * LOOP)),
                        .edit = growth(_i, 4 * LOOP, 4 * LOOP + 1)};
    reader readers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        readers[i] = job;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, read_and_branch, &readers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
        ck_assert_int_eq(readers[i].status, FG_OK);
        ck_assert(readers[i].own.is_incremental);
        assert_same(readers[i].shared, readers[0].shared, 0);
        assert_same(readers[i].own, readers[0].own, 0);
    }
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_work_of_an_edit_does_not_follow_the_size, 0, KINDS);
    tcase_add_test(tests, nor_does_it_follow_the_neighbours_of_a_hub);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, 2 * KINDS);
    tcase_add_loop_test(tests, an_edit_may_be_stopped_anywhere_and_leaves_no_trace, 0, KINDS);
    tcase_add_loop_test(tests, threads_may_infer_and_edit_one_revision_at_once, 0, KINDS);
}
