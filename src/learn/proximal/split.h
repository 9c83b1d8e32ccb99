/* One of an Optimizer's losses, split off from the rest of a step by ADMM (Boyd and others, 2011).
 *
 * The loss is on the difference d between its sides. ADMM keeps a copy of d that the loss alone
 * acts on, and the force that holds the two together; both carry over from step to step. In each
 * round the graph is solved with a Gaussian pull on d in place of the loss, and then they are
 * updated. */
#ifndef FG_LEARN_PROXIMAL_SPLIT_H
#define FG_LEARN_PROXIMAL_SPLIT_H

#include "graph/revision.h"

typedef struct {
    const fg_graph *optimizer;
    const fg_factor *loss;
    const fg_argument *moving, *other; /* d is the first less the second */
    size_t size;                       /* of d, over all rows */
    double *copy, *force;
} fg_split;

/* Its sides alone. If either is a constant or is clamped, `other` is. */
fg_split fg_sides_of(const fg_graph *optimizer, const fg_factor *loss);

/* A failure shows in the arena's status. */
fg_split fg_split_new(const fg_graph *optimizer, const fg_factor *loss, fg_arena *arena);

/* The pull is N(*over - *centres; 0, rate). If `over` is a list, its second item is subtracted. */
fg_status fg_split_pull(const fg_split *split, double rate, fg_arena *arena, fg_value *over,
                        const double **centres);

/* `values` is by the Optimizer's variable, and has all that the loss reads. Raises *unsettled to
 * how far the split is from settling. */
fg_status fg_split_update(fg_context *context, const fg_split *split, double rate,
                          double *const *values, fg_arena *arena, double *unsettled);

/* Puts exactly there what has settled at a target that is fixed. */
void fg_split_snap(const fg_split *split, double *const *values);

/* Whether the loss is of one variable, and all else in it is constant. */
bool fg_is_plain_penalty(const fg_split *split);

/* For such a loss: where number i of d is in that variable; and the value there that minimises the
 * loss plus (value - x)^2 / (2 rate). */
size_t fg_penalised_place(const fg_split *split, size_t i);
double fg_penalise(const fg_split *split, size_t i, double rate, double x);

#endif
