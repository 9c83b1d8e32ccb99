#include "store/document.h"

#include <string.h>
#include <xxhash.h>

#include "base/codec.h"

/* SQLite checks the structure of its pages, but not what they hold. Each part's hash seeds the
 * next. */
static uint64_t extend_checksum(uint64_t checksum, const char *bytes, size_t length) {
    return XXH3_64bits_withSeed(bytes, length, checksum);
}

typedef struct {
    const document_writer *writer;
    uint64_t checksum;
} writing;

static fg_status spill_pieces(void *user, const char *bytes, size_t length) {
    writing *state = user;
    for (size_t done = 0; done < length; done += DOCUMENT_PIECE_BYTES) {
        state->checksum = extend_checksum(state->checksum, bytes + done, DOCUMENT_PIECE_BYTES);
    }
    return state->writer->keep_pieces(state->writer->user, state->writer->id, bytes, length);
}

fg_status document_write(const document_writer *writer, const fg_value *value,
                         stored_document *document, fg_error *error) {
    writing state = {.writer = writer};
    fg_byte_sink sink = {.buffer = writer->buffer,
                         .capacity = writer->capacity,
                         .spill = spill_pieces,
                         .user = &state};
    FG_TRY(fg_encode(value, &sink, error));
    *document = (stored_document){
        .pieces = sink.spilled > 0 ? writer->id : 0,
        .size = (int64_t)(sink.spilled + sink.buffered),
        .checksum = extend_checksum(state.checksum, sink.buffer, sink.buffered),
        .tail = sink.buffer,
        .tail_length = sink.buffered,
    };
    return FG_OK;
}

fg_status document_keep_pieces(void *db, int64_t id, const char *bytes, size_t length) {
    for (size_t done = 0; done < length; done += DOCUMENT_PIECE_BYTES) {
        FG_TRY(db_run(db, "INSERT INTO pieces (document, bytes) VALUES (?, ?)",
                      DB_WITH(db_id(id), db_blob(bytes + done, DOCUMENT_PIECE_BYTES))));
    }
    return FG_OK;
}

typedef struct {
    database *db;
    char *bytes;
    size_t size, filled;
    uint64_t checksum;
} reading;

static fg_status read_part(reading *state, sqlite3_stmt *row, int column) {
    const char *bytes = NULL;
    size_t length = 0;
    FG_TRY(db_column_blob(state->db, row, column, &bytes, &length));
    FG_TRY(db_expect(state->db, length > 0 && length <= state->size - state->filled,
                     "a document has the wrong size"));
    memcpy(state->bytes + state->filled, bytes, length);
    state->filled += length;
    state->checksum = extend_checksum(state->checksum, bytes, length);
    return FG_OK;
}

static fg_status read_piece(void *state, sqlite3_stmt *row) {
    return read_part(state, row, 0);
}

fg_status document_read(database *db, sqlite3_stmt *row, int column, fg_arena *arena,
                        fg_value *value) {
    const int64_t pieces = sqlite3_column_int64(row, column);
    const uint64_t checksum = (uint64_t)sqlite3_column_int64(row, column + 2);
    reading state = {.db = db, .size = (size_t)sqlite3_column_int64(row, column + 1)};
    state.bytes = FG_TAKE(arena, char, state.size);
    FG_TRY(arena->status);
    if (pieces) {
        FG_TRY(db_each(db, "SELECT bytes FROM pieces WHERE document = ? ORDER BY id",
                       DB_WITH(db_id(pieces)), read_piece, &state));
    }
    FG_TRY(read_part(&state, row, column + 3));
    FG_TRY(db_expect(db, state.filled == state.size && state.checksum == checksum,
                     "a document does not match its checksum"));
    return fg_decode(state.bytes, state.size, arena, value);
}

fg_status document_drop_orphans(database *db) {
    return db_script(db, "DELETE FROM pieces WHERE document NOT IN ("
                         " SELECT pieces FROM entries WHERE pieces NOT NULL UNION ALL"
                         " SELECT pieces FROM messages WHERE pieces NOT NULL UNION ALL"
                         " SELECT pieces FROM replies WHERE pieces NOT NULL)");
}
