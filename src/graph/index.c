#include "graph/index.h"

#include <string.h>
#include <xxhash.h>

enum { FIRST_CAPACITY = 16 };

static uint64_t word_at(const fg_index *index, size_t cell) {
    return fg_column_get(&index->cells, cell).word;
}

/* Where the hash is, or would go: linear probing, in a table that is at most half full. */
static size_t place_of(const fg_index *index, uint64_t hash, bool *found) {
    for (size_t place = hash >> 1;; place++) {
        place &= index->capacity - 1;
        const uint64_t there = word_at(index, 2 * place);
        if (there == hash || there == 0) {
            *found = there == hash;
            return place;
        }
    }
}

uint64_t fg_index_get(const fg_index *index, uint64_t hash) {
    bool found = false;
    const size_t place = index->count > 0 ? place_of(index, hash, &found) : 0;
    return found ? word_at(index, 2 * place + 1) : 0;
}

static fg_status store(fg_context *context, fg_index *index, uint64_t hash, uint64_t word) {
    bool found;
    size_t length = 2;
    fg_cell *cells =
        fg_column_edit(context, &index->cells, 2 * place_of(index, hash, &found), &length);
    if (!cells) {
        return context->error.status;
    }
    cells[0].word = hash;
    cells[1].word = word;
    index->count += !found;
    return FG_OK;
}

/* Drops the hashes that were set back to 0, and leaves the table at most a quarter full. */
static fg_status rebuild(fg_context *context, fg_index *index) {
    fg_index fresh = {.cells.kind = FG_OF_WORDS, .capacity = FIRST_CAPACITY};
    for (size_t place = 0, live = 0; place < index->capacity; place++) {
        live += word_at(index, 2 * place + 1) != 0;
        fresh.capacity *= 4 * live > fresh.capacity ? 2 : 1;
    }
    fg_status status = fg_spend(context, 50 * (double)index->count);
    for (size_t place = 0; place < index->capacity && status == FG_OK; place++) {
        const uint64_t word = word_at(index, 2 * place + 1);
        if (word != 0) {
            status = store(context, &fresh, word_at(index, 2 * place), word);
        }
    }
    fg_column_release(status == FG_OK ? &index->cells : &fresh.cells);
    if (status == FG_OK) {
        *index = fresh;
    }
    return status;
}

fg_status fg_index_set(fg_context *context, fg_index *index, uint64_t hash, uint64_t word) {
    if (2 * index->count >= index->capacity) {
        FG_TRY(rebuild(context, index));
    }
    return store(context, index, hash, word);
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

/* Of its last numbers alone, since a plate's rows are hashed again at every append. */
static uint64_t hash_tensor(const fg_value *tensor) {
    enum { MOST_HASHED = 512 };
    const size_t size = fg_shape_size(tensor->rank, tensor->shape);
    const size_t hashed = size < MOST_HASHED ? size : MOST_HASHED;
    return fg_hash_bytes(tensor->numbers + size - hashed, hashed * sizeof(double), tensor->length);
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
        return hash_tensor(value);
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

/* Puts one id for another at the first of the name's places that has it. */
static fg_status exchange(fg_context *context, fg_index *index, const char *name, size_t old,
                          size_t id) {
    for (uint64_t seed = 0;; seed++) {
        const uint64_t hash = hash_text(name, seed);
        const uint64_t word = fg_index_get(index, hash);
        if ((word & ~passed) == old + 1) {
            return fg_index_set(context, index, hash, (word & passed) | (id + 1));
        }
        FG_TRY(fg_index_set(context, index, hash, word | passed));
    }
}

fg_status fg_index_add_name(fg_context *context, fg_index *index, const char *name, size_t id) {
    return exchange(context, index, name, FG_NO_ID, id);
}

fg_status fg_index_remove_name(fg_context *context, fg_index *index, const char *name, size_t id) {
    return exchange(context, index, name, id, FG_NO_ID);
}
