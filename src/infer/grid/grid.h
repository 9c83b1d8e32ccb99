/* One component on the grid: from its layout to a lattice that holds its posterior. */
#ifndef FG_INFER_GRID_GRID_H
#define FG_INFER_GRID_GRID_H

#include "infer/grid/lattice.h"
#include "infer/grid/posterior.h"

/* Past this work, the grid saves what it can. */
#define FG_BRISK_WORK 3e8

/* It points into itself, and so must not move. Start with the layout filled in, and zeros. */
typedef struct {
    fg_grid_layout layout;
    fg_posterior posterior;
    fg_modes modes;
    fg_lattice lattice;
    fg_arena *arena;
    fg_outcome *outcome;
    bool is_frugal; /* about four digits will do, however cheap more would be */
} fg_grid;

/* About how many points a smooth posterior takes, if each costs this much work. */
double fg_grid_points(int dimension, double work);

/* Unless the grid was asked for, FG_DECLINED if this is more work than is bearable. */
fg_status fg_grid_check_work(const fg_component *component, double work);

/* Opens the posterior and finds its modes; and the same, and then lays the lattice and fills in the
 * outcome. Where there is no posterior, both say why in the outcome, and leave NaN for every
 * marginal or draw. The caller closes the posterior, whatever happens. */
fg_status fg_grid_find_modes(fg_grid *grid);
fg_status fg_grid_integrate(fg_grid *grid);

/* Fills in the outcome again, after the lattice has been refined. */
fg_status fg_grid_conclude(const fg_grid *grid);

/* Infers with `run` in the planner's place for each part that has no form. The others are solved
 * exactly. Nothing is set aside, and beliefs that `run` does not give mean nothing. */
fg_status fg_infer_by(fg_context *context, const fg_graph *graph, const fg_query *query,
                      fg_solver_run *run, void *user, fg_arena *arena, fg_answer *answer);

#endif
