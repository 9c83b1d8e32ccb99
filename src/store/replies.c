/* Replies lie on two shelves, each bounded in bytes, so that a few large ones cannot push out the
 * keys of a great many small ones. A reply's position is the count of all the bytes that have been
 * put on its shelf, its own included. */
#include "store/replies.h"

#include <string.h>

enum {
    LARGE_REPLY = 16 << 10,
    ROW_BYTES = 64, /* with its two index entries, less the key */
};

static int64_t oldest_time(const store *journal) {
    return journal->now - (int64_t)STORE_REPLY_SECONDS * 1000;
}

/* Those past their time go two for each that is added, so that no write pays for many. */
static fg_status expire(store *journal, int64_t shelf, int64_t position) {
    enum { ROW, TIME, POSITION, COLUMNS };
    for (int dropped = 0;; dropped++) {
        int64_t oldest[COLUMNS] = {0};
        FG_TRY(db_integers(&journal->db,
                           "SELECT rowid, time, position FROM replies WHERE shelf = ?"
                           " ORDER BY position LIMIT 1",
                           DB_WITH(db_integer(shelf)), oldest));
        const bool stale = dropped < 2 && oldest[TIME] < oldest_time(journal);
        if (!oldest[ROW] || !(stale || position - oldest[POSITION] > STORE_REPLY_BYTES)) {
            return FG_OK;
        }
        FG_TRY(db_run(&journal->db, "DELETE FROM replies WHERE rowid = ?",
                      DB_WITH(db_id(oldest[ROW]))));
    }
}

fg_status replies_keep(store *journal, const char *key, const fg_value *reply) {
    stored_document document;
    FG_TRY(journal_write_document(journal, reply, &document));
    const int64_t shelf = document.size > LARGE_REPLY;
    int64_t position = 0;
    FG_TRY(db_integers(&journal->db, "SELECT max(position) FROM replies WHERE shelf = ?",
                       DB_WITH(db_integer(shelf)), &position));
    position += document.size + 2 * (int64_t)strlen(key) + ROW_BYTES;
    FG_TRY(expire(journal, shelf, position));
    key_filter_add(&journal->reply_keys, key);
    FG_TRY(db_run(&journal->db, "DELETE FROM replies WHERE key = ?", DB_WITH(db_text(key))));
    return db_run(&journal->db,
                  "INSERT INTO replies (key, time, shelf, position, " DOCUMENT_COLUMNS ")"
                  " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                  DB_WITH(db_text(key), db_integer(journal->now), db_integer(shelf),
                          db_integer(position), DOCUMENT_PARAMETERS(&document)));
}

fg_status replies_adopt(store *journal, const fg_value *list) {
    fg_error *error = journal->db.error;
    for (size_t i = 0; i < fg_length(list); i++) {
        const fg_value item = fg_item(list, i);
        const char *key = NULL;
        FG_TRY(fg_require(error, &item, "key"));
        FG_TRY(fg_require(error, &item, "reply"));
        FG_TRY(fg_read_text(error, &item, "key", &key));
        FG_TRY(replies_keep(journal, key, fg_field(&item, "reply")));
    }
    return FG_OK;
}

static fg_status note_key(void *user, sqlite3_stmt *row) {
    store *journal = user;
    const char *key = NULL;
    FG_TRY(db_column_text(&journal->db, row, 0, &key));
    key_filter_add(&journal->reply_keys, key);
    return FG_OK;
}

fg_status replies_load_keys(store *journal) {
    return db_each(&journal->db, "SELECT key FROM replies", NULL, note_key, journal);
}

bool store_may_have_reply(const store *journal, const char *key) {
    return key_filter_may_hold(&journal->reply_keys, key);
}

typedef struct {
    database *db;
    store_read *read;
    fg_builder list;
} search;

static fg_status read_reply(void *user, sqlite3_stmt *row) {
    const search *found = user;
    return document_read(found->db, row, 0, found->read->arena, &found->read->answer);
}

static fg_status run_find(store *journal, store_call *call) {
    search wanted = {.db = &journal->db, .read = (store_read *)call};
    wanted.read->answer = fg_null();
    const fg_status status = db_each(
        &journal->db, "SELECT " DOCUMENT_COLUMNS " FROM replies WHERE key = ? AND time >= ?",
        DB_WITH(db_text(wanted.read->subject), db_integer(oldest_time(journal))), read_reply,
        &wanted);
    return journal_arena_outcome(journal, wanted.read->arena, status);
}

void store_find_reply(store *journal, store_read *read) {
    journal_call(journal, run_find, &read->call);
}

static fg_status list_reply(void *user, sqlite3_stmt *row) {
    search *found = user;
    fg_arena *arena = found->read->arena;
    const char *key = NULL;
    fg_value reply;
    FG_TRY(document_read(found->db, row, 1, arena, &reply));
    FG_TRY(db_column_text(found->db, row, 0, &key));
    fg_builder item = fg_build(arena, 2);
    fg_put(&item, "key", fg_text(fg_arena_text(arena, key, strlen(key))));
    fg_put(&item, "reply", reply);
    fg_push(&found->list, fg_built_record(&item));
    return arena->status;
}

/* Texts compare by their bytes, so the keys that start alike are a range of the index. */
static fg_status run_list(store *journal, store_call *call) {
    store_read *read = (store_read *)call;
    search wanted = {&journal->db, read, fg_build(read->arena, 0)};
    const fg_status status = db_each(
        &journal->db,
        "SELECT key, " DOCUMENT_COLUMNS " FROM replies WHERE key >= ?1"
        " AND key < substr(?1, 1, length(?1) - 1) || char(unicode(substr(?1, -1)) + 1)"
        " AND time >= ?2 ORDER BY time",
        DB_WITH(db_text(read->subject), db_integer(oldest_time(journal))), list_reply, &wanted);
    read->answer = fg_built_list(&wanted.list);
    return journal_arena_outcome(journal, read->arena, status);
}

void store_list_replies(store *journal, store_read *read) {
    journal_call(journal, run_list, &read->call);
}
