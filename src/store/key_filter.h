/* A Bloom filter: a set of keys, in fixed room, that can say for sure only that one is not in it.
 * It mistakes 1 in 100 others for a member once it holds 100,000. Any thread may use it. */
#ifndef STORE_KEY_FILTER_H
#define STORE_KEY_FILTER_H

#include <stdbool.h>
#include <stdint.h>

enum { KEY_FILTER_WORDS = 1 << 15 };

/* Starts zeroed. */
typedef struct {
    _Atomic uint64_t words[KEY_FILTER_WORDS];
} key_filter;

void key_filter_add(key_filter *filter, const char *key);
bool key_filter_may_hold(const key_filter *filter, const char *key);

#endif
