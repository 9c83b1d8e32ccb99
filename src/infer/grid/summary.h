/* Summing up a graph, however much data it has, in one `surface` factor (factors/surface.h). */
#ifndef FG_INFER_GRID_SUMMARY_H
#define FG_INFER_GRID_SUMMARY_H

#include "factord/graph.h"
#include "infer/grid/integrand.h"

/* Declares a surface that is the graph's Z as a function of the elements referred to, to about the
 * grid's own error wherever their posterior has mass. They hold at most four numbers, all unknown,
 * and the references are texts in the order of the graph's variables. Costs about as much as a
 * solve on the grid.
 *
 * If the graph has such a surface already, its mesh is kept for as long as it fits, so summing up
 * again and again loses nothing more. Then a finer one is laid within it. FG_DECLINED if the
 * posterior has several modes, is not smooth, or has left that mesh behind. */
fg_status fg_sum_up_as_surface(fg_context *context, const fg_graph *graph, fg_value references,
                               const char *name, fg_arena *arena, fg_value *declaration);

/* The same where the data will be gone, so that a new mesh may overhang the last. */
fg_status fg_sum_up_for_good(fg_context *context, const fg_graph *graph, fg_value references,
                             const char *name, fg_arena *arena, fg_value *declaration);

#endif
