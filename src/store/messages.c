#include "store/messages.h"

static fg_status insert(store *journal, const char *name, const fg_value *saved) {
    stored_document document;
    FG_TRY(journal_write_document(journal, saved, &document));
    return db_run(&journal->db,
                  "INSERT INTO messages (name, " DOCUMENT_COLUMNS ") VALUES (?, ?, ?, ?, ?)",
                  DB_WITH(db_text(name), DOCUMENT_PARAMETERS(&document)));
}

fg_status messages_keep(store *journal, const char *name, const fg_messages *messages) {
    FG_TRY(db_run(&journal->db, "DELETE FROM messages WHERE name = ?", DB_WITH(db_text(name))));
    if (!messages) {
        return FG_OK;
    }
    fg_arena arena = {.error = journal->db.error, .budget = journal->budget};
    const fg_value saved = fg_messages_save(messages, &arena);
    const fg_status status = arena.status == FG_OK ? insert(journal, name, &saved) : arena.status;
    fg_arena_free(&arena);
    return status;
}

typedef struct {
    fg_context *context;
    database *db;
    const fg_messages **messages;
} loader;

static fg_status load_row(void *user, sqlite3_stmt *row) {
    const loader *load = user;
    fg_arena arena;
    fg_arena_init(&arena, load->context);
    fg_value saved;
    fg_status status = document_read(load->db, row, 0, &arena, &saved);
    if (status == FG_OK) {
        status = fg_messages_restore(load->context, &saved, load->messages);
    }
    fg_arena_free(&arena);
    return status;
}

fg_status messages_load(fg_context *context, database *db, const char *name,
                        const fg_messages **messages) {
    *messages = NULL;
    return db_each(db, "SELECT " DOCUMENT_COLUMNS " FROM messages WHERE name = ?",
                   DB_WITH(db_text(name)), load_row, &(loader){context, db, messages});
}
