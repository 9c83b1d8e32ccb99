/* Documents of any size, in rows of bounded size.
 *
 * The row that owns a document has four columns for it. `tail` is the end of its encoding
 * (codec.h), which for most documents is all of it. What comes before is in the table `pieces`,
 * under the id in the column of that name. `size` and `checksum` cover the whole. */
#ifndef STORE_DOCUMENT_H
#define STORE_DOCUMENT_H

#include "factord/value.h"
#include "store/database.h"

/* SQLite copies a row whole, so small ones take less memory, and stay in the cache. */
enum { DOCUMENT_PIECE_BYTES = 64 << 10 };

typedef struct {
    int64_t pieces; /* 0 if there are none */
    int64_t size;
    uint64_t checksum;
    const char *tail;
    size_t tail_length;
} stored_document;

/* Those four columns, and the parameters that fill them. */
#define DOCUMENT_COLUMNS "pieces, size, checksum, tail"
#define DOCUMENT_PARAMETERS(document)                                                              \
    db_id((document)->pieces), db_integer((document)->size),                                       \
        db_integer((int64_t)(document)->checksum),                                                 \
        db_blob((document)->tail, (document)->tail_length)

typedef struct {
    char *buffer;    /* the tail is left in it */
    size_t capacity; /* of the buffer: a multiple of DOCUMENT_PIECE_BYTES */
    int64_t id;      /* for the pieces, if there are any */
    fg_status (*keep_pieces)(void *user, int64_t id, const char *bytes, size_t length);
    void *user;
} document_writer;

fg_status document_write(const document_writer *writer, const fg_value *value,
                         stored_document *document, fg_error *error);

/* A keep_pieces whose user is a database. */
fg_status document_keep_pieces(void *db, int64_t id, const char *bytes, size_t length);

/* Reads the document whose columns start at `column`, and checks it. It borrows from the arena. */
fg_status document_read(database *db, sqlite3_stmt *row, int column, fg_arena *arena,
                        fg_value *value);

/* Deletes the pieces of documents that were never finished. */
fg_status document_drop_orphans(database *db);

#endif
