/* Writes. A name's row gives its revision and its entry (entries.h). `spent` is the cost of all the
 * edits ever made under the name, and a snapshot is due when that passes `allowed`. */
#include <inttypes.h>

#include "base/memory.h"
#include "store/compactor.h"
#include "store/entries.h"
#include "store/history.h"
#include "store/messages.h"
#include "store/replies.h"

typedef struct {
    int64_t revision, entry, spent, allowed;
} head;

/* A name that was never used has a head of zeros. */
static fg_status read_head(store *journal, const char *name, head *row) {
    int64_t columns[4] = {0};
    FG_TRY(db_integers(&journal->db,
                       "SELECT revision, entry, spent, allowed FROM graphs WHERE name = ?",
                       DB_WITH(db_text(name)), columns));
    *row = (head){columns[0], columns[1], columns[2], columns[3]};
    return FG_OK;
}

static fg_status write_head(store *journal, const char *name, const head *row) {
    return db_run(&journal->db,
                  "REPLACE INTO graphs (name, revision, entry, spent, allowed)"
                  " VALUES (?, ?, ?, ?, ?)",
                  DB_WITH(db_text(name), db_integer(row->revision), db_id(row->entry),
                          db_integer(row->spent), db_integer(row->allowed)));
}

static fg_status start_from_document(store *journal, const fg_value *document, unsigned flags,
                                     head *row) {
    int64_t size = 0;
    FG_TRY(entry_release(journal, row->entry));
    FG_TRY(entry_add(journal, 0, document, flags, &row->entry, &size));
    row->allowed = row->spent + entry_allowance(size);
    return FG_OK;
}

static fg_status start_from_graph(store *journal, const fg_graph *graph, head *row) {
    fg_context context;
    fg_context_init(&context);
    context.budget = journal->budget;
    fg_arena arena;
    fg_arena_init(&arena, &context);
    fg_value document;
    fg_status status = fg_graph_export_packed(&context, graph, &arena, &document);
    if (status == FG_OK) {
        status = start_from_document(journal, &document, 0, row);
    } else {
        *journal->db.error = context.error;
    }
    fg_arena_free(&arena);
    return status;
}

static fg_status start_from_fork(store *journal, const store_write *write, head *row) {
    bool held = false;
    FG_TRY(entry_hold(journal, write->source_place, &held));
    if (!held) { /* the source moved on, and that revision has just been compacted away */
        return start_from_graph(journal, write->graph, row);
    }
    head source;
    FG_TRY(read_head(journal, write->source, &source));
    FG_TRY(entry_release(journal, row->entry));
    row->entry = write->source_place;

    /* Inheriting what is left of the allowance keeps a long line of forks from putting snapshots
     * off for ever. If the source is overdue, its own snapshot is on the way. */
    const int64_t left = source.allowed - source.spent;
    row->allowed = row->spent + (left >= 0 ? left : entry_allowance(-left));
    return FG_OK;
}

static fg_status extend(store *journal, const store_write *write, head *row) {
    int64_t size = 0;
    FG_TRY(entry_add(journal, row->entry, write->edit, write->flags, &row->entry, &size));
    row->spent += entry_cost(size);
    if (row->spent > row->allowed) {
        compactor_request(journal->compactor, write->name, row->entry, row->spent, write->graph);
    }
    return FG_OK;
}

static fg_status change_contents(store *journal, const store_write *write, head *row) {
    switch (write->change) {
    case STORE_CREATE:
        return write->edit ? start_from_document(journal, write->edit, write->flags, row)
                           : start_from_graph(journal, write->graph, row);
    case STORE_FORK:
        return start_from_fork(journal, write, row);
    case STORE_EDIT:
        return extend(journal, write, row);
    default:
        FG_TRY(entry_release(journal, row->entry));
        row->entry = 0;
        row->allowed = row->spent;
        return FG_OK;
    }
}

static fg_status keep_records(store *journal, const store_write *write) {
    if (write->sets_messages && journal->on_disk) {
        FG_TRY(messages_keep(journal, write->name, write->messages));
    }
    FG_TRY(write->history ? history_adopt(journal, write->name, write->history) : FG_OK);
    FG_TRY(write->replies ? replies_adopt(journal, write->replies) : FG_OK);
    return write->key ? replies_keep(journal, write->key, write->reply) : FG_OK;
}

static fg_status run_write(store *journal, store_call *call) {
    store_write *write = (store_write *)call;
    head row;
    FG_TRY(read_head(journal, write->name, &row));
    if ((uint64_t)row.revision != write->base) {
        return FG_FAIL(journal->db.error, FG_STORAGE,
                       "this write builds on revision %" PRIu64 " of \"%s\", which could not be "
                       "stored; try again",
                       write->base, write->name);
    }
    if (write->change != STORE_NO_CHANGE) {
        if (journal->on_disk) {
            FG_TRY(change_contents(journal, write, &row));
        }
        row.revision = (int64_t)write->revision;
        journal->revisions = fg_add_sizes(journal->revisions, write->revision - write->base);
        FG_TRY(write_head(journal, write->name, &row));
        FG_TRY(history_record(journal, write));
    }
    write->place = row.entry;
    return keep_records(journal, write);
}

void store_submit(store *journal, store_write *write) {
    journal_call(journal, run_write, &write->call);
}
