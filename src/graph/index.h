/* A copy-on-write hash table from nonzero 64-bit hashes to words, kept in a column. */
#ifndef FG_GRAPH_INDEX_H
#define FG_GRAPH_INDEX_H

#include "factord/value.h"
#include "graph/column.h"

/* All zeros is an empty index. Share and release it through its cells. */
typedef struct {
    fg_column cells; /* hash and word, by turns */
    size_t capacity, count;
} fg_index;

/* 0 where nothing was set. */
uint64_t fg_index_get(const fg_index *index, uint64_t hash);
fg_status fg_index_set(fg_context *context, fg_index *index, uint64_t hash, uint64_t word);

/* The hash's word, which may be changed until the index is next used. */
fg_status fg_index_edit(fg_context *context, fg_index *index, uint64_t hash, uint64_t **word);

/* A hint that many hashes are about to be set, which spares the table its growth by stages. */
fg_status fg_index_expect(fg_context *context, fg_index *index, size_t count);

/* A hint that the hash is about to be sought. A large table is seldom in the cache. */
void fg_index_prefetch(const fg_index *index, uint64_t hash);

/* Never 0. Equal documents have equal hashes. */
uint64_t fg_hash_bytes(const void *bytes, size_t length, uint64_t seed);
uint64_t fg_hash_numbers(const double *numbers, size_t count, uint64_t seed);
uint64_t fg_hash_text(const char *text);
uint64_t fg_hash_value(const fg_value *value);

/* An index from names to the ids of things whose names the caller keeps. */
typedef const char *fg_name_of(const void *owner, size_t id);

#define FG_NO_ID SIZE_MAX
size_t fg_index_find_name(const fg_index *index, const char *name, fg_name_of *name_of,
                          const void *owner);

/* fg_index_prefetch for a value that may be NULL, or no name. */
void fg_index_prefetch_name(const fg_index *index, const fg_value *name);

/* A name that is not there, and one that is. */
fg_status fg_index_add_name(fg_context *context, fg_index *index, const char *name, size_t id);
fg_status fg_index_remove_name(fg_context *context, fg_index *index, const char *name, size_t id);

#endif
