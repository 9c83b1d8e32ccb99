/* Nested dissection by level sets (George and Liu): a breadth-first search from the rim of a piece
 * sorts it into levels, a small level near the middle is put last, and each side is cut likewise.
 *
 * On a mesh, above all one in three dimensions, that takes far fewer updates than minimum degree,
 * and its halves suit threads. On a graph with short cuts it does badly, so it counts the cost. */
#ifndef FG_INFER_GAUSSIAN_DISSECTION_H
#define FG_INFER_GAUSSIAN_DISSECTION_H

#include "infer/gaussian/adjacency.h"

/* *updates is a bound on those that ordering.h describes. Once that passes `most_updates` it gives
 * up, and the order means nothing. */
fg_status fg_dissect(fg_context *context, const fg_adjacency *graph, double most_updates,
                     fg_arena *scratch, int *order, double *updates);

#endif
