/* Each name's message store. A write that changes it replaces it whole. */
#ifndef STORE_MESSAGES_H
#define STORE_MESSAGES_H

#include "store/journal.h"

/* NULL leaves the name with none. For the journal's thread. */
fg_status messages_keep(store *journal, const char *name, const fg_messages *messages);

/* Gives NULL if the name has none. For the thread that opens the store. */
fg_status messages_load(fg_context *context, database *db, const char *name,
                        const fg_messages **messages);

#endif
