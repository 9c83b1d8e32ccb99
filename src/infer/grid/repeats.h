/* Rows that are the same in every number and node, as those of an experiment with a few settings
 * and a few outcomes are. The grid evaluates one of each kind, and multiplies. */
#ifndef FG_INFER_GRID_REPEATS_H
#define FG_INFER_GRID_REPEATS_H

#include "infer/grid/layout.h"

/* Of each slice's terms of class FG_TERM_DIRECT, makes all but the first of each kind
 * FG_TERM_REPEATED, and counts them in the layout's `copies`. Does nothing if few would be. */
fg_status fg_find_repeats(fg_grid_layout *layout, fg_arena *arena);

#endif
