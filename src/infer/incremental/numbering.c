#include "infer/incremental/numbering.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_BITS = 6, GROWTH_BITS = 2 };

/* Where the key is, or would go. Fibonacci hashing, and linear probing. */
static uint32_t *slot_of(const fg_numbering *numbering, uint64_t key) {
    const size_t mask = ((size_t)1 << numbering->bits) - 1;
    size_t at = (key * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - numbering->bits);
    while (numbering->slots[at] && numbering->keys[numbering->slots[at] - 1] != key) {
        at = (at + 1) & mask;
    }
    return &numbering->slots[at];
}

static void fill_slots(fg_numbering *numbering) {
    memset(numbering->slots, 0, sizeof(uint32_t) << numbering->bits);
    for (uint32_t number = 0; number < numbering->count; number++) {
        *slot_of(numbering, numbering->keys[number]) = number + 1;
    }
}

static fg_status grow(fg_numbering *numbering) {
    const int bits = numbering->slots ? numbering->bits + GROWTH_BITS : FIRST_BITS;
    uint64_t *keys = FG_TAKE(numbering->arena, uint64_t, (size_t)1 << (bits - 1));
    uint32_t *slots = FG_TAKE(numbering->arena, uint32_t, (size_t)1 << bits);
    FG_TRY(numbering->arena->status);
    if (numbering->count > 0) {
        memcpy(keys, numbering->keys, numbering->count * sizeof *keys);
    }
    *numbering = (fg_numbering){numbering->arena, keys, numbering->count, slots, bits};
    fill_slots(numbering);
    return FG_OK;
}

uint32_t fg_number_of(const fg_numbering *numbering, uint64_t key) {
    return numbering->slots ? *slot_of(numbering, key) - 1 : FG_UNNUMBERED;
}

fg_status fg_enrol(fg_numbering *numbering, uint64_t key, uint32_t *number) {
    const bool has_room = numbering->slots && numbering->count < (size_t)1 << (numbering->bits - 1);
    FG_TRY(has_room ? FG_OK : grow(numbering));
    uint32_t *slot = slot_of(numbering, key);
    if (!*slot) {
        numbering->keys[numbering->count] = key;
        *slot = ++numbering->count;
    }
    if (number) {
        *number = *slot - 1;
    }
    return FG_OK;
}

static int compare_keys(const void *a, const void *b) {
    const uint64_t one = *(const uint64_t *)a;
    const uint64_t other = *(const uint64_t *)b;
    return (one > other) - (one < other);
}

void fg_sort_numbering(fg_numbering *numbering) {
    uint32_t sorted = 1;
    while (sorted < numbering->count && numbering->keys[sorted - 1] < numbering->keys[sorted]) {
        sorted++;
    }
    if (sorted < numbering->count) {
        qsort(numbering->keys, numbering->count, sizeof *numbering->keys, compare_keys);
        fill_slots(numbering);
    }
}
