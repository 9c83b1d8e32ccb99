#include "store/history.h"

#include <string.h>

#include "base/memory.h"

/* Enough to tell who deleted a graph, without keeping much of every name ever used. */
enum { KEPT_AFTER_DELETION = 10 };

/* Old changes are deleted once in so many revisions, since that dirties a page of its own. Until
 * then, reads pass over them. */
enum { TRIMMED_AT_ONCE = 32 };

/* Of a change, after its revision. */
static const char *const fields[] = {"time", "actor", "action", "detail"};

fg_status history_record(store *journal, const store_write *write) {
    const int64_t revision = (int64_t)write->revision;
    const int64_t kept = write->change == STORE_DELETE ? KEPT_AFTER_DELETION : STORE_HISTORY_KEPT;
    if (write->change == STORE_DELETE ||
        write->revision / TRIMMED_AT_ONCE != write->base / TRIMMED_AT_ONCE) {
        FG_TRY(db_run(&journal->db, "DELETE FROM history WHERE name = ? AND revision <= ?",
                      DB_WITH(db_text(write->name), db_integer(revision - kept))));
    }
    return db_run(&journal->db,
                  "INSERT INTO history (name, revision, time, actor, action, detail)"
                  " VALUES (?, ?, ?, ?, ?, ?)",
                  DB_WITH(db_text(write->name), db_integer(revision), db_integer(journal->now),
                          db_text(write->actor), db_text(write->action), db_text(write->detail)));
}

static fg_status adopt_change(database *db, const char *name, const fg_value *change) {
    size_t revision = 0;
    const char *texts[FG_LENGTH(fields)] = {0};
    FG_TRY(fg_read_count(db->error, change, "revision", 1, INT64_MAX, &revision));
    for (size_t i = 0; i < FG_LENGTH(fields); i++) {
        FG_TRY(fg_read_text(db->error, change, fields[i], &texts[i]));
    }
    return db_run(db,
                  "REPLACE INTO history (name, revision, time, actor, action, detail) VALUES"
                  " (?, ?, round((julianday(?) - julianday('1970-01-01')) * 86400000), ?, ?, ?)",
                  DB_WITH(db_text(name), db_integer((int64_t)revision), db_text(texts[0]),
                          db_text(texts[1]), db_text(texts[2]), db_text(texts[3])));
}

fg_status history_adopt(store *journal, const char *name, const fg_value *changes) {
    for (size_t i = 0; i < fg_length(changes); i++) {
        const fg_value change = fg_item(changes, i);
        FG_TRY(adopt_change(&journal->db, name, &change));
    }
    return FG_OK;
}

typedef struct {
    database *db;
    fg_builder changes;
} listing;

static fg_status list_change(void *user, sqlite3_stmt *row) {
    listing *list = user;
    fg_arena *arena = list->changes.arena;
    fg_builder change = fg_build(arena, 1 + FG_LENGTH(fields));
    fg_put(&change, "revision", fg_number(sqlite3_column_double(row, 0)));
    for (size_t i = 0; i < FG_LENGTH(fields); i++) {
        const char *text = NULL;
        FG_TRY(db_column_text(list->db, row, 1 + (int)i, &text));
        fg_put(&change, fields[i],
               text ? fg_text(fg_arena_text(arena, text, strlen(text))) : fg_null());
    }
    fg_push(&list->changes, fg_built_record(&change));
    return arena->status;
}

static fg_status run_read(store *journal, store_call *call) {
    store_read *read = (store_read *)call;
    const uint64_t before = read->before ? fg_min_size(read->before, INT64_MAX) : INT64_MAX;
    const size_t limit = fg_min_size(read->limit, STORE_HISTORY_KEPT);
    listing list = {&journal->db, fg_build(read->arena, 0)};
    const fg_status status =
        db_each(&journal->db,
                "SELECT revision, strftime('%Y-%m-%dT%H:%M:%fZ', time / 1000.0, 'unixepoch'),"
                " actor, action, detail FROM history"
                " WHERE name = ?1 AND revision < ?2"
                " AND revision > (SELECT max(revision) FROM history WHERE name = ?1) - ?3"
                " ORDER BY revision DESC LIMIT ?4",
                DB_WITH(db_text(read->subject), db_integer((int64_t)before),
                        db_integer(STORE_HISTORY_KEPT), db_integer((int64_t)limit)),
                list_change, &list);
    read->answer = fg_built_list(&list.changes);
    return journal_arena_outcome(journal, read->arena, status);
}

void store_read_history(store *journal, store_read *read) {
    journal_call(journal, run_read, &read->call);
}
