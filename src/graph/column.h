/* Columns: unbounded, sparse, copy-on-write arrays of 8-byte cells.
 *
 * A column is a radix tree of chunks. Sharing one takes constant time, and a write copies just
 * those chunks on its path that are shared, so a run of writes to a private column happens in
 * place. Cells that were never written cost nothing, and read as NaN, 0 or NULL. */
#ifndef FG_GRAPH_COLUMN_H
#define FG_GRAPH_COLUMN_H

#include <stdint.h>

#include "factord/context.h"

enum { FG_CHUNK = 256 }; /* cells */

typedef union {
    double number;
    uint64_t word;
    void *object; /* a shared object, to which the cell holds a reference */
} fg_cell;

typedef enum { FG_OF_NUMBERS, FG_OF_WORDS, FG_OF_OBJECTS } fg_cell_kind;

/* All zeros is an empty column of numbers. */
typedef struct {
    struct fg_chunk *root;
    int height; /* levels above the leaves */
    fg_cell_kind kind;
} fg_column;

fg_column fg_column_share(fg_column column);

/* Leaves the column empty. */
void fg_column_release(fg_column *column);

fg_cell fg_column_get(const fg_column *column, size_t index);

/* Starts to bring a cell into the cache, and does not wait for its chunk. */
void fg_column_prefetch(const fg_column *column, size_t index);

/* The cells from `index` on, or NULL if they were never written. Cuts *length down to the number
 * for which that answer holds. */
const fg_cell *fg_column_view(const fg_column *column, size_t index, size_t *length);

/* Likewise, for writing. NULL, with the context's error filled in, if memory runs out. */
fg_cell *fg_column_edit(fg_context *context, fg_column *column, size_t index, size_t *length);

/* Takes over the caller's reference to the object, even on failure, and releases the old one. */
fg_status fg_column_put(fg_context *context, fg_column *column, size_t index, void *object);

/* For columns of words. */
fg_status fg_column_set(fg_context *context, fg_column *column, size_t index, uint64_t word);

/* For columns of numbers. */
void fg_column_read(const fg_column *column, size_t first, size_t count, double *out);
fg_status fg_column_write(fg_context *context, fg_column *column, size_t first, size_t count,
                          const double *numbers);

/* The first cell from `first` to `end` in which they differ, or `end`. Shared chunks go unread. */
size_t fg_column_next_difference(const fg_column *a, const fg_column *b, size_t first, size_t end);

/* Leaves cells first to end, moved to the start. On failure the column is as it was. */
fg_status fg_column_crop(fg_context *context, fg_column *column, size_t first, size_t end);

fg_status fg_column_clear(fg_context *context, fg_column *column, size_t first, size_t count,
                          bool *changed);

#endif
