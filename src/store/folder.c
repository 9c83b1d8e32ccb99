/* A database is built under another name and then renamed, so one that is found incomplete or empty
 * has been damaged, and is never taken for a new one. */
#include "store/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/schema.h"
#include "store/store.h"

#define DATABASE "factord.db"

static fg_status check_system(bool succeeded, fg_error *error) {
    return succeeded ? FG_OK : FG_FAIL(error, FG_STORAGE, "%m");
}

fg_status folder_explain(fg_error *error, const char *doing, const char *path, fg_status status) {
    if (status != FG_OK) {
        const fg_error cause = *error;
        fg_error_set(error, status, "%s %s: %s", doing, path, cause.detail);
    }
    return status;
}

static fg_status join(char path[PATH_MAX], const char *start, const char *end, fg_error *error) {
    return snprintf(path, PATH_MAX, "%s%s", start, end) < PATH_MAX
               ? FG_OK
               : FG_FAIL(error, FG_STORAGE, "the path is too long");
}

/* The path is absolute, or SQLite would take one that starts with "file:" for a URI. */
static fg_status locate_database(char path[PATH_MAX], const char *folder, fg_error *error) {
    char absolute[PATH_MAX];
    FG_TRY(check_system(realpath(folder, absolute) != NULL, error));
    return join(path, absolute, "/" DATABASE, error);
}

static fg_status flush(const char *path, fg_error *error) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    FG_TRY(check_system(descriptor >= 0, error));
    const fg_status status = check_system(fsync(descriptor) == 0, error);
    close(descriptor);
    return status;
}

static fg_status make_folder(const char *path, fg_error *error) {
    if (mkdir(path, S_IRWXU) != 0) {
        return check_system(errno == EEXIST, error);
    }
    char parent[PATH_MAX];
    FG_TRY(join(parent, path, "/..", error));
    return flush(parent, error);
}

static fg_status make_folders(const char *path, fg_error *error) {
    char prefix[PATH_MAX];
    FG_TRY(join(prefix, path, "/", error));
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        FG_TRY(make_folder(prefix, error));
        *slash = '/';
    }
    return FG_OK;
}

static fg_status lock_folder(data_folder *folder, const char *path, fg_error *error) {
    folder->descriptor = -1;
    FG_TRY(make_folders(path, error));
    FG_TRY(locate_database(folder->database, path, error));
    folder->descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    FG_TRY(check_system(folder->descriptor >= 0, error));
    const bool locked = flock(folder->descriptor, LOCK_EX | LOCK_NB) == 0;
    if (!locked && errno == EWOULDBLOCK) {
        return FG_FAIL(error, FG_STORAGE,
                       "it is in use by another factord; stop that one, or choose another folder");
    }
    return check_system(locked, error);
}

/* The size of a file in the folder, or -1 if there is no such file. */
static fg_status measure(const data_folder *folder, const char *name, off_t *size,
                         fg_error *error) {
    struct stat file;
    const bool found = fstatat(folder->descriptor, name, &file, AT_SYMLINK_NOFOLLOW) == 0;
    *size = found ? file.st_size : -1;
    return check_system(found || errno == ENOENT, error);
}

/* SQLite would discard the log of a database that is empty or missing. */
static fg_status find_database(const data_folder *folder, bool *found, fg_error *error) {
    off_t size = 0;
    off_t log_size = 0;
    FG_TRY(measure(folder, DATABASE, &size, error));
    FG_TRY(measure(folder, DATABASE "-wal", &log_size, error));
    if (size == 0 || (size < 0 && log_size >= 0)) {
        return FG_FAIL(error, FG_STORAGE, "it is damaged: " DATABASE " is empty or missing");
    }
    *found = size > 0;
    return FG_OK;
}

static fg_status write_empty(const char *draft, fg_error *error) {
    database db;
    fg_status status = db_open(&db, draft, SQLITE_OPEN_READWRITE, NULL, error);
    if (status == FG_OK) {
        status = db_script(&db, "PRAGMA journal_mode = OFF");
    }
    if (status == FG_OK) {
        status = schema_create(&db);
    }
    db_close(&db);
    return status;
}

/* VACUUM INTO reads in one transaction, which in WAL mode holds up no writer. */
static fg_status write_copy(const char *draft, const char *original, fg_error *error) {
    database db;
    fg_status status = db_open(&db, original, SQLITE_OPEN_READONLY, NULL, error);
    if (status == FG_OK) {
        status = schema_check(&db);
    }
    if (status == FG_OK) {
        status = db_run(&db, "VACUUM INTO ?", DB_WITH(db_text(draft)));
    }
    db_close(&db);
    return status;
}

static fg_status write_draft(const char *draft, const char *original, fg_error *error) {
    const int descriptor = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    FG_TRY(check_system(descriptor >= 0, error));
    close(descriptor);
    FG_TRY(original ? write_copy(draft, original, error) : write_empty(draft, error));
    return flush(draft, error);
}

/* Gives the folder a copy of the original database, or an empty one if that is NULL. */
static fg_status install(const data_folder *folder, const char *original, fg_error *error) {
    char draft[PATH_MAX];
    FG_TRY(join(draft, folder->database, ".new", error));
    const fg_status status = write_draft(draft, original, error);
    if (status != FG_OK) {
        unlink(draft);
        return status;
    }
    return check_system(rename(draft, folder->database) == 0 && fsync(folder->descriptor) == 0,
                        error);
}

fg_status folder_hold(data_folder *folder, const char *path, fg_error *error) {
    bool found = false;
    FG_TRY(lock_folder(folder, path, error));
    FG_TRY(find_database(folder, &found, error));
    return found ? FG_OK : install(folder, NULL, error);
}

void folder_release(data_folder *folder) {
    if (folder->descriptor >= 0) {
        close(folder->descriptor);
    }
}

static fg_status back_up(data_folder *copy, const char *destination, const char *original,
                         fg_error *error) {
    bool found = false;
    FG_TRY(lock_folder(copy, destination, error));
    FG_TRY(find_database(copy, &found, error));
    return found ? FG_FAIL(error, FG_STORAGE, "it holds a store already; choose a new folder")
                 : install(copy, original, error);
}

fg_status store_backup(const char *folder, const char *destination, fg_error *error) {
    char original[PATH_MAX];
    fg_status status = locate_database(original, folder, error);
    if (status == FG_OK) {
        status = check_system(access(original, R_OK) == 0, error);
    }
    FG_TRY(folder_explain(error, "cannot read the store in", folder, status));
    data_folder copy;
    status = back_up(&copy, destination, original, error);
    folder_release(&copy);
    return folder_explain(error, "cannot back up to", destination, status);
}
