/* Saying why a component has no answer. Each of these leaves NaN for every marginal or draw. */
#ifndef FG_INFER_GRID_BLAME_H
#define FG_INFER_GRID_BLAME_H

#include "infer/grid/layout.h"
#include "infer/solver.h"

fg_status fg_leave_undefined(const fg_component *component, const char *why, fg_outcome *outcome);

/* Along the axis, the mass has no end; or the density has no top. */
fg_status fg_blame_width(const fg_grid_layout *layout, int axis, fg_outcome *outcome);
fg_status fg_blame_rise(const fg_grid_layout *layout, int axis, fg_outcome *outcome);

#endif
