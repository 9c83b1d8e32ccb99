/* The message store's data: the messages as each component laid them out, and strands that say
 * whose they are.
 *
 * A strand is the edges at one argument of successive rows of a factor. So a plate of any length
 * costs a few records, and finding an edge's message after an edit needs no index. A store is built
 * by one thread, sealed, and then only read. */
#ifndef FG_INFER_BP_STORE_STRANDS_H
#define FG_INFER_BP_STORE_STRANDS_H

#include "factord/messages.h"

/* The element that each row's edge leads to: first + step x i, or if it is listed, elements[first +
 * i] of the store. */
typedef struct {
    uint32_t first, step;
} fg_strand_elements;

typedef struct {
    uint64_t key; /* a fingerprint of all that its edges have in common */
    uint32_t first_row, count;
    fg_strand_elements elements;
    uint32_t listed;
    uint32_t part;         /* of the store */
    uint64_t start;        /* of the first message, in that part */
    uint64_t width, pitch; /* numbers in a message, and from one to the next */
} fg_strand;

typedef struct {
    const double *numbers;
    size_t count;
} fg_store_part;

struct fg_messages {
    fg_arena arena;
    fg_store_part *parts;
    fg_strand *strands; /* once it is sealed: by key and then by row */
    uint32_t *elements;
    size_t part_count, strand_count, element_count;
    size_t part_capacity, strand_capacity, element_capacity;
    size_t sweeps;       /* the most that any component has had, for shapers */
    bool holds_cavities; /* each under the complement of its edge's key */
};

fg_status fg_store_new(fg_context *context, fg_messages **made);

/* The numbers must be in the store's arena. Strands that follow are in this part. */
fg_status fg_store_add_part(fg_messages *store, const double *numbers, size_t count);

/* Unless they are evenly spaced, the caller fills in *elements, which is otherwise NULL. */
fg_status fg_store_add_strand(fg_messages *store, fg_strand strand, uint32_t **elements);

void fg_store_seal(fg_messages *store);

/* The first strand with this key that has this row or a later one, or NULL. */
const fg_strand *fg_store_find(const fg_messages *store, uint64_t key, uint32_t row);

/* The message in a row that the strand has, or NULL if it went to another element. */
static inline const double *fg_strand_message(const fg_messages *store, const fg_strand *strand,
                                              uint32_t row, uint32_t element) {
    const uint32_t i = row - strand->first_row;
    const uint32_t own = strand->listed ? store->elements[strand->elements.first + i]
                                        : strand->elements.first + strand->elements.step * i;
    return own == element ? store->parts[strand->part].numbers + strand->start + i * strand->pitch
                          : NULL;
}

#endif
