/* Who changed what, and when. For the journal's thread. */
#ifndef STORE_HISTORY_H
#define STORE_HISTORY_H

#include "store/journal.h"

fg_status history_record(store *journal, const store_write *write);

/* Adds the changes of a list that store_read_history gave. */
fg_status history_adopt(store *journal, const char *name, const fg_value *changes);

#endif
