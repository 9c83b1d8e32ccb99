/* Opening and closing. Nothing is written to a store until all of it has been read and found
 * sound. */
#include "store/store.h"

#include <string.h>

#include "base/memory.h"
#include "store/compactor.h"
#include "store/load.h"
#include "store/replies.h"
#include "store/schema.h"

static const char settings[] =
    "PRAGMA synchronous = FULL;"            /* flush the log at every commit */
    "PRAGMA journal_size_limit = 16777216;" /* or the log stays as large as the largest write */
    "PRAGMA secure_delete = FAST;"          /* or deleting costs as much as writing */
    "PRAGMA cache_size = -256;"    /* in KB; graphs are served from memory, not from here */
    "PRAGMA cache_spill = 500;"    /* in pages; one that is spilt may be written twice */
    "PRAGMA temp_store = MEMORY;"; /* or a large sort goes through a file elsewhere */

/* Closing a connection copies the log into the database, unless that is switched off. */
static void allow_checkpoint_on_close(store *journal, bool allowed) {
    sqlite3_db_config(journal->db.connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !allowed, NULL);
}

/* Where SQLite cannot change the mode, it just names the one that it keeps. */
static fg_status expect_wal(void *user, sqlite3_stmt *row) {
    database *db = user;
    const char *mode = NULL;
    FG_TRY(db_column_text(db, row, 0, &mode));
    return strcmp(mode, "wal") == 0
               ? FG_OK
               : FG_FAIL(db->error, FG_STORAGE,
                         "SQLite cannot keep a write-ahead log there; use a local disk");
}

static fg_status open_in_memory(store *journal, fg_error *error) {
    FG_TRY(db_open(&journal->db, ":memory:", SQLITE_OPEN_READWRITE, NULL, error));
    journal_install_hooks(journal);
    FG_TRY(db_script(&journal->db, settings));
    return schema_create(&journal->db);
}

static fg_status read_contents(fg_context *context, store *journal, store_visitor *visit,
                               void *user) {
    database *db = &journal->db;
    FG_TRY(schema_check(db));
    FG_TRY(load_graphs(context, journal, visit, user));
    FG_TRY(replies_load_keys(journal));
    FG_TRY(db_integers(db,
                       "SELECT max(ifnull((SELECT max(id) FROM entries), 0),"
                       " ifnull((SELECT max(document) FROM pieces), 0))",
                       NULL, &journal->last_id));
    return tally_open(&journal->tally, &journal->folder, journal->revisions, db->error);
}

static fg_status prepare_for_writes(store *journal) {
    database *db = &journal->db;
    allow_checkpoint_on_close(journal, true);
    journal_install_hooks(journal);
    FG_TRY(db_each(db, "PRAGMA journal_mode = WAL", NULL, expect_wal, db));
    FG_TRY(db_script(db, settings));
    document_drop_orphans(db); /* if the disk is too full for that, serve the graphs even so */
    journal->freed_pages = true;
    return FG_OK;
}

static fg_status open_on_disk(fg_context *context, store *journal, const char *folder,
                              store_visitor *visit, void *user) {
    fg_error *error = &context->error;
    journal->compactor = compactor_new(journal, error);
    if (!journal->compactor) {
        return error->status;
    }
    FG_TRY(folder_hold(&journal->folder, folder, error));
    FG_TRY(wal_layer_open(&journal->wal, error));
    FG_TRY(db_open(&journal->db, journal->folder.database, SQLITE_OPEN_READWRITE, journal->wal.name,
                   error));
    allow_checkpoint_on_close(journal, false);
    FG_TRY(read_contents(context, journal, visit, user));
    return prepare_for_writes(journal);
}

static fg_status start_threads(store *journal, fg_error *error) {
    FG_TRY(journal_start(journal, error));
    return journal->compactor ? compactor_start(journal->compactor, error) : FG_OK;
}

fg_status store_open(fg_context *context, const char *folder, store_visitor *visit, void *user,
                     store **opened) {
    fg_error *error = &context->error;
    store *journal = fg_allocate(NULL, sizeof *journal, error);
    if (!journal) {
        return error->status;
    }
    *journal = (store){.budget = context->budget,
                       .on_disk = folder != NULL,
                       .folder.descriptor = -1,
                       .tally.descriptor = -1,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .called = PTHREAD_COND_INITIALIZER,
                       .answered = PTHREAD_COND_INITIALIZER,
                       .last = &journal->first};
    fg_status status = folder ? open_on_disk(context, journal, folder, visit, user)
                              : open_in_memory(journal, error);
    if (status == FG_OK) {
        status = start_threads(journal, error);
    }
    if (status != FG_OK) {
        store_close(journal);
        return folder_explain(error, "cannot open the store in", folder ? folder : "memory",
                              status);
    }
    *opened = journal;
    return FG_OK;
}

void store_close(store *journal) {
    if (journal) {
        compactor_stop(journal->compactor);
        journal_stop(journal);
        compactor_free(journal->compactor);
        db_close(&journal->db);
        wal_layer_close(&journal->wal);
        tally_close(&journal->tally);
        folder_release(&journal->folder);
        fg_deallocate(NULL, journal, sizeof *journal);
    }
}
