/* The pieces of a discrete chain as strided tables, listed by the blocks that they touch. */
#ifndef FG_INFER_DISCRETE_HMM_PIECES_H
#define FG_INFER_DISCRETE_HMM_PIECES_H

#include "infer/component.h"
#include "infer/discrete/hmm/kernels.h"

/* A site's table that many rows share is copied with the state as its last axis. Counts that rows
 * share are summed apart for each heading, as the two may run at once. */
typedef struct {
    const fg_piece *piece;
    size_t first, end; /* steps; those of a link are the ones that it leads to */
    fg_rows table;
    const fg_stream *stream; /* in its place, or NULL; each heading is a reader */
    fg_sums counts[2];
    const size_t *strides; /* by port, in both */
    bool in_logs, is_transposed;
    bool is_uniform; /* every row has the same numbers and counts */
} fg_piece_table;

/* Block b is touched by tables[listed[i]], for i from first_listed[b] to first_listed[b + 1]. */
typedef struct {
    fg_piece_table *tables;
    size_t count;
    size_t *first_listed;
    uint32_t *listed;
} fg_piece_tables;

/* For the chain's links, or its sites. A link is listed for the blocks at both of its ends. Where
 * there are `starts`, their site has only step 0, and the link all the others. */
fg_status fg_piece_tables_make(fg_context *context, const fg_chain *chain, bool of_links,
                               size_t block_length, size_t block_count, fg_arena *arena,
                               fg_piece_tables *tables);

/* How many of a chain's `starts` come before this step. */
size_t fg_starts_before(const fg_chain *chain, size_t step);

/* Adds the counts that were summed apart to those of the forms. */
void fg_piece_tables_hand_in(const fg_piece_tables *tables);

void fg_piece_tables_clear_counts(const fg_piece_tables *tables);

/* Where the entries for `count` steps start, given their known ports, in an array with `row_stride`
 * between rows. A step whose leaf is missing gets FG_NO_OFFSET. */
void fg_piece_offsets(const fg_hmm_kernels *kernels, const fg_piece_table *table, size_t step,
                      size_t count, size_t row_stride, uint64_t *offsets);

/* Likewise for one step, within its row, and as if the leaf were in its first state. */
size_t fg_piece_offset_without_leaf(const fg_piece_table *table, size_t step);

#endif
