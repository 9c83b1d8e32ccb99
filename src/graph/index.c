#include "graph/index.h"

#include <string.h>
#include <xxhash.h>

#include "base/memory.h"

enum { LEAST_ROOM = 6, LEAST_PREFETCHED = 1 << 14 };

/* The table is never more than three quarters full. */
static size_t room_in(const fg_index *index) {
    return index->capacity / 4 * 3;
}

/* It rises with the scrambled hash whatever the capacity, so a rebuild writes in the order that it
 * reads. */
static size_t first_place(const fg_index *index, uint64_t hash) {
    return (hash * 0x9E3779B97F4A7C15U >> 32) * index->capacity >> 32;
}

void fg_index_prefetch(const fg_index *index, uint64_t hash) {
    if (index->capacity >= LEAST_PREFETCHED) {
        fg_column_prefetch(&index->cells, 2 * first_place(index, hash));
    }
}

/* Where the hash is or would go, by linear probing; *pair is its two cells. */
static size_t place_of(const fg_index *index, uint64_t hash, const fg_cell **pair) {
    size_t place = first_place(index, hash);
    for (;; place %= index->capacity) {
        size_t length = 2 * (index->capacity - place);
        const fg_cell *cells = fg_column_view(&index->cells, 2 * place, &length);
        for (*pair = cells; *pair < cells + length; *pair += 2, place++) {
            if ((*pair)->word == hash || (*pair)->word == 0) {
                return place;
            }
        }
    }
}

uint64_t fg_index_get(const fg_index *index, uint64_t hash) {
    if (index->count == 0) {
        return 0;
    }
    const fg_cell *pair;
    place_of(index, hash, &pair);
    return pair[1].word;
}

static fg_status claim(fg_context *context, fg_index *index, uint64_t hash, uint64_t **word) {
    const fg_cell *old;
    size_t length = 2;
    fg_cell *pair =
        fg_column_edit(context, &index->cells, 2 * place_of(index, hash, &old), &length);
    if (!pair) {
        return context->error.status;
    }
    index->count += pair[0].word == 0;
    pair[0].word = hash;
    *word = &pair[1].word;
    return FG_OK;
}

static fg_status make_empty(fg_context *context, size_t room, fg_index *index) {
    *index = (fg_index){.cells.kind = FG_OF_WORDS, .capacity = (room + 2) / 3 * 4};
    for (size_t at = 0, length; at < 2 * index->capacity; at += length) {
        length = 2 * index->capacity - at;
        FG_TRY(fg_spend(context, 2 * (double)fg_min_size(length, FG_CHUNK)));
        if (!fg_column_edit(context, &index->cells, at, &length)) {
            return context->error.status;
        }
    }
    return FG_OK;
}

/* The hashes that were set back to 0 are left behind. */
static fg_status move_live(fg_context *context, const fg_index *from, fg_index *to) {
    for (size_t at = 0, length; at < 2 * from->capacity; at += length) {
        length = 2 * from->capacity - at;
        const fg_cell *cells = fg_column_view(&from->cells, at, &length);
        FG_TRY(fg_spend(context, 10 * (double)length));
        for (const fg_cell *pair = cells; pair < cells + length; pair += 2) {
            uint64_t *word;
            if (pair[1].word != 0) {
                FG_TRY(claim(context, to, pair[0].word, &word));
                *word = pair[1].word;
            }
        }
    }
    return FG_OK;
}

static size_t count_live(const fg_index *index) {
    size_t live = 0;
    for (size_t place = 0; place < index->capacity; place++) {
        live += fg_column_get(&index->cells, 2 * place + 1).word != 0;
    }
    return live;
}

static fg_status rebuild(fg_context *context, fg_index *index, size_t room) {
    fg_index fresh;
    fg_status status = make_empty(context, fg_max_size(room, LEAST_ROOM), &fresh);
    status = status == FG_OK ? move_live(context, index, &fresh) : status;
    fg_column_release(status == FG_OK ? &index->cells : &fresh.cells);
    if (status == FG_OK) {
        *index = fresh;
    }
    return status;
}

fg_status fg_index_expect(fg_context *context, fg_index *index, size_t count) {
    return count > 2 * room_in(index) ? rebuild(context, index, index->count + count) : FG_OK;
}

fg_status fg_index_edit(fg_context *context, fg_index *index, uint64_t hash, uint64_t **word) {
    if (index->count >= room_in(index)) {
        FG_TRY(rebuild(context, index, 2 * count_live(index)));
    }
    return claim(context, index, hash, word);
}

fg_status fg_index_set(fg_context *context, fg_index *index, uint64_t hash, uint64_t word) {
    uint64_t *place;
    FG_TRY(fg_index_edit(context, index, hash, &place));
    *place = word;
    return FG_OK;
}

uint64_t fg_hash_bytes(const void *bytes, size_t length, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes, length, seed) | 1;
}

static uint64_t hash_text(const char *text, uint64_t seed) {
    return fg_hash_bytes(text, strlen(text), seed);
}

uint64_t fg_hash_text(const char *text) {
    return hash_text(text, 0);
}

/* Of the last alone, since a plate's rows are hashed again at every append. */
uint64_t fg_hash_numbers(const double *numbers, size_t count, uint64_t seed) {
    enum { MOST_HASHED = 512 };
    const size_t skipped = count > MOST_HASHED ? count - MOST_HASHED : 0;
    return fg_hash_bytes(skipped > 0 ? numbers + skipped : numbers,
                         (count - skipped) * sizeof(double), seed + count);
}

uint64_t fg_hash_value(const fg_value *value) {
    uint64_t sum = value->kind; /* a sum, as the order of a record's fields does not matter */
    switch (value->kind) {
    case FG_NULL:
        break;
    case FG_BOOLEAN:
        sum += value->truth ? 8 : 0;
        break;
    case FG_NUMBER:
        return fg_hash_bytes(&value->number, sizeof(double), 0);
    case FG_TEXT:
        return hash_text(value->text, 0);
    case FG_TENSOR:
        return fg_hash_numbers(value->numbers, fg_shape_size(value->rank, value->shape), 0);
    case FG_PACKED:
        return fg_hash_bytes(value->bytes, value->byte_count, 0);
    case FG_LIST:
    case FG_RECORD:
        for (size_t i = 0; i < value->length; i++) {
            const uint64_t item = fg_hash_value(&value->items[i]);
            sum += value->kind == FG_LIST ? fg_hash_bytes(&i, sizeof i, item)
                                          : hash_text(value->keys[i], item);
        }
        break;
    }
    return fg_hash_bytes(&sum, sizeof sum, 0);
}

/* A name's word is one more than its id. A name whose hash is taken moves on to its hash under the
 * next seed, and marks the word that it passed, which then stays even if its own name goes. */
static const uint64_t passed = (uint64_t)1 << 63;

size_t fg_index_find_name(const fg_index *index, const char *name, fg_name_of *name_of,
                          const void *owner) {
    for (uint64_t seed = 0;; seed++) {
        const uint64_t word = fg_index_get(index, hash_text(name, seed));
        const size_t id = (word & ~passed) - 1;
        if (id != FG_NO_ID && strcmp(name_of(owner, id), name) == 0) {
            return id;
        }
        if (!(word & passed)) {
            return FG_NO_ID;
        }
    }
}

void fg_index_prefetch_name(const fg_index *index, const fg_value *name) {
    if (index->capacity >= LEAST_PREFETCHED && name && name->kind == FG_TEXT) {
        fg_index_prefetch(index, hash_text(name->text, 0));
    }
}

/* Puts one id for another at the first of the name's places that has it. */
static fg_status exchange(fg_context *context, fg_index *index, const char *name, size_t old,
                          size_t id) {
    for (uint64_t seed = 0;; seed++) {
        uint64_t *word;
        FG_TRY(fg_index_edit(context, index, hash_text(name, seed), &word));
        if ((*word & ~passed) == old + 1) {
            *word = (*word & passed) | (id + 1);
            return FG_OK;
        }
        *word |= passed;
    }
}

fg_status fg_index_add_name(fg_context *context, fg_index *index, const char *name, size_t id) {
    return exchange(context, index, name, FG_NO_ID, id);
}

fg_status fg_index_remove_name(fg_context *context, fg_index *index, const char *name, size_t id) {
    return exchange(context, index, name, id, FG_NO_ID);
}
