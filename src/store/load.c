/* Entries are replayed in the order of their ids, so parents come first. The graph of each is kept
 * until the last of its holders has claimed it, which also proves the counts of holders right. */
#include "store/load.h"

#include <stdlib.h>

#include "base/memory.h"
#include "store/compactor.h"
#include "store/messages.h"

typedef struct {
    int64_t id, unclaimed;
    const fg_graph *graph;
} replayed;

typedef struct {
    fg_context *context;
    store *journal;
    store_visitor *visit;
    void *user;
    replayed *entries; /* sorted by id */
    size_t count;
} loader;

static int compare_ids(const void *a, const void *b) {
    const int64_t left = ((const replayed *)a)->id;
    const int64_t right = ((const replayed *)b)->id;
    return (left > right) - (left < right);
}

/* A reference to an entry's graph, on behalf of one of its holders. The id 0 gives NULL. */
static fg_status claim(loader *load, int64_t id, const fg_graph **graph) {
    *graph = NULL;
    if (id == 0) {
        return FG_OK;
    }
    replayed *entry =
        bsearch(&(replayed){.id = id}, load->entries, load->count, sizeof *entry, compare_ids);
    if (!entry || entry->unclaimed <= 0) {
        return db_expect(&load->journal->db, false, "an entry is missing");
    }
    if (--entry->unclaimed > 0) {
        *graph = fg_graph_retain(entry->graph);
    } else {
        *graph = entry->graph;
        entry->graph = NULL;
    }
    return FG_OK;
}

static fg_status replay_entry(void *user, sqlite3_stmt *row) {
    enum { ID, PARENT, HOLDERS, FLAGS, DOCUMENT };
    loader *load = user;
    const fg_graph *base = NULL;
    FG_TRY(claim(load, sqlite3_column_int64(row, PARENT), &base));
    replayed entry = {sqlite3_column_int64(row, ID), sqlite3_column_int64(row, HOLDERS), NULL};
    fg_arena arena;
    fg_arena_init(&arena, load->context);
    fg_value edit;
    fg_status status = document_read(&load->journal->db, row, DOCUMENT, &arena, &edit);
    if (status == FG_OK) {
        const unsigned flags = (unsigned)sqlite3_column_int(row, FLAGS);
        status = fg_graph_edit(load->context, base, &edit, flags, &entry.graph);
    }
    if (status == FG_OK) {
        load->entries[load->count++] = entry;
    }
    fg_arena_free(&arena);
    fg_graph_release(base);
    return status;
}

static fg_status visit_name(void *user, sqlite3_stmt *row) {
    enum { NAME, REVISION, ENTRY, SPENT, ALLOWED };
    loader *load = user;
    store_graph named = {.revision = (uint64_t)sqlite3_column_int64(row, REVISION),
                         .place = sqlite3_column_int64(row, ENTRY)};
    load->journal->revisions = fg_add_sizes(load->journal->revisions, named.revision);
    FG_TRY(db_column_text(&load->journal->db, row, NAME, &named.name));
    FG_TRY(claim(load, named.place, &named.graph));
    const int64_t spent = sqlite3_column_int64(row, SPENT);
    if (named.graph && spent > sqlite3_column_int64(row, ALLOWED)) {
        compactor_request(load->journal->compactor, named.name, named.place, spent, named.graph);
    }
    fg_status status =
        messages_load(load->context, &load->journal->db, named.name, &named.messages);
    if (status == FG_OK) {
        status = load->visit(load->user, &named);
    }
    fg_messages_release(named.messages);
    fg_graph_release(named.graph);
    return status;
}

static fg_status load_all(loader *load, fg_arena *arena) {
    database *db = &load->journal->db;
    int64_t count = 0;
    FG_TRY(db_integers(db, "SELECT count(*) FROM entries", NULL, &count));
    load->entries = FG_TAKE(arena, replayed, (size_t)count);
    FG_TRY(arena->status);
    FG_TRY(db_each(db,
                   "SELECT id, parent, holders, flags, " DOCUMENT_COLUMNS " FROM entries"
                   " ORDER BY id LIMIT ?",
                   DB_WITH(db_integer(count)), replay_entry, load));
    FG_TRY(db_each(db, "SELECT name, revision, entry, spent, allowed FROM graphs", NULL, visit_name,
                   load));
    for (size_t i = 0; i < load->count; i++) {
        FG_TRY(db_expect(db, !load->entries[i].graph, "an entry belongs to no graph"));
    }
    return FG_OK;
}

fg_status load_graphs(fg_context *context, store *journal, store_visitor *visit, void *user) {
    loader load = {.context = context, .journal = journal, .visit = visit, .user = user};
    fg_arena arena;
    fg_arena_init(&arena, context);
    const fg_status status = load_all(&load, &arena);
    for (size_t i = 0; i < load.count; i++) {
        fg_graph_release(load.entries[i].graph);
    }
    fg_arena_free(&arena);
    return status;
}
