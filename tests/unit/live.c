/* What appending costs, in work and in memory. tests/http/test_append.py has what it answers. */
#include <math.h>

#include "base/memory.h"
#include "factord/live.h"
#include "support.h"

static const char *const sensors[] = {
    "{'name': 'sensor', 'type': 'gaussian', 'of': 'y', 'given': 'x', 'cov': {'each': [1]}}",
    "{'name': 'sensor', 'type': 'gaussian', 'of': 'y', 'given': ['x', 'bias'], 'cov': {'each': "
    "[1]}}",
};

typedef struct {
    const fg_graph *graph;
    size_t length, keep;
} stream;

static stream new_stream(int sensor, size_t keep) {
    const fg_graph *graph = edited(
        NULL,
        json("{'variables': [{'name': 'x', 'type': 'real', 'count': 1},"
             "               {'name': 'y', 'type': 'real', 'count': 1},"
             "               {'name': 'bias', 'type': 'real'}],"
             " 'factors': [{'type': 'prior', 'of': 'x[0]', 'mean': 0, 'cov': 1},"
             "             {'type': 'prior', 'of': 'bias', 'mean': 0, 'cov': 1},"
             "             {'type': 'gaussian', 'of': 'x[1:]', 'given': 'x[:-1]', 'cov': 1}, %s]}",
             sensors[sensor]));
    return (stream){fg_graph_retain(graph), 1, keep};
}

/* `count` readings of 1, each with a variance of 1. */
static fg_builder readings(const stream *self, size_t count) {
    double *ones = FG_TAKE(&arena, double, count);
    for (size_t i = 0; i < count; i++) {
        ones[i] = 1;
    }
    const size_t length = self->length + count;
    const fg_value append =
        json("{'count': {'x': %zu, 'y': %zu}, 'each': {'sensor': {'cov': 0}}}", length, length);
    const fg_value data = json("{'y[%zu:]': 0}", self->length);
    *(fg_value *)fg_field(fg_field(fg_field(&append, "each"), "sensor"), "cov") =
        *(fg_value *)data.items = fg_stack(&arena, ones, count, 0, NULL);
    fg_builder edit = fg_build(&arena, 4);
    fg_put(&edit, "append", append);
    fg_put(&edit, "data", data);
    return edit;
}

static fg_status edit_and_infer(const stream *self, const fg_builder *built, fg_arena *results,
                                const fg_graph **longer) {
    const fg_value edit = fg_built_record(built);
    const fg_value newest = fg_text("x[-1]");
    fg_reference reference;
    fg_query query = fg_query_default();
    query.beliefs = &reference;
    query.belief_count = 1;
    fg_answer answer;
    double log_evidence;
    FG_TRY(fg_graph_edit(&context, self->graph, &edit, 0, longer));
    FG_TRY(fg_reference_read(&context, *longer, &newest, results, &reference));
    FG_TRY(
        fg_infer_appended(&context, self->graph, *longer, &query, results, &answer, &log_evidence));
    ck_assert(isfinite(log_evidence));
    return FG_OK;
}

static fg_status fold(const stream *self, const fg_value *append, fg_arena *results,
                      const fg_graph **graph) {
    fg_builder built = {.arena = results};
    FG_TRY(fg_fold_plan(&context, *graph, fg_field(append, "count"), self->keep, &built));
    const fg_value edit = fg_built_record(&built);
    const fg_graph *shorter;
    FG_TRY(fg_graph_edit(&context, *graph, &edit, 0, &shorter));
    fg_graph_release(*graph);
    *graph = shorter;
    return FG_OK;
}

static fg_status apply(stream *self, size_t count, fg_builder edit) {
    const fg_graph *longer = NULL;
    fg_arena results;
    fg_arena_init(&results, &context);
    fg_status status = edit_and_infer(self, &edit, &results, &longer);
    if (status == FG_OK && self->keep > 0) {
        status = fold(self, &edit.items[0], &results, &longer);
    }
    fg_graph_release(status == FG_OK ? self->graph : longer);
    if (status == FG_OK) {
        *self = (stream){longer, self->length + count, self->keep};
    }
    fg_arena_free(&results);
    return status;
}

static fg_status append(stream *self, size_t count) {
    const fg_status status = apply(self, count, readings(self, count));
    fg_arena_free(&arena);
    return status;
}

static double work_of_appends(int sensor, size_t length) {
    const double allowance = 1e15;
    stream chain = new_stream(sensor, 0);
    assert_ok(append(&chain, length));
    assert_ok(append(&chain, 1));
    context.allowance = allowance;
    for (int i = 0; i < 200; i++) {
        assert_ok(append(&chain, 1));
    }
    fg_graph_release(chain.graph);
    return allowance - context.allowance;
}

START_TEST(the_work_of_an_append_does_not_follow_the_length) {
    ck_assert_double_lt(work_of_appends(_i, 30000), 1.1 * work_of_appends(_i, 1000));
}

/* Of a reading 200 steps back, in a chain that has grown by so many at a time. */
static double work_of_correction(size_t length, size_t stride) {
    const double allowance = 1e15;
    stream chain = new_stream(0, 0);
    while (chain.length < length) {
        assert_ok(append(&chain, stride));
    }
    fg_builder edit = fg_build(&arena, 1);
    fg_put(&edit, "data", json("{'y[-200]': 5}"));
    context.allowance = allowance;
    assert_ok(apply(&chain, 0, edit));
    fg_graph_release(chain.graph);
    return allowance - context.allowance;
}

START_TEST(nor_does_that_of_a_late_reading) {
    const double of_a_short_chain = work_of_correction(1000, 1000);
    ck_assert_double_lt(work_of_correction(100000, 100000), 2 * of_a_short_chain);
    ck_assert_double_lt(work_of_correction(10000, 50), 3 * of_a_short_chain);
}

static double work_of_looking_back(size_t length) {
    const double allowance = 1e15;
    stream chain = new_stream(0, 0);
    assert_ok(append(&chain, length));
    const fg_value older = fg_text("x[-200]");
    fg_reference reference;
    assert_ok(fg_reference_read(&context, chain.graph, &older, &arena, &reference));
    fg_query query = fg_query_default();
    query.beliefs = &reference;
    query.belief_count = 1;
    fg_answer answer;
    context.allowance = allowance;
    assert_ok(fg_infer(&context, chain.graph, &query, &arena, &answer));
    fg_graph_release(chain.graph);
    return allowance - context.allowance;
}

START_TEST(nor_that_of_a_belief_from_before_the_latest_checkpoint) {
    ck_assert_double_lt(work_of_looking_back(30000), 3 * work_of_looking_back(1000));
}

START_TEST(keep_holds_memory_flat) {
    fg_cache_free(context.cache);
    context.cache = NULL;
    stream chain = new_stream(_i, 300);
    size_t peaks[2] = {0};
    for (int i = 0; i < 1000; i++) {
        assert_ok(append(&chain, 10));
        peaks[i >= 200] = fg_max_size(peaks[i >= 200], fg_budget_used(context.budget));
    }
    ck_assert_uint_le(peaks[1], peaks[0] + peaks[0] / 10);
    fg_graph_release(chain.graph);
}

/* The append makes a checkpoint and a fold, with a little more room at each try. */
START_TEST(any_allocation_may_fail) {
    stream chain = new_stream(_i, 200);
    assert_ok(append(&chain, 190));
    const fg_builder edit = readings(&chain, 60);
    fg_budget *const whole = context.budget;
    fg_cache *const cache = context.cache;
    context.cache = NULL;
    fg_status status = FG_OVERLOADED;
    for (size_t bytes = 0; status != FG_OK; bytes += 512) {
        stream copy = {fg_graph_retain(chain.graph), chain.length, chain.keep};
        context.budget = fg_budget_new(bytes);
        status = apply(&copy, 60, edit);
        ck_assert_msg(status == FG_OK || status == FG_OVERLOADED || status == FG_TOO_EXPENSIVE,
                      "%s", context.error.detail);
        fg_graph_release(copy.graph);
        ck_assert_uint_eq(fg_budget_used(context.budget), 0);
        fg_budget_free(context.budget);
    }
    context.budget = whole;
    context.cache = cache;
    fg_graph_release(chain.graph);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_work_of_an_append_does_not_follow_the_length, 0, 2);
    tcase_add_test(tests, nor_does_that_of_a_late_reading);
    tcase_add_test(tests, nor_that_of_a_belief_from_before_the_latest_checkpoint);
    tcase_add_loop_test(tests, keep_holds_memory_flat, 0, 2);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, 2);
}
