/* Where a lattice's cells lie, and the hash table that finds one by its index. Only the laying of a
 * lattice needs more of that than lattice.h declares. */
#ifndef FG_INFER_GRID_CELLS_H
#define FG_INFER_GRID_CELLS_H

#include "infer/grid/lattice.h"

/* The slot that holds the cell with the key's patch and index, or else the empty one that would. */
uint32_t *fg_slot_for(const fg_lattice *lattice, const fg_lattice_cell *key);

/* For this many in all. The cells may move. */
fg_status fg_make_room_for_cells(fg_lattice *lattice, size_t count, fg_arena *arena);

#endif
