#include "store/key_filter.h"

#include <string.h>
#include <xxhash.h>

/* The two bits that stand for a key. They share a word, and so a trip to memory. */
typedef struct {
    size_t word;
    uint64_t bits;
} mark;

static mark mark_of(const char *key) {
    const uint64_t hash = XXH3_64bits(key, strlen(key));
    return (mark){.word = (hash >> 12) % KEY_FILTER_WORDS,
                  .bits = UINT64_C(1) << (hash & 63) | UINT64_C(1) << (hash >> 6 & 63)};
}

void key_filter_add(key_filter *filter, const char *key) {
    const mark added = mark_of(key);
    filter->words[added.word] |= added.bits;
}

bool key_filter_may_hold(const key_filter *filter, const char *key) {
    const mark wanted = mark_of(key);
    return (filter->words[wanted.word] & wanted.bits) == wanted.bits;
}
