#include "store/schema.h"

#include <inttypes.h>
#include <string.h>

#define APPLICATION_ID 0x66616364 /* "facd" */

/* Once a format is released, raise this with any change to the tables, to base/codec.h or to what
 * a stored document means. */
#define FORMAT_VERSION 1

#define QUOTE(text) #text
#define QUOTE_VALUE(macro) QUOTE(macro)

/* clang-format off */
static const char tables[] =
    "PRAGMA auto_vacuum = FULL;"
    "BEGIN;"
    "PRAGMA application_id = " QUOTE_VALUE(APPLICATION_ID) ";"
    "PRAGMA user_version = " QUOTE_VALUE(FORMAT_VERSION) ";"

    /* Every name ever used; `entry` is NULL once it is deleted. See graphs.c. */
    "CREATE TABLE graphs (name TEXT PRIMARY KEY, revision INTEGER NOT NULL, entry INTEGER,"
    " spent INTEGER NOT NULL, allowed INTEGER NOT NULL) WITHOUT ROWID;"

    /* An edit to the graph that `parent` stands for. See entries.h. */
    "CREATE TABLE entries (id INTEGER PRIMARY KEY, parent INTEGER, holders INTEGER NOT NULL,"
    " flags INTEGER NOT NULL,"
    " pieces INTEGER, size INTEGER NOT NULL, checksum INTEGER NOT NULL, tail BLOB NOT NULL);"

    /* See replies.c. */
    "CREATE TABLE replies (key TEXT NOT NULL UNIQUE, time INTEGER NOT NULL,"
    " shelf INTEGER NOT NULL, position INTEGER NOT NULL,"
    " pieces INTEGER, size INTEGER NOT NULL, checksum INTEGER NOT NULL, tail BLOB NOT NULL);"
    "CREATE INDEX replies_by_age ON replies (shelf, position);"

    /* See messages.h. */
    "CREATE TABLE messages (name TEXT PRIMARY KEY,"
    " pieces INTEGER, size INTEGER NOT NULL, checksum INTEGER NOT NULL, tail BLOB NOT NULL);"

    /* All but the tail of a large document. See document.h. */
    "CREATE TABLE pieces (id INTEGER PRIMARY KEY, document INTEGER NOT NULL, bytes BLOB NOT NULL);"
    "CREATE INDEX pieces_by_document ON pieces (document);"
    "CREATE TRIGGER entry_deleted AFTER DELETE ON entries WHEN old.pieces NOT NULL"
    " BEGIN DELETE FROM pieces WHERE document = old.pieces; END;"
    "CREATE TRIGGER entry_rewritten AFTER UPDATE OF pieces ON entries WHEN old.pieces NOT NULL"
    " BEGIN DELETE FROM pieces WHERE document = old.pieces; END;"
    "CREATE TRIGGER reply_deleted AFTER DELETE ON replies WHEN old.pieces NOT NULL"
    " BEGIN DELETE FROM pieces WHERE document = old.pieces; END;"
    "CREATE TRIGGER messages_deleted AFTER DELETE ON messages WHEN old.pieces NOT NULL"
    " BEGIN DELETE FROM pieces WHERE document = old.pieces; END;"

    /* Times are in milliseconds since 1970. */
    "CREATE TABLE history (name TEXT, revision INTEGER, time INTEGER NOT NULL,"
    " actor TEXT, action TEXT, detail TEXT, PRIMARY KEY (name, revision)) WITHOUT ROWID;"
    "COMMIT;";
/* clang-format on */

fg_status schema_create(database *db) {
    return db_script(db, tables);
}

static fg_status expect_no_finding(void *db, sqlite3_stmt *row) {
    const char *finding = NULL;
    FG_TRY(db_column_text(db, row, 0, &finding));
    const char *last_line = strrchr(finding, '\n');
    return db_expect(db, strcmp(finding, "ok") == 0, last_line ? last_line + 1 : finding);
}

fg_status schema_check(database *db) {
    int64_t application = 0;
    int64_t version = 0;
    FG_TRY(db_integers(db, "PRAGMA application_id", NULL, &application));
    FG_TRY(db_integers(db, "PRAGMA user_version", NULL, &version));
    FG_TRY(db_expect(db, application == APPLICATION_ID && version > 0,
                     "the database is not one that factord wrote"));
    if (version > FORMAT_VERSION) {
        return FG_FAIL(db->error, FG_STORAGE,
                       "it is in format %" PRId64 ", which is newer than this factord's format %d; "
                       "upgrade factord",
                       version, FORMAT_VERSION);
    }
    /* This reads each page once. integrity_check would also seek every row in every index. */
    return db_each(db, "PRAGMA quick_check(1)", NULL, expect_no_finding, db);
}
