/* Long sums, cut into chains of short ones.
 *
 * A term over n nodes joins them all, and elimination would take n^3. So its residual A x - b is
 * built up through new unknowns s, in a part for each node:
 *
 *     A1 x1 - s1 = 0,    A2 x2 + s1 - s2 = 0,    ...,    Ak xk + s(k-1) - b  with the term's noise.
 *
 * The hard rows have a Jacobian of one, so Z is the same. A change in any part's offset is one in
 * b, so each part has the term's multiplier, and its cross terms for the part's own node. */
#ifndef FG_INFER_GAUSSIAN_PARTIAL_SUMS_H
#define FG_INFER_GAUSSIAN_PARTIAL_SUMS_H

#include "infer/gaussian/system.h"

typedef struct fg_partial_sums fg_partial_sums;

/* *sums is NULL if nothing is worth cutting. Otherwise *network is the cut one, whose first nodes
 * are the component's. */
fg_status fg_cut_long_sums(const fg_component *component, fg_arena *arena, fg_partial_sums **sums,
                           const fg_network **network);

/* Turns a source of the component's terms into one of the cut network's. */
fg_status fg_read_long_sums(fg_partial_sums *sums, fg_arena *arena, fg_source_of_rows *source);

/* fg_sparse_solve on the cut system, where the sink and the solution speak of the component's nodes
 * and terms. The sink takes no damping, and no covariances of terms. */
fg_status fg_solve_partial_sums(fg_partial_sums *sums, fg_sparse *system, const fg_sink *sink,
                                fg_solution *solution);

#endif
