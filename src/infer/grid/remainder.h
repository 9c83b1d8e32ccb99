/* What remains of some terms once the grid's nodes have values: a discrete network, a
 * linear-Gaussian one, or both. They are analysed once, and solved exactly at each point; by the
 * chains' own solvers, if all of it is one chain. Under a nested grid it is a network without a
 * form. */
#ifndef FG_INFER_GRID_REMAINDER_H
#define FG_INFER_GRID_REMAINDER_H

#include "infer/ep/ep.h"
#include "infer/grid/layout.h"
#include "infer/laplace/laplace.h"

typedef struct {
    fg_network network;
    fg_component component;
    const fg_solver *solver; /* NULL if the network is empty */
    void *plan;
} fg_remainder_part;

/* It points into itself, and so must not move. */
typedef struct {
    const fg_grid_layout *layout;
    fg_slices slices;
    fg_query query;
    fg_problem problem; /* with a plate for each slice */
    fg_arena scratch;
    fg_random random;                                         /* of the present solve */
    fg_chain chain;                                           /* without a state if it is none */
    fg_remainder_part along_chain, parts[FG_FORM_LINEAR + 1]; /* the latter by kind */
    bool has_parts;    /* they are made once the chain's solver has declined, if there is one */
    bool is_unsettled; /* the last solve did not converge */
    fg_arena *arena;
    bool *has_edges;       /* by term of the component */
    bool reports;          /* as against giving log Z alone */
    double work;           /* of one solve */
    const char *undefined; /* why Z was infinite at some point, or NULL */

    /* Under a nested grid. The caller may set the floor and the record for each solve. */
    fg_ep_memory sites;
    fg_laplace_memory mode;
} fg_remainder;

static inline const fg_solver *fg_exact_solver_for(fg_form_kind kind) {
    return kind == FG_FORM_TABLE ? &fg_junction_tree_solver : &fg_elimination_solver;
}

/* Of the terms whose class has its bit in `classes`. Closing is safe on one that is all zeros, or
 * that failed to open. */
fg_status fg_remainder_open(fg_remainder *remainder, const fg_grid_layout *layout, unsigned classes,
                            bool reports, fg_arena *arena);

/* One that reports, with all the terms that anything is wanted of, but for forecasts. It
 * stays at the mode of the one that weighed the points. */
fg_status fg_remainder_open_for_answers(fg_remainder *remainder, const fg_remainder *weighing,
                                        fg_arena *arena);
void fg_remainder_close(fg_remainder *remainder);

/* Gives log Z, or the log density of the best values if the query is for those: minus infinity
 * where there is no such number. One that reports leaves its nodes' marginals, or its query's draws
 * of them, in the problem's states, and adds `weight` times its energies and adjoints to the
 * plates. */
fg_status fg_remainder_solve(fg_remainder *remainder, const double *values, double weight,
                             uint64_t seed, double *log_z);

/* Of the density at one point: the direct terms, and a solve of the coupled ones. */
typedef struct {
    double work;
    bool takes_laplace; /* that solve is no better than Laplace's approximation */
} fg_point_cost;
fg_status fg_cost_of_point(const fg_grid_layout *layout, fg_arena *arena, fg_point_cost *cost);

#endif
