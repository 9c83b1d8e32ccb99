/* Evidence, from outside the database, that no acknowledged change has gone missing.
 *
 * SQLite takes a damaged page of its log for the log's end, and a missing log for an empty one, and
 * opens in silence on an earlier state. So a small file has the sum of every name's last revision,
 * which only grows. It is written after each commit and never flushed: it may lag behind the
 * database, but can be ahead of it only if commits have been lost. */
#ifndef STORE_TALLY_H
#define STORE_TALLY_H

#include "store/folder.h"

typedef struct {
    int descriptor; /* -1 if there is none, and then notes go nowhere */
    uint64_t noted;
} tally;

/* Fails as FG_STORAGE, writing nothing, if the folder's tally is above the database's sum. Call
 * tally_close even so. */
fg_status tally_open(tally *self, const data_folder *folder, uint64_t revisions, fg_error *error);
void tally_close(tally *self);

/* Call this once the commits that made the sum are on disk. */
void tally_note(tally *self, uint64_t revisions);

#endif
