/* The words of columns (graph/column.h), and of numberings. */
#ifndef FG_INFER_INCREMENTAL_WORDS_H
#define FG_INFER_INCREMENTAL_WORDS_H

#include "graph/column.h"

static inline uint64_t fg_word_at(const fg_column *column, size_t index) {
    return fg_column_get(column, index).word;
}

/* Two numbers in a word, which sorts by the first and then by the second. */
static inline uint64_t fg_pair(uint32_t first, uint32_t second) {
    return (uint64_t)first << 32 | second;
}

static inline uint32_t fg_first_of(uint64_t pair) {
    return (uint32_t)(pair >> 32);
}

static inline uint32_t fg_second_of(uint64_t pair) {
    return (uint32_t)pair;
}

#endif
