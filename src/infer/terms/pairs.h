/* Lists of pairs such as (variable, element) and (plate, row), in which a pair is most often the
 * one before with its second number raised by one. A block of pairs that all are is kept as its
 * first, so the nodes of an array, or the terms of a plate, take next to no memory. */
#ifndef FG_INFER_TERMS_PAIRS_H
#define FG_INFER_TERMS_PAIRS_H

#include <stdint.h>
#include <string.h>

#include "factord/arena.h"

enum { FG_PAIRS_PER_BLOCK = 32 };

/* No pair's first number is this. A block that has it is listed, from its second number on. */
#define FG_LISTED_BLOCK UINT32_MAX

typedef struct {
    uint32_t first, second;
} fg_index_pair;

typedef struct {
    const void *listed;          /* structs that are laid out like fg_index_pair */
    const fg_index_pair *blocks; /* NULL if all are listed */
} fg_pairs;

static inline fg_pairs fg_listed_pairs(const void *array) {
    return (fg_pairs){array, NULL};
}

static inline fg_index_pair fg_pair_at(const fg_pairs *pairs, size_t index) {
    if (pairs->blocks) {
        const fg_index_pair block = pairs->blocks[index / FG_PAIRS_PER_BLOCK];
        const uint32_t second = block.second + (uint32_t)(index % FG_PAIRS_PER_BLOCK);
        if (block.first != FG_LISTED_BLOCK) {
            return (fg_index_pair){block.first, second};
        }
        index = second;
    }
    fg_index_pair pair;
    memcpy(&pair, (const char *)pairs->listed + index * sizeof pair, sizeof pair);
    return pair;
}

/* The first index after `index`, up to `count`, whose pair has another first number. */
size_t fg_pairs_run_end(const fg_pairs *pairs, size_t index, size_t count);

/* Adds to a list, which can be read at any time. */
typedef struct {
    fg_pairs *list;
    fg_arena *arena;
    fg_index_pair *listed, *blocks;
    uint32_t count, most;
    uint32_t start, room; /* among the listed: of the block under way, and in all */
} fg_pair_writer;

/* For up to `most` pairs. A failure shows in the arena's status. */
fg_pair_writer fg_pairs_begin(fg_arena *arena, uint32_t most, fg_pairs *list);

/* For fg_pairs_add. */
fg_status fg_pairs_close_block(fg_pair_writer *writer);

static inline fg_status fg_pairs_add(fg_pair_writer *writer, uint32_t first, uint32_t second) {
    writer->listed[writer->start + writer->count % FG_PAIRS_PER_BLOCK] =
        (fg_index_pair){first, second};
    return ++writer->count % FG_PAIRS_PER_BLOCK ? FG_OK : fg_pairs_close_block(writer);
}

#endif
