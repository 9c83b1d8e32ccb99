#include "store/database.h"

#include <assert.h>

enum { BUSY_MILLISECONDS = 5000 }; /* a backup takes a lock for a moment as it starts and ends */

fg_status db_expect(database *db, bool holds, const char *damage) {
    return holds ? FG_OK : FG_FAIL(db->error, FG_STORAGE, "it is damaged: %s", damage);
}

static fg_status check(database *db, int result) {
    switch (result) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
        return FG_OK;
    case SQLITE_NOMEM:
        return FG_FAIL(db->error, FG_OVERLOADED, "the system is out of memory; try again");
    case SQLITE_FULL:
        return FG_FAIL(db->error, FG_STORAGE, "the disk is full; free some space and try again");
    case SQLITE_BUSY:
        return FG_FAIL(db->error, FG_STORAGE, "another program has locked the database; close it");
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return db_expect(db, false, sqlite3_errmsg(db->connection));
    default:
        return FG_FAIL(db->error, FG_STORAGE, "%s; check the data folder's disk and permissions",
                       sqlite3_errmsg(db->connection));
    }
}

fg_status db_open(database *db, const char *path, int flags, const char *vfs, fg_error *error) {
    *db = (database){.error = error};
    FG_TRY(check(db, sqlite3_open_v2(path, &db->connection, flags | SQLITE_OPEN_NOMUTEX, vfs)));
    return check(db, sqlite3_busy_timeout(db->connection, BUSY_MILLISECONDS));
}

void db_close(database *db) {
    for (size_t i = 0; i < DB_MAX_STATEMENTS; i++) {
        sqlite3_finalize(db->prepared[i].statement);
    }
    sqlite3_close(db->connection);
    *db = (database){0};
}

fg_status db_script(database *db, const char *sql) {
    return check(db, sqlite3_exec(db->connection, sql, NULL, NULL, NULL));
}

static fg_status prepare(database *db, const char *sql, sqlite3_stmt **statement) {
    size_t i = 0;
    while (db->prepared[i].sql && db->prepared[i].sql != sql) {
        i++;
        assert(i < DB_MAX_STATEMENTS);
    }
    if (!db->prepared[i].sql) {
        FG_TRY(check(db, sqlite3_prepare_v3(db->connection, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                            &db->prepared[i].statement, NULL)));
        db->prepared[i].sql = sql;
    }
    *statement = db->prepared[i].statement;
    return FG_OK;
}

static int bind(sqlite3_stmt *statement, int index, const db_parameter *parameter) {
    switch (parameter->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, index, parameter->integer);
    case SQLITE_TEXT:
        return sqlite3_bind_text(statement, index, parameter->bytes, -1, SQLITE_STATIC);
    case SQLITE_BLOB:
        return sqlite3_bind_blob64(statement, index, parameter->bytes,
                                   (sqlite3_uint64)parameter->integer, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

static fg_status step_through(database *db, sqlite3_stmt *statement, const db_parameter *parameters,
                              db_visitor *visit, void *user) {
    for (int i = 0; parameters && i < sqlite3_bind_parameter_count(statement); i++) {
        FG_TRY(check(db, bind(statement, i + 1, &parameters[i])));
    }
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
        FG_TRY(visit ? visit(user, statement) : FG_OK);
    }
    return check(db, result);
}

fg_status db_each(database *db, const char *sql, const db_parameter *parameters, db_visitor *visit,
                  void *user) {
    sqlite3_stmt *statement = NULL;
    FG_TRY(prepare(db, sql, &statement));
    const fg_status status = step_through(db, statement, parameters, visit, user);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement); /* which borrow, and outlast a reset */
    return status;
}

fg_status db_run(database *db, const char *sql, const db_parameter *parameters) {
    return db_each(db, sql, parameters, NULL, NULL);
}

static fg_status read_integers(void *columns, sqlite3_stmt *row) {
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        ((int64_t *)columns)[i] = sqlite3_column_int64(row, i);
    }
    return FG_OK;
}

fg_status db_integers(database *db, const char *sql, const db_parameter *parameters,
                      int64_t *columns) {
    return db_each(db, sql, parameters, read_integers, columns);
}

/* SQLite gives NULL both for NULL and for want of memory. */
static fg_status check_column(database *db, const void *bytes) {
    return check(db, bytes ? SQLITE_OK : sqlite3_errcode(db->connection));
}

fg_status db_column_text(database *db, sqlite3_stmt *row, int column, const char **text) {
    *text = (const char *)sqlite3_column_text(row, column);
    return check_column(db, *text);
}

fg_status db_column_blob(database *db, sqlite3_stmt *row, int column, const char **bytes,
                         size_t *length) {
    *bytes = sqlite3_column_blob(row, column);
    FG_TRY(check_column(db, *bytes));
    *length = (size_t)sqlite3_column_bytes(row, column);
    return FG_OK;
}
