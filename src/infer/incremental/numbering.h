/* Numbers keys 0, 1, 2, ... as they are first met: how a small part of a large graph gets indices
 * of its own, at a cost that follows the part. A hash table in an arena. */
#ifndef FG_INFER_INCREMENTAL_NUMBERING_H
#define FG_INFER_INCREMENTAL_NUMBERING_H

#include <stdint.h>

#include "factord/arena.h"

#define FG_UNNUMBERED UINT32_MAX

/* Starts as zeros, but for its arena. */
typedef struct {
    fg_arena *arena;
    uint64_t *keys; /* by number */
    uint32_t count;
    uint32_t *slots; /* a number plus one; there are 2^bits, and at most half are in use */
    int bits;
} fg_numbering;

/* The key's number, or FG_UNNUMBERED. */
uint32_t fg_number_of(const fg_numbering *numbering, uint64_t key);

/* Numbers the key if it is new. `number` may be NULL. */
fg_status fg_enrol(fg_numbering *numbering, uint64_t key, uint32_t *number);

/* Numbers the keys anew, in rising order. */
void fg_sort_numbering(fg_numbering *numbering);

#endif
