/* Makes commits to SQLite's write-ahead log cheaper, and no less durable.
 *
 * SQLite writes each page of the log with two system calls. A layer over its usual file system
 * gathers such runs into one, which is made before anything else is done with the file. So writes
 * keep their order, and one that fails does so by the flush that ends its commit. */
#ifndef STORE_WAL_H
#define STORE_WAL_H

#include "store/database.h"

/* The layer. It stays in place until the connections that were opened with its name are closed. */
typedef struct {
    sqlite3_vfs vfs;
    sqlite3_vfs *below;
    char name[32];
} wal_layer;

fg_status wal_layer_open(wal_layer *layer, fg_error *error);

/* Accepts a zeroed layer. */
void wal_layer_close(wal_layer *layer);

/* Pads the log with zeros, which SQLite takes for its end, to about that many pages if there is
 * room. To flush a file that has grown, a file system must write its own records too, which takes
 * as long again. Call this between transactions. */
void wal_pad(database *db, size_t pages);

#endif
