/* The replies to writes that carried an idempotency key. For the journal's thread. */
#ifndef STORE_REPLIES_H
#define STORE_REPLIES_H

#include "store/journal.h"

/* Before that thread starts: makes the stored keys known to store_may_have_reply. */
fg_status replies_load_keys(store *journal);

fg_status replies_keep(store *journal, const char *key, const fg_value *reply);

/* Keeps, as if they were new, the replies of a list that store_list_replies gave. */
fg_status replies_adopt(store *journal, const fg_value *list);

#endif
