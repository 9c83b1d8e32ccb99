/* Summing up a graph, however much data it has, in one `surface` factor (factors/surface.h). */
#ifndef FG_INFER_GRID_SUMMARY_H
#define FG_INFER_GRID_SUMMARY_H

#include "infer/grid/lattice.h"
#include "infer/grid/posterior.h"

/* Declares a surface that is the graph's Z as a function of the elements referred to, to about the
 * grid's own error wherever their posterior has mass. They hold at most four numbers, all unknown,
 * and the references are texts in the order of the graph's variables. Costs about as much as a
 * solve on the grid.
 *
 * If the graph has such a surface already, its mesh is kept, so summing up again and again loses
 * nothing more. FG_DECLINED if the posterior has several modes, is not smooth, or has left that
 * mesh behind. */
fg_status fg_sum_up_as_surface(fg_context *context, const fg_graph *graph, fg_value references,
                               const char *name, fg_arena *arena, fg_value *declaration);

/* The share of the posterior that lies where some surface is only a guess. */
fg_status fg_mass_off_surfaces(const fg_posterior *posterior, const fg_lattice *lattice,
                               double *mass);

#endif
