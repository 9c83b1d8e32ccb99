#include "store/tally.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define TALLY "factord.tally"

fg_status tally_open(tally *self, const data_folder *folder, uint64_t revisions, fg_error *error) {
    const int flags = O_RDWR | O_CREAT | O_CLOEXEC;
    *self = (tally){.descriptor = openat(folder->descriptor, TALLY, flags, S_IRUSR | S_IWUSR)};
    if (self->descriptor < 0 || read(self->descriptor, &self->noted, sizeof self->noted) < 0) {
        return FG_FAIL(error, FG_STORAGE, TALLY ": %m");
    }
    if (self->noted > revisions) {
        return FG_FAIL(error, FG_STORAGE,
                       "it is damaged: its latest changes are missing, as when the -wal file is "
                       "spoilt or removed; restore a backup, or delete " TALLY
                       " to serve the rest");
    }
    return FG_OK;
}

void tally_close(tally *self) {
    if (self->descriptor >= 0) {
        close(self->descriptor);
    }
}

void tally_note(tally *self, uint64_t revisions) {
    if (self->descriptor >= 0 && revisions != self->noted &&
        pwrite(self->descriptor, &revisions, sizeof revisions, 0) == sizeof revisions) {
        self->noted = revisions;
    }
}
