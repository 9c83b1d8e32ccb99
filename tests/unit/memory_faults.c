/* Each job is run again and again, with one allocation failing, one later each time, until a run
 * meets no fault. A run must fail cleanly or give the right result, leave its input and the plan
 * cache fit for use, and give back all its memory. */
#include <sqlite3.h>
#include <string.h>

#include "base/memory.h"
#include "factord/formats.h"
#include "factord/learn.h"
#include "factord/messages.h"
#include "factord/open.h"
#include "graph/revision.h"
#include "ledger.h"
#include "scarcity.h"
#include "support.h"
#include "wire/json.h"
#include "wire/write.h"

typedef struct {
    fg_value edit;
    const fg_graph *graph; /* what the edit builds */
    fg_query query;
} model;

/* The result borrows from the arena and the model. */
typedef fg_status job(fg_context *run, const model *given, fg_arena *pieces, fg_value *result);

static fg_status export_and_release(fg_context *run, const fg_graph *graph, fg_arena *pieces,
                                    fg_value *result) {
    const fg_status status = fg_graph_export(run, graph, pieces, result);
    if (status == FG_OK) {
        *result = fg_value_copy(pieces, result);
    }
    fg_graph_release(graph);
    return status == FG_OK ? pieces->status : status;
}

static fg_status build(fg_context *run, const model *given, fg_arena *pieces, fg_value *result) {
    const fg_graph *graph = NULL;
    FG_TRY(fg_graph_edit(run, NULL, &given->edit, 0, &graph));
    return export_and_release(run, graph, pieces, result);
}

/* Takes a factor and all the data out, and puts everything back, in one edit. */
static fg_status rebuild(fg_context *run, const model *given, fg_arena *pieces, fg_value *result) {
    fg_value whole;
    FG_TRY(fg_graph_export(run, given->graph, pieces, &whole));
    fg_builder edit = fg_build(pieces, whole.length + 2);
    for (size_t i = 0; i < whole.length; i++) {
        fg_put(&edit, whole.keys[i], whole.items[i]);
    }
    fg_put(&edit, "remove",
           fg_text(fg_factor_at(given->graph, fg_factor_count(given->graph) - 1)->name));
    fg_put(&edit, "release", fg_text("y"));
    FG_TRY(pieces->status);
    const fg_value document = fg_built_record(&edit);
    const fg_graph *graph = NULL;
    fg_builder names = fg_build(pieces, 0);
    FG_TRY(fg_graph_edit_naming(run, given->graph, &document, FG_EDIT_REPLACE, &names, &graph));
    return export_and_release(run, graph, pieces, result);
}

static fg_status find_given(void *user, fg_context *run, const char *name, const fg_graph **graph) {
    (void)run;
    (void)name;
    *graph = fg_graph_retain(user);
    return FG_OK;
}

/* The edit is here a model, in which every name stands for the graph. */
static fg_status compose(fg_context *run, const model *given, fg_arena *pieces, fg_value *result) {
    const fg_graph *graph = NULL;
    FG_TRY(
        fg_model_build(run, &given->edit, &(fg_library){find_given, (void *)given->graph}, &graph));
    return export_and_release(run, graph, pieces, result);
}

static fg_status split(fg_context *run, const model *given, fg_arena *pieces, fg_value *result) {
    const fg_graph *graph = NULL;
    FG_TRY(
        fg_model_build(run, &given->edit, &(fg_library){find_given, (void *)given->graph}, &graph));
    fg_query query = fg_query_default();
    query.parts = true;
    fg_answer answer;
    const fg_part_share *shares = NULL;
    size_t count = 0;
    fg_status status = fg_infer(run, graph, &query, pieces, &answer);
    if (status == FG_OK) {
        status = fg_free_energy_by_part(run, graph, &answer, pieces, &shares, &count);
    }
    *result = fg_number(status == FG_OK ? shares[count - 1].free_energy : 0);
    fg_graph_release(graph);
    return status;
}

static fg_status change(fg_context *run, const model *given, fg_arena *pieces, fg_value *result) {
    const fg_graph *graph = NULL;
    FG_TRY(fg_graph_edit(run, given->graph, &given->edit, 0, &graph));
    return export_and_release(run, graph, pieces, result);
}

static fg_status describe(fg_context *run, const model *given, fg_arena *pieces, fg_value *result) {
    return fg_graph_describe(run, given->graph, pieces, result);
}

static fg_status infer(fg_context *run, const model *given, fg_arena *pieces, fg_value *result) {
    fg_query query = given->query;
    query.parts = query.gradient = true;
    fg_answer answer;
    FG_TRY(fg_infer(run, given->graph, &query, pieces, &answer));
    *result = fg_number(answer.free_energy);
    return FG_OK;
}

static fg_status sample(fg_context *run, const model *given, fg_arena *pieces, fg_value *result) {
    fg_answer answer;
    FG_TRY(fg_infer(run, given->graph, &given->query, pieces, &answer));
    if (strcmp(answer.report.method, "switching_gibbs") != 0) { /* an assertion would allocate */
        ck_abort_msg("%s took the model", answer.report.method);
    }
    *result = fg_number(*answer.beliefs->mean);
    return FG_OK;
}

static fg_status what_if(fg_context *run, const model *given, fg_arena *pieces, fg_value *result) {
    const fg_value one = fg_number(1);
    const fg_value data = {
        .kind = FG_RECORD, .length = 1, .items = &one, .keys = (const char *[]){"y[1]"}};
    fg_answer answer;
    *result = fg_number(0);
    return fg_what_if(run, given->graph, &data, &given->query, pieces, &answer, &result->number);
}

static fg_status sweep(fg_context *run, const model *given, fg_arena *pieces, fg_value *result) {
    fg_query query = given->query;
    query.sweeps.max_sweeps = 2;
    fg_answer answer;
    const fg_messages *messages = NULL;
    FG_TRY(fg_messages_step(run, given->graph, NULL, &query, pieces, &answer, &messages));
    const fg_message_filter all = {.to = FG_TO_EITHER, .limit = 4};
    const fg_status status = fg_messages_export(run, given->graph, messages, &all, pieces, result);
    fg_messages_release(messages);
    return status;
}

static fg_status train(fg_context *run, const model *given, fg_arena *pieces, fg_value *result) {
    const fg_train_options options = fg_optimise_default();
    fg_training training;
    FG_TRY(fg_train(run, given->graph, &options, pieces, &training));
    *result = training.parameters;
    return FG_OK;
}

static fg_status transmit(fg_context *run, const model *given, fg_arena *pieces, fg_value *result) {
    wire_body body;
    FG_TRY(wire_write_binary(run, &given->edit, pieces, &body));
    const char *bytes = wire_join(pieces, &body);
    FG_TRY(pieces->status);
    FG_TRY(wire_parse_binary(run, bytes, body.length, body.json_length, pieces, result));
    FG_TRY(wire_write_json(run, result, pieces, &body));
    bytes = wire_join(pieces, &body);
    FG_TRY(pieces->status);
    return wire_parse_json(run, bytes, body.length, pieces, result);
}

static void check_result(job *work, fg_context *run, const model *given, long fault,
                         const fg_value *expected) {
    fg_arena pieces;
    fg_arena_init(&pieces, run);
    fg_value result;
    fail_allocation(fault);
    const fg_status status = work(run, given, &pieces, &result);
    const long left = mend_memory();
    if (status == FG_OK) {
        ck_assert_msg(fg_value_equal(&result, expected), "fault %ld changed the result", fault);
    } else {
        ck_assert_msg(status == FG_OVERLOADED && fault > 0 && left == 0, "fault %ld: %s", fault,
                      run->error.detail);
    }
    fg_arena_free(&pieces);
}

static void fail_each_allocation(job *work, const model *given) {
    fg_context run = context;
    run.pool = NULL;
    run.cache = fg_cache_new(1 << 20);
    fg_value expected;
    fail_allocation(INT32_MAX);
    ck_assert_msg(work(&run, given, &arena, &expected) == FG_OK, "%s", run.error.detail);
    const long allocations = INT32_MAX - mend_memory();
    ck_assert_int_gt(allocations, 3);
    fg_cache_free(run.cache);

    const size_t held = fg_budget_used(context.budget);
    for (long fault = 1; fault <= allocations; fault++) {
        run.cache = fg_cache_new(1 << 20);
        check_result(work, &run, given, fault, &expected);
        check_result(work, &run, given, 0, &expected);
        fg_cache_free(run.cache);
        ck_assert_msg(fg_budget_used(context.budget) == held, "fault %ld leaked", fault);
    }
}

#define TEN "0.5, 1, 4, 4, 1, 0, -1, 2, 3, 2"
#define READINGS "[" TEN "," TEN "," TEN "," TEN "]"

/* Each has a parameter, and data on an array "y". */
static const char *const models[] = {
    /* A discrete loop. */
    "{'variables': [{'name': 'a', 'type': 'discrete', 'states': ['no', 'yes']},"
    "  {'name': 'y', 'type': 'discrete', 'states': 2, 'count': 3},"
    "  {'name': 'b', 'type': 'discrete', 'states': 2, 'count': 3},"
    "  {'name': 'p', 'type': 'simplex', 'shape': [2]}],"
    " 'factors': [{'type': 'optimiser', 'of': 'p'}, {'type': 'prior', 'of': 'a', 'probs': 'p'},"
    "  {'type': 'potential', 'over': ['b', 'b[1,2,0]'], 'values': [[2, 1], [1, 3]]},"
    "  {'type': 'table', 'of': 'y', 'given': ['a', 'b'],"
    "   'probs': [[[0.1, 0.9], [0.3, 0.7]], [[0.6, 0.4], [0.8, 0.2]]]}],"
    " 'data': {'y': [0, null, 1], 'a': {'likelihood': [1, 2]}}}",

    /* A hidden Markov model. */
    "{'variables': [{'name': 'z', 'type': 'discrete', 'states': 2, 'count': 40},"
    "  {'name': 'y', 'type': 'real', 'count': 40}, {'name': 'm', 'type': 'real', 'shape': [2]}],"
    " 'factors': [{'type': 'optimiser', 'of': 'm', 'init': [0, 2]},"
    "  {'type': 'prior', 'of': 'z[0]', 'probs': [0.5, 0.5]},"
    "  {'type': 'table', 'of': 'z[1:]', 'given': 'z[:-1]', 'probs': [[0.9, 0.1], [0.2, 0.8]]},"
    "  {'type': 'gaussian', 'of': 'y', 'switch': 'z', 'mean': {'by_state': 'm'}, 'cov': 1}],"
    " 'data': {'y': " READINGS "}}",

    /* A Gaussian chain. */
    "{'variables': [{'name': 'x', 'type': 'real', 'count': 40, 'shape': [2]},"
    "  {'name': 'y', 'type': 'real', 'count': 40}, {'name': 'q', 'type': 'positive'}],"
    " 'factors': [{'type': 'optimiser', 'of': 'q'},"
    "  {'type': 'prior', 'of': 'x[0]', 'mean': 0, 'cov': 9},"
    "  {'type': 'gaussian', 'of': 'x[1:]', 'given': 'x[:-1]', 'A': [[1, 1], [0, 1]], 'cov': 'q'},"
    "  {'type': 'gaussian', 'of': 'y', 'given': 'x', 'A': [[1, 0]], 'cov': 2}],"
    " 'data': {'y': " READINGS "}}",

    /* A Gaussian loop, with a hard constraint, a relay and a loss. */
    "{'variables': [{'name': 'x', 'type': 'real', 'count': 3}, {'name': 'w', 'type': 'real'},"
    "  {'name': 'y', 'type': 'real', 'count': 3}, {'name': 'r', 'type': 'positive'}],"
    " 'factors': [{'type': 'optimiser', 'of': 'r', 'rule': 'momentum', 'rate': 0.01},"
    "  {'type': 'relay', 'over': ['w', 'x[0]']}, {'type': 'prior', 'of': 'x', 'mean': 0, 'cov': 4},"
    "  {'type': 'constraint', 'over': ['x[0]', 'x[1]', 'x[2]'], 'A': [1, 1, -1]},"
    "  {'type': 'loss', 'of': 'w', 'target': 1, 'function': 'squared'},"
    "  {'type': 'gaussian', 'of': 'y', 'given': ['x', 'x[1,2,0]'], 'A': [1, -1],"
    "   'mean': {'each': [1, 2, 3]}, 'cov': 'r'}],"
    " 'data': {'y': [2, null, 4]}}",
};

static job *const jobs[] = {transmit, build, rebuild, describe, infer, what_if, sweep, train};

START_TEST(the_engine_and_the_wire_survive) {
    model given = {.edit = json("%s", models[(size_t)_i / FG_LENGTH(jobs)])};
    given.graph = edited(NULL, given.edit);
    given.query = query_all(given.graph);
    fail_each_allocation(jobs[(size_t)_i % FG_LENGTH(jobs)], &given);
}

/* With too many switches to go through. */
START_TEST(a_level_that_jumps_survives) {
    model given = {
        .edit = json("{'variables': [{'name': 'x', 'type': 'real', 'count': 8}, {'name': 'r', "
                     "'type': 'positive'},"
                     "  {'name': 'y', 'type': 'real', 'count': 8},"
                     "  {'name': 's', 'type': 'discrete', 'states': 8, 'count': 7}],"
                     " 'factors': [{'type': 'optimiser', 'of': 'r', 'init': 1},"
                     "  {'type': 'prior', 'of': 's', 'probs': [0.9, 0.1, 0, 0, 0, 0, 0, 0]},"
                     "  {'type': 'gaussian', 'of': 'x[1:]', 'given': 'x[:-1]', 'switch': 's',"
                     "   'cov': {'by_state': [0, 9, 1, 1, 1, 1, 1, 1]}},"
                     "  {'type': 'gaussian', 'of': 'y', 'given': 'x', 'cov': 'r'}],"
                     " 'data': {'y': [0, 1, 0, 1, 5, 6, null, 6]}}")};
    given.graph = edited(NULL, given.edit);
    given.query = query_all(given.graph);
    fail_each_allocation(infer, &given);
}

START_TEST(sampled_switches_survive) {
    model given = {
        .edit =
            json("{'variables': [{'name': 'x', 'type': 'real', 'shape': [6]},"
                 "  {'name': 'y', 'type': 'real', 'count': 20},"
                 "  {'name': 's', 'type': 'discrete', 'states': 2, 'count': 20}],"
                 " 'factors': [{'type': 'prior', 'of': 'x', 'cov': 4},"
                 "  {'type': 'prior', 'of': 's', 'probs': [0.9, 0.1]},"
                 "  {'type': 'gaussian', 'of': 'y', 'given': 'x', 'A': [[1, 1, 1, 1, 1, 1]],"
                 "   'switch': 's', 'cov': {'by_state': [1, 9]}}],"
                 " 'data': {'y': [0, 1, 0, 1, 5, 0, 1, 0, 0, 1, 2, 0, 1, 0, 0, 1, 0, 1, 0, 2]}}")};
    given.graph = edited(NULL, given.edit);
    given.query = query_all(given.graph);
    given.query.sweeps.max_sweeps = 1;
    fail_each_allocation(sample, &given);
}

START_TEST(open_models_survive) {
    static const char *const parts[] = {
        "{'variables': [{'name': 'u', 'type': 'real'}, {'name': 'v', 'type': 'real'}, {'name': "
        "'q', 'type': 'positive'}],"
        " 'factors': [{'type': 'gaussian', 'of': 'v', 'mean': {'formula': '2 * u'}, 'cov': 'q'},"
        "  {'type': 'optimiser', 'of': 'q', 'init': 2}], 'inputs': ['u'], 'outputs': ['v']}",
        "{'variables': [{'name': 'u', 'type': 'discrete', 'states': 2}, {'name': 'v', 'type': "
        "'discrete', 'states': 2}],"
        " 'factors': [{'type': 'table', 'of': 'v', 'given': 'u', 'probs': {'each': [[[0.9, 0.1], "
        "[0.3, 0.7]]]}}],"
        " 'inputs': ['u'], 'outputs': ['v']}",
    };
    model given = {.graph = edited(NULL, json("%s", parts[_i])),
                   .edit =
                       json("{'compose': [{'part': 'g', 'name': 'a'}, {'repeat': 'g', 'times': 3}, "
                            "{'repeat': {'repeat': 'g', 'times': 2}, 'times': 2},"
                            " {'marginalise': 'g'}, {'reveal': {'permute': 'g', 'inputs': ['u']}, "
                            "'variables': ['u']}]}")};
    fail_each_allocation(compose, &given);

    given.edit =
        json("{'variables': {'name': 'w', 'type': 'real', 'count': 3}, 'factors': {'type': "
             "'prior', 'of': {'var': 'w', 'index': [2, 0]}, 'cov': 1}, 'remove': '%s',"
             " 'inputs': [], 'remove_variables': 'u'}",
             fg_factor_at(given.graph, 0)->name);
    fail_each_allocation(change, &given);

    given.edit = json(
        "{'compose': [{'part': {'tensor': ['g', 'g']}, 'name': 'a'}, {'tensor': ['g', 'g']}]}");
    fail_each_allocation(split, &given);
}
END_TEST

static const fg_format *format;

static fg_status convert(fg_context *run, const model *given, fg_arena *pieces, fg_value *result) {
    fg_file file;
    fg_imported imported;
    FG_TRY(fg_export(run, format->name, given->graph, pieces, &file));
    FG_TRY(fg_import(run, format->name, file, pieces, &imported));
    *result = imported.edit;
    return FG_OK;
}

START_TEST(file_formats_survive) {
    const model given = {
        .graph = edited(NULL, json("{'variables': [{'name': 'a', 'type': 'discrete', 'states': 2},"
                                   "  {'name': 'b', 'type': 'discrete', 'states': ['no', 'yes']}],"
                                   " 'factors': [{'type': 'table', 'of': 'a', 'probs': [0.5, 0.5]},"
                                   "  {'type': 'table', 'of': 'b', 'given': 'a',"
                                   "   'probs': [[0.25, 0.75], [1, 0]]}]}"))};
    int tried = 0;
    for (format = fg_formats; format->name; format++) {
        fg_file file;
        if (format->read_model &&
            fg_export(&context, format->name, given.graph, &arena, &file) == FG_OK) {
            fail_each_allocation(convert, &given);
            tried++;
        }
    }
    ck_assert_int_ge(tried, 2);
}

static void start_store(ledger *book) {
    ledger_start(book);
    const fg_value first = ledger_model(3);
    assert_ok(ledger_write(book, ledger_create(book, 0, &first)));
    assert_ok(ledger_write(book, ledger_fork(book, 1, &book->expected[0])));
}

static void finish_store(ledger *book) {
    ledger_reopen(book, book->folder);
    ledger_finish(book);
    ck_assert_int_eq(sqlite3_memory_used(), 0);
}

START_TEST(opening_a_store_survives) {
    ledger book;
    start_store(&book);
    long fault = 1;
    for (bool met_fault = true; met_fault; fault++) {
        ledger_close(&book);
        fail_allocation(fault);
        const fg_status status = ledger_open(&book, book.folder);
        met_fault = mend_memory() == 0;
        ck_assert_msg(status == FG_OK || (met_fault && status == FG_OVERLOADED), "fault %ld: %s",
                      fault, context.error.detail);
    }
    ck_assert_int_gt(fault, 100);
    finish_store(&book);
}

START_TEST(writing_to_a_store_survives) {
    ledger book;
    start_store(&book);
    long fault = 1;
    for (bool met_fault = true; met_fault; fault++) {
        const fg_value edit = ledger_clamp(0, 3, (double)fault);
        assert_ok(ledger_write(&book, ledger_fork(&book, 1, &book.expected[0])));
        store_write write = ledger_edit(&book, 1, &edit);
        write.key = fg_arena_printf(&arena, "%ld", fault);
        write.reply = &edit;
        fail_allocation(fault);
        const fg_status status = ledger_write(&book, write);
        met_fault = mend_memory() == 0;
        ck_assert(status == FG_OK || (met_fault && status == FG_OVERLOADED));
        ledger_reopen(&book, book.folder);
        ck_assert_int_eq(ledger_reply(&book, write.key).kind, status ? FG_NULL : FG_RECORD);
    }
    ck_assert_int_gt(fault, 100);
    finish_store(&book);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, open_models_survive, 0, 2);
    hook_library_allocators();
    tcase_add_loop_test(tests, the_engine_and_the_wire_survive, 0,
                        FG_LENGTH(models) * FG_LENGTH(jobs));
    tcase_add_test(tests, a_level_that_jumps_survives);
    tcase_add_test(tests, sampled_switches_survive);
    tcase_add_test(tests, file_formats_survive);
    tcase_add_test(tests, opening_a_store_survives);
    tcase_add_test(tests, writing_to_a_store_survives);
}
