/* A connection to SQLite, with its errors in our terms. It belongs to one thread at a time.
 *
 * Each statement is prepared once and found again by the address of its text, so SQL must be a
 * literal. Parameters are given in order, with DB_WITH; NULL stands for none. */
#ifndef STORE_DATABASE_H
#define STORE_DATABASE_H

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "factord/error.h"

enum { DB_MAX_STATEMENTS = 48 };

typedef struct {
    sqlite3 *connection;
    fg_error *error; /* where failures are described; the user may point it elsewhere */
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[DB_MAX_STATEMENTS];
} database;

typedef struct {
    int type; /* SQLITE_INTEGER, and so on */
    int64_t integer;
    const char *bytes;
} db_parameter;

#define DB_WITH(...) ((const db_parameter[]){__VA_ARGS__})

static inline db_parameter db_integer(int64_t integer) {
    return (db_parameter){.type = SQLITE_INTEGER, .integer = integer};
}

/* Ids start at 1. The id 0 is stored as NULL, which reads back as 0. */
static inline db_parameter db_id(int64_t id) {
    return (db_parameter){.type = id ? SQLITE_INTEGER : SQLITE_NULL, .integer = id};
}

static inline db_parameter db_text(const char *text) {
    return (db_parameter){.type = text ? SQLITE_TEXT : SQLITE_NULL, .bytes = text};
}

static inline db_parameter db_blob(const char *bytes, size_t length) {
    return (db_parameter){.type = SQLITE_BLOB, .integer = (int64_t)length, .bytes = bytes};
}

/* Call db_close even if this fails. The flags and the file system, which may be NULL, are as
 * sqlite3_open_v2 takes them. */
fg_status db_open(database *db, const char *path, int flags, const char *vfs, fg_error *error);
void db_close(database *db);

/* Runs statements that are needed only once. */
fg_status db_script(database *db, const char *sql);

/* Shows each row to `visit`, which may run other statements, until that fails. */
typedef fg_status db_visitor(void *user, sqlite3_stmt *row);
fg_status db_each(database *db, const char *sql, const db_parameter *parameters, db_visitor *visit,
                  void *user);

fg_status db_run(database *db, const char *sql, const db_parameter *parameters);

/* Reads a row of integers, or leaves `columns` as they were if there is none. */
fg_status db_integers(database *db, const char *sql, const db_parameter *parameters,
                      int64_t *columns);

/* A column that is NULL gives NULL. The text lasts as long as the row. */
fg_status db_column_text(database *db, sqlite3_stmt *row, int column, const char **text);
fg_status db_column_blob(database *db, sqlite3_stmt *row, int column, const char **bytes,
                         size_t *length);

/* Fails as FG_STORAGE, saying that the store is damaged, unless `holds`. */
fg_status db_expect(database *db, bool holds, const char *damage);

#endif
