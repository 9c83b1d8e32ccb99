#include "store/wal.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

enum {
    GATHERED_BYTES = 124 << 10, /* the usual file system takes less than 128 KiB in one write */
    FRAME_BYTES = 24 + 4096,    /* a page of the usual size, as the log holds it */
};

typedef struct {
    sqlite3_file file;
    char *gathered; /* of GATHERED_BYTES */
    int length;
    sqlite3_int64 offset; /* where those belong */
    sqlite3_file below[]; /* one, of the size that its file system asks for */
} wal_file;

static int pass_down(wal_file *log) {
    const int length = log->length;
    log->length = 0;
    return length > 0 ? log->below->pMethods->xWrite(log->below, log->gathered, length, log->offset)
                      : SQLITE_OK;
}

static int write_log(sqlite3_file *file, const void *bytes, int length, sqlite3_int64 offset) {
    wal_file *log = (wal_file *)file;
    const bool follows = offset == log->offset + log->length;
    const int result =
        follows && log->length + length <= GATHERED_BYTES ? SQLITE_OK : pass_down(log);
    if (result == SQLITE_OK) { /* no page is larger than 64 KiB */
        log->offset = offset - log->length;
        memcpy(log->gathered + log->length, bytes, (size_t)length);
        log->length += length;
    }
    return result;
}

static int read_log(sqlite3_file *file, void *bytes, int length, sqlite3_int64 offset) {
    wal_file *log = (wal_file *)file;
    const int result = pass_down(log);
    return result == SQLITE_OK ? log->below->pMethods->xRead(log->below, bytes, length, offset)
                               : result;
}

static int truncate_log(sqlite3_file *file, sqlite3_int64 size) {
    wal_file *log = (wal_file *)file;
    const int result = pass_down(log);
    return result == SQLITE_OK ? log->below->pMethods->xTruncate(log->below, size) : result;
}

static int sync_log(sqlite3_file *file, int flags) {
    wal_file *log = (wal_file *)file;
    const int result = pass_down(log);
    return result == SQLITE_OK ? log->below->pMethods->xSync(log->below, flags) : result;
}

static int measure_log(sqlite3_file *file, sqlite3_int64 *size) {
    wal_file *log = (wal_file *)file;
    const int result = pass_down(log);
    return result == SQLITE_OK ? log->below->pMethods->xFileSize(log->below, size) : result;
}

/* Whatever is still gathered belongs to no commit. */
static int close_log(sqlite3_file *file) {
    wal_file *log = (wal_file *)file;
    fg_deallocate(NULL, log->gathered, GATHERED_BYTES);
    return log->below->pMethods ? log->below->pMethods->xClose(log->below) : SQLITE_OK;
}

static int control_log(sqlite3_file *file, int operation, void *argument) {
    sqlite3_file *below = ((wal_file *)file)->below;
    return below->pMethods->xFileControl(below, operation, argument);
}

static int sector_size(sqlite3_file *file) {
    sqlite3_file *below = ((wal_file *)file)->below;
    return below->pMethods->xSectorSize(below);
}

static int characteristics(sqlite3_file *file) {
    sqlite3_file *below = ((wal_file *)file)->below;
    return below->pMethods->xDeviceCharacteristics(below);
}

/* A log is never locked: its database is. */
static const sqlite3_io_methods wal_methods = {
    .iVersion = 1,
    .xClose = close_log,
    .xRead = read_log,
    .xWrite = write_log,
    .xTruncate = truncate_log,
    .xSync = sync_log,
    .xFileSize = measure_log,
    .xFileControl = control_log,
    .xSectorSize = sector_size,
    .xDeviceCharacteristics = characteristics,
};

static int open_file(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags,
                     int *opened_as) {
    sqlite3_vfs *below = ((wal_layer *)vfs)->below;
    if (!(flags & SQLITE_OPEN_WAL)) {
        return below->xOpen(below, path, file, flags, opened_as);
    }
    fg_error ignored;
    wal_file *log = (wal_file *)file;
    /* With its methods set, SQLite closes the file even if this fails. */
    *log = (wal_file){{&wal_methods}, .gathered = fg_allocate(NULL, GATHERED_BYTES, &ignored)};
    log->below->pMethods = NULL;
    return log->gathered ? below->xOpen(below, path, log->below, flags, opened_as) : SQLITE_NOMEM;
}

fg_status wal_layer_open(wal_layer *layer, fg_error *error) {
    sqlite3_vfs *below = sqlite3_vfs_find(NULL);
    if (!below) {
        return FG_FAIL(error, FG_OVERLOADED, "there is no memory to start SQLite");
    }
    *layer = (wal_layer){.vfs = *below, .below = below};
    (void)snprintf(layer->name, sizeof layer->name, "factord %p", (void *)layer);
    layer->vfs.zName = layer->name;
    layer->vfs.szOsFile += (int)sizeof(wal_file);
    layer->vfs.xOpen = open_file;
    sqlite3_vfs_register(&layer->vfs, false);
    return FG_OK;
}

void wal_layer_close(wal_layer *layer) {
    if (layer->below) {
        sqlite3_vfs_unregister(&layer->vfs);
    }
}

void wal_pad(database *db, size_t pages) {
    static const char zeros[FRAME_BYTES];
    const sqlite3_int64 bytes = (sqlite3_int64)pages * FRAME_BYTES;
    sqlite3_file *log = NULL;
    sqlite3_int64 size = bytes;
    sqlite3_file_control(db->connection, "main", SQLITE_FCNTL_JOURNAL_POINTER, (void *)&log);
    int result = log && log->pMethods ? log->pMethods->xFileSize(log, &size) : SQLITE_CANTOPEN;
    for (; result == SQLITE_OK && size < bytes; size += sizeof zeros) {
        result = log->pMethods->xWrite(log, zeros, sizeof zeros, size);
    }
    if (result == SQLITE_OK) {
        log->pMethods->xSync(log, SQLITE_SYNC_NORMAL);
    }
}
