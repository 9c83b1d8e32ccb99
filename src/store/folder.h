/* A data folder, which one holder at a time may write to. */
#ifndef STORE_FOLDER_H
#define STORE_FOLDER_H

#include <limits.h>

#include "store/database.h"

typedef struct {
    int descriptor; /* holds the lock; -1 if there is none */
    char database[PATH_MAX];
} data_folder;

/* Creates and locks the folder, and puts an empty store in it if it has none. Call folder_release
 * even if this fails. */
fg_status folder_hold(data_folder *folder, const char *path, fg_error *error);
void folder_release(data_folder *folder);

/* Returns status, and unless that is FG_OK, puts "<doing> <path>: " before the error's detail. */
fg_status folder_explain(fg_error *error, const char *doing, const char *path, fg_status status);

#endif
