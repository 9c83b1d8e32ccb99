#include "ledger.h"

#include <ftw.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

static const char *const names[LEDGER_NAMES] = {"0", "1", "2", "3"};

static void forget(store_graph graphs[LEDGER_NAMES]) {
    for (int i = 0; i < LEDGER_NAMES; i++) {
        fg_graph_release(graphs[i].graph);
        graphs[i] = (store_graph){.name = names[i]};
    }
}

static fg_status note_loaded(void *user, const store_graph *graph) {
    store_graph *slot = &((ledger *)user)->loaded[graph->name[0] - '0'];
    *slot = (store_graph){slot->name, graph->revision, fg_graph_retain(graph->graph),
                          .place = graph->place};
    return FG_OK;
}

void ledger_close(ledger *book) {
    store_close(book->journal);
    book->journal = NULL;
    forget(book->loaded);
}

fg_status ledger_open(ledger *book, const char *folder) {
    ledger_close(book);
    return store_open(&context, folder, note_loaded, book, &book->journal);
}

void ledger_start(ledger *book) {
    *book = (ledger){.folder = P_tmpdir "/factord-XXXXXX"};
    forget(book->expected);
    ck_assert_ptr_nonnull(mkdtemp(book->folder));
    assert_ok(ledger_open(book, book->folder));
}

static int remove_file(const char *path, const struct stat *file, int kind, struct FTW *walk) {
    (void)file;
    (void)kind;
    (void)walk;
    return remove(path);
}

void ledger_finish(ledger *book) {
    ledger_close(book);
    forget(book->expected);
    ck_assert_int_eq(nftw(book->folder, remove_file, 4, FTW_DEPTH | FTW_PHYS), 0);
}

static bool same_graph(const fg_graph *a, const fg_graph *b) {
    if (!a || !b) {
        return a == b;
    }
    fg_arena scratch;
    fg_arena_init(&scratch, &context);
    fg_value documents[2];
    assert_ok(fg_graph_export(&context, a, &scratch, &documents[0]));
    assert_ok(fg_graph_export(&context, b, &scratch, &documents[1]));
    const bool same = fg_value_equal(&documents[0], &documents[1]);
    fg_arena_free(&scratch);
    return same;
}

void ledger_reopen(ledger *book, const char *folder) {
    assert_ok(ledger_open(book, folder));
    for (int i = 0; i < LEDGER_NAMES; i++) {
        ck_assert_uint_eq(book->loaded[i].revision, book->expected[i].revision);
        ck_assert(same_graph(book->loaded[i].graph, book->expected[i].graph));
        book->expected[i].place = book->loaded[i].place;
    }
}

fg_value ledger_model(size_t count) {
    return json("{'variables': [{'name': 'x', 'type': 'real', 'count': %zu}],"
                " 'factors': [{'type': 'prior', 'of': 'x', 'mean': 0, 'cov': 1}]}",
                count);
}

fg_value ledger_clamp(size_t start, size_t count, double value) {
    double *values = FG_TAKE(&arena, double, count);
    for (size_t i = 0; i < count; i++) {
        values[i] = value + (double)i / 3;
    }
    fg_builder data = fg_build(&arena, 1);
    fg_put(&data, fg_arena_printf(&arena, "x[%zu:%zu]", start, start + count),
           fg_stack(&arena, values, count, 0, NULL));
    fg_builder edit = fg_build(&arena, 1);
    fg_put(&edit, "data", fg_built_record(&data));
    return fg_built_record(&edit);
}

static store_write next_write(const ledger *book, int name, store_change change) {
    const uint64_t base = book->expected[name].revision;
    return (store_write){.change = change, .name = names[name], .base = base, .revision = base + 1};
}

store_write ledger_create(const ledger *book, int name, const fg_value *model) {
    store_write write = next_write(book, name, STORE_CREATE);
    write.edit = model;
    assert_ok(fg_graph_edit(&context, NULL, model, 0, &write.graph));
    return write;
}

store_write ledger_edit(const ledger *book, int name, const fg_value *edit) {
    store_write write = next_write(book, name, STORE_EDIT);
    write.edit = edit;
    write.flags = FG_EDIT_REPLACE;
    assert_ok(fg_graph_edit(&context, book->expected[name].graph, edit, write.flags, &write.graph));
    return write;
}

store_write ledger_fork(const ledger *book, int name, const store_graph *source) {
    store_write write = next_write(book, name, STORE_FORK);
    write.graph = fg_graph_retain(source->graph);
    write.source = source->name;
    write.source_place = source->place;
    return write;
}

store_write ledger_delete(const ledger *book, int name) {
    return next_write(book, name, STORE_DELETE);
}

fg_status ledger_settle(ledger *book, const store_write *write) {
    if (write->call.error.status != FG_OK) {
        context.error = write->call.error;
        fg_graph_release(write->graph);
        return context.error.status;
    }
    store_graph *slot = &book->expected[write->name[0] - '0'];
    fg_graph_release(slot->graph);
    *slot = (store_graph){write->name, write->revision, write->graph, .place = write->place};
    return FG_OK;
}

fg_status ledger_write(ledger *book, store_write write) {
    store_submit(book->journal, &write);
    return ledger_settle(book, &write);
}

fg_value ledger_reply(const ledger *book, const char *key) {
    store_read read = {.subject = key, .arena = &arena};
    store_find_reply(book->journal, &read);
    ck_assert_int_eq(read.call.error.status, FG_OK);
    return read.answer;
}

int64_t ledger_query(const ledger *book, const char *sql) {
    sqlite3 *db = NULL;
    sqlite3_stmt *statement = NULL;
    sqlite3_open(fg_arena_printf(&arena, "%s/factord.db", book->folder), &db);
    sqlite3_busy_timeout(db, 60000);
    sqlite3_prepare_v2(db, sql, -1, &statement, NULL);
    const int result = sqlite3_step(statement);
    ck_assert_msg(result == SQLITE_ROW || result == SQLITE_DONE, "%s", sqlite3_errmsg(db));
    const int64_t answer = sqlite3_column_int64(statement, 0);
    sqlite3_finalize(statement);
    sqlite3_close(db);
    return answer;
}

void ledger_await(const ledger *book, const char *sql) {
    const double deadline = fg_clock() + 60;
    while (!ledger_query(book, sql)) {
        ck_assert_msg(fg_clock() < deadline, "never true: %s", sql);
        usleep(2000);
    }
}
